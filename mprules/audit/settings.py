"""`[tool.mprules]` in pyproject.toml. The pytest plugin reads it in every project, so this imports no numpy."""

import os
import re
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from mprules._text import suggestion
from mprules.audit.errors import AuditError

_LIKENESS = 0.85
"""How like "mprules" a table's name must be, to be taken for a slip: one letter missing, added or misplaced."""


@dataclass(frozen=True)
class Settings:
    """A project's settings; paths in them are relative to `root`."""

    root: Path = field(default_factory=Path.cwd)
    targets: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    select: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    strict: bool = False
    static: bool = False
    seed: int = 0
    time_limit: float | None = None

    def excludes(self, path: Path) -> bool:
        """Whether a pattern in `exclude` matches the file's or folder's name, or its path from `root`."""
        if self.root.is_relative_to(path):  # The project may itself lie in a folder called `build`.
            return False
        relative = [path.name, path.relative_to(self.root).as_posix() if path.is_relative_to(self.root) else ""]
        return any(
            fnmatch(spelling, pattern.as_posix())
            for pattern in map(Path, self.exclude)
            for spelling in ([path.as_posix()] if pattern.is_absolute() else relative)
        )


def _is_texts(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


_FLAG = (lambda value: type(value) is bool, "true or false")
_FORMS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "targets": (_is_texts, 'a list of import names or paths, such as ["my_nodes"]'),
    "exclude": (_is_texts, 'a list of patterns, such as ["my_nodes/plots.py"]'),
    "select": (_is_texts, 'a list of checks, such as ["MP1"]'),
    "ignore": (_is_texts, 'a list of checks, such as ["no-definition"]'),
    "strict": _FLAG,
    "static": _FLAG,
    "seed": (lambda value: type(value) is int and value >= 0, "a whole number, 0 or more"),
    "time-limit": (lambda value: type(value) in (int, float) and 0 < value < float("inf"), "a number of seconds"),
}


def settings_for(target: str = ".") -> Settings:
    """The nearest settings at or above a path; for a name, or a path in no project, the working directory's."""
    for start in [Path(target).resolve(), Path.cwd()] if os.path.lexists(target) else [Path.cwd()]:
        files = [file for folder in (start, *start.parents) if (file := folder / "pyproject.toml").is_file()]
        if files:
            return next(filter(None, map(read_settings, files)), Settings())
    return Settings()


def _misnamed_tables(tables: dict[str, Any], above: tuple[str, ...] = ()) -> Iterator[str]:
    """The tables that have about our name and mostly our keys, but are not [tool.mprules]."""
    for name, table in tables.items():
        if isinstance(table, dict) and (keys := (*above, name)) != ("tool", "mprules"):
            is_alike = SequenceMatcher(None, re.sub(r"[\W_]", "", name.lower()), "mprules").ratio() >= _LIKENESS
            if is_alike and table and 2 * len(table.keys() & _FORMS.keys()) >= len(table):
                yield ".".join(keys)
            yield from _misnamed_tables(table, keys)


def read_settings(path: Path) -> Settings | None:
    """The settings in one file; None if there is no such file, or it has none."""
    if not path.is_file():
        return None
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise AuditError(f"{path} cannot be read: {error}. It must be valid TOML, saved as UTF-8.") from None
    if slip := next(_misnamed_tables(document), None):
        raise AuditError(f"{path}: nothing reads the table [{slip}]. Did you mean [tool.mprules]?")
    if not isinstance(tools := document.get("tool"), dict) or (table := tools.get("mprules")) is None:
        return None
    if not isinstance(table, dict):
        raise AuditError(f"{path}: tool.mprules must be a table. Start it with the line [tool.mprules].")
    values: dict[str, Any] = {}
    for key, value in table.items():
        if key not in _FORMS:
            raise AuditError(f"{path}: [tool.mprules] has no setting {key!r}. {suggestion(key, _FORMS)}")
        is_valid, form = _FORMS[key]
        if not is_valid(value):
            raise AuditError(f"{path}: [tool.mprules] {key} is {value!r}, but must be {form}.")
        values[key.replace("-", "_")] = tuple(value) if isinstance(value, list) else value
    return Settings(path.parent, **values)
