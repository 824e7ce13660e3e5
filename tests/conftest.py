import sys

import pytest
from support.projects import Project

from mprules.rules.resolve.registry import registry


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty working directory. What is imported from it is forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for variable in ("GITHUB_WORKSPACE", "FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(variable, raising=False)
    before = set(sys.modules)
    yield Project(tmp_path)
    places = {name: vars(sys.modules[name]).get("__spec__") for name in sys.modules.keys() - before}
    for name in [name for name, spec in places.items() if str(tmp_path) in repr(spec)]:
        registry.forget(name)
        del sys.modules[name]
