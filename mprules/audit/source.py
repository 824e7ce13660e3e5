"""The text of declarations."""

import ast
import linecache
from collections.abc import Iterator
from typing import NamedTuple


class Header(NamedTuple):
    """A statement without its body: for a rule, the decorators and the signature."""

    lines: range
    name: str


class SourceFile:
    """A file as it is now, or a notebook cell. One that cannot be read or parsed is empty."""

    def __init__(self, file: str) -> None:
        linecache.checkcache(file)
        self.lines = linecache.getlines(file)
        self._headers: dict[int, Header] | None = None

    def header(self, line: int) -> Header:
        """The header that holds a line; any other line stands alone."""
        if self._headers is None:
            self._headers = {number: header for header in self._parse() for number in header.lines}
        return self._headers.get(line, Header(range(line, line + 1), ""))

    def is_code(self, line: int) -> bool:
        return self.lines[line - 1].strip()[:1] not in ("", "#")

    def _parse(self) -> Iterator[Header]:
        try:
            tree = ast.parse("".join(self.lines))
        except (SyntaxError, ValueError):
            return
        for node in ast.walk(tree):
            if isinstance(node, ast.stmt):
                first, last = _first_line(node), node.end_lineno or node.lineno
                if body := getattr(node, "body", None):
                    last = max(node.lineno, _first_line(body[0]) - 1)
                    while not self.is_code(last):
                        last -= 1
                yield Header(range(first, last + 1), getattr(node, "name", ""))


def _first_line(statement: ast.stmt) -> int:
    return min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
