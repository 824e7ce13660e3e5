"""Which projects' rules belong to a pytest run. It is asked in every run, so it imports little."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from glob import iglob
from pathlib import Path

import pytest

SETTINGS_FILE = "pyproject.toml"

_TEST_FOLDERS = ("test", "tests", "testing")
_DEPTH = 3
"""How far below a folder its projects are looked for, to name them in the header."""
_MAY_BE_OURS = re.compile(rb"mp\W?_?r|ru?les?\s*\]", re.IGNORECASE)


def has_settings(file: Path) -> bool:
    """A file that seems to have them but cannot be read counts, so that collecting it says why."""
    try:
        if not _MAY_BE_OURS.search(text := file.read_bytes()):
            return False
    except OSError:
        return False
    from mprules.audit.errors import AuditError
    from mprules.audit.settings import read_settings

    try:
        return read_settings(file) is not None
    except AuditError as error:
        return b"mprules" in text or "mprules" in str(error).replace(str(file), "")


class Projects:
    """The settings files of the projects that a run touches: `included`, or `left_out` since it takes only a part."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        start = config.invocation_params.dir
        self._asked = {_normal(start / argument.partition("::")[0]) for argument in config.args}
        self._testpaths = {
            _normal(config.rootpath / path)
            for pattern in config.getini("testpaths")
            for path in iglob(pattern, root_dir=config.rootpath, recursive=True)  # noqa: PTH207 (as pytest does)
        }
        included = [file for path in sorted(self._asked) for file in self._below(path, _DEPTH)]
        nearby = [*self._below(start, _DEPTH - 1)] if config.args_source is config.ArgsSource.TESTPATHS else []
        for path in sorted(self._asked):
            if file := _nearest(path):
                (included if self._is_suite(path, file.parent) else nearby).append(file)
        if file := _nearest(config.rootpath):
            (included if self._testpaths and self._testpaths <= self._asked else nearby).append(file)
        self.included = [file for file in dict.fromkeys(included) if self.collects(file) and not self._is_ignored(file)]
        nearby += filter(self.collects, included)
        self.left_out = [file for file in dict.fromkeys(nearby) if file not in self.included]

    def to_add(self) -> list[Path]:
        """The included files that pytest would not come across."""
        return [file for file in self.included if not any(map(file.is_relative_to, self._asked))]

    def collects(self, file: Path) -> bool:
        """A project inside a folder of tests is a fixture, unless it is asked for."""
        if file.name != SETTINGS_FILE:
            return False
        above = [path for path in self._asked if path in file.parents and file not in self._asked]
        between = file.relative_to(max(above).parent).parts if above else ()
        return set(between).isdisjoint(_TEST_FOLDERS) and has_settings(file)

    def _is_ignored(self, path: Path) -> bool:
        """By `--ignore`, `norecursedirs` or a conftest.py, none of which holds for an argument."""
        ask = self._config.hook.pytest_ignore_collect
        return path not in self._asked and bool(ask(collection_path=path, config=self._config))

    def _is_suite(self, path: Path, project: Path) -> bool:
        """Whether asking for this path means the project's tests, and not just some of them."""
        if not os.path.isdir(path):  # noqa: PTH112 (Path raises for an overlong name)
            return path == project / SETTINGS_FILE
        return project in (path, path.parent) or path.name in _TEST_FOLDERS or path in self._testpaths

    def _below(self, folder: Path, depth: int) -> Iterator[Path]:
        if has_settings(folder / SETTINGS_FILE):
            yield folder / SETTINGS_FILE
        with suppress(OSError):
            for path in sorted(folder.iterdir()) if depth else ():
                if path.is_dir() and path.name not in _TEST_FOLDERS and not self._is_ignored(path):
                    yield from self._below(path, depth - 1)


def _normal(path: Path) -> Path:
    """As pytest spells it: without `..`, and with links kept."""
    return Path(os.path.normpath(path))


def _nearest(path: Path) -> Path | None:
    return next(filter(has_settings, (folder / SETTINGS_FILE for folder in (path, *path.parents))), None)
