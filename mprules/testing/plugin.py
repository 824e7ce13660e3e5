"""The pytest plugin's hooks. They run in every project, so they import nothing until one has `[tool.mprules]`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from mprules.testing.projects import Projects

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

_PROJECTS = pytest.StashKey[Projects]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("mprules").addoption(
        "--no-mprules", action="store_true", help="Do not verify the rules of the targets under [tool.mprules]."
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "mprules: checks a rule of one of the targets under [tool.mprules]")


def _projects(config: pytest.Config) -> Projects:
    if _PROJECTS not in config.stash:
        config.stash[_PROJECTS] = Projects(config)
    return config.stash[_PROJECTS]


def pytest_report_header(config: pytest.Config, start_path: Path) -> list[str]:
    projects = _projects(config)
    return _inclusions(config, [*projects.included, *projects.left_out], start_path)


def _inclusions(config: pytest.Config, files: list[Path], start: Path) -> list[str]:
    return [f"mprules: {_inclusion(config, file, os.path.relpath(file, start))}" for file in files]


def _inclusion(config: pytest.Config, file: Path, name: str) -> str:
    from mprules.audit.errors import AuditError
    from mprules.audit.settings import read_settings

    try:
        settings = read_settings(file)
    except AuditError as error:
        return f"rules not included: {error}"
    if not settings or not settings.targets:
        return f"rules not included, as [tool.mprules] in {name} names no targets"
    rules = f"rules of {', '.join(settings.targets)}"
    if config.getoption("no_mprules"):
        return f"{rules} not included, because of --no-mprules"
    if file not in _projects(config).included:
        return f"{rules} not included; add {name} to the arguments for them"
    return f"{rules} included, from {name}" + ", but not verified, as it sets static" * settings.static


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> None:
    """The rules are collected from pyproject.toml, which joins a run of the project's test suite."""
    if not session.config.getoption("no_mprules"):
        session.config.args[:0] = map(str, _projects(session.config).to_add())


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if parent.config.getoption("no_mprules") or not _projects(parent.config).collects(file_path):
        return None
    from mprules.testing.items import Project

    return Project.from_parent(parent, path=file_path)


def pytest_terminal_summary(terminalreporter: "TerminalReporter") -> None:
    """What would otherwise go unseen: warnings, which fail no item, and rules left out of a run with no header."""
    config = terminalreporter.config
    if (terminalreporter.no_header or not terminalreporter.showheader) and not config.getoption("no_mprules"):
        for line in _inclusions(config, _projects(config).left_out, terminalreporter.startpath):
            terminalreporter.line(line)
    reports = (report for outcome in ("passed", "skipped") for report in terminalreporter.getreports(outcome))
    called = (report for report in reports if getattr(report, "when", None) == "call")
    if lines := [str(text) for report in called for key, text in report.user_properties if key == "mprules-warning"]:
        terminalreporter.section("mprules warnings", yellow=True)
        terminalreporter.line("\n".join(lines))
