"""The pytest plugin's hooks. They run in every project, so they import nothing until one has `[tool.mprules]`."""

from pathlib import Path

import pytest

_SETTINGS_FILE = pytest.StashKey[Path]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("mprules").addoption(
        "--no-mprules", action="store_true", help="Do not verify the rules of the targets under [tool.mprules]."
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "mprules: checks a rule of one of the targets under [tool.mprules]")


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> None:
    """The rules are collected from pyproject.toml, which joins a run of the project's whole test suite."""
    config = session.config
    file = config.rootpath / "pyproject.toml"
    if config.getoption("no_mprules") or not file.is_file() or b"mprules" not in file.read_bytes():
        return
    config.stash[_SETTINGS_FILE] = file
    asked = {(config.invocation_params.dir / argument.partition("::")[0]).resolve() for argument in config.args}
    suite = {(config.rootpath / folder).resolve() for folder in config.getini("testpaths") or ["tests"]}
    is_whole_suite = config.args_source is pytest.Config.ArgsSource.TESTPATHS or suite <= asked
    if is_whole_suite and not any(map(file.resolve().is_relative_to, asked)):
        config.args.insert(0, str(file))


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path != parent.config.stash.get(_SETTINGS_FILE, None):
        return None
    from mprules.testing.items import Project

    return Project.from_parent(parent, path=file_path)
