"""The files of a new package of nodes."""

import json
import keyword
import re
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from mprules.audit.errors import AuditError

_FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "src/{package}/__init__.py": "init.py",
    "src/{package}/waiting.py": "node.py",
    "tests/test_waiting.py": "test.py",
    ".github/workflows/check.yml": "workflow.yml",
    ".pre-commit-config.yaml": "pre-commit.yaml",
    ".gitignore": "gitignore",
}
_NAME = re.compile(r"[A-Za-z]([A-Za-z0-9_-]{0,98}[A-Za-z0-9])?")
_RESERVED = {*sys.stdlib_module_names, "pytest", "src", "test", "tests"}


def write_package(name: str, parent: Path) -> None:
    """Write the package into a new folder of `parent`; on a failure, leave nothing behind."""
    folder = parent / name
    package = _import_name(name)
    try:
        folder.mkdir()
    except FileExistsError:
        raise AuditError(f"{name} exists already, and nothing is overwritten. Choose another name.") from None
    except OSError as error:
        raise AuditError(f"{folder} cannot be made: {error.strerror}.") from None
    try:
        _fill(folder, name, package)
    except BaseException:
        shutil.rmtree(folder)
        raise


def _import_name(name: str) -> str:
    package = name.lower().replace("-", "_")
    if not _NAME.fullmatch(name) or keyword.iskeyword(package):
        raise AuditError(
            f"{name!r} is not a valid package name. Use up to 100 ASCII letters, digits, - and _, starting with a "
            "letter and ending with a letter or digit, such as my-nodes. Python's keywords are not allowed."
        )
    if package in _RESERVED or ((found := find_spec(package)) and found.origin):
        raise AuditError(f"A module named {package} exists already, and one would hide the other. Choose another name.")
    return package


def _fill(folder: Path, name: str, package: str) -> None:
    source = installed_from(distribution("mprules").read_text("direct_url.json"))
    is_remote = bool(source) and "file:" not in source
    # The templates are not HTML, and each value is already restricted to characters that are safe in all of them.
    templates = Environment(loader=PackageLoader("mprules_cli"), undefined=StrictUndefined, keep_trailing_newline=True)
    try:
        for path, template in _FILES.items():
            file = folder / path.format(package=package)
            file.parent.mkdir(parents=True, exist_ok=True)
            text = templates.get_template(f"{template}.jinja").render(
                name=name, package=package, source=source, is_remote=is_remote
            )
            file.write_text(text, encoding="utf-8")
        (folder / "src" / package / "py.typed").touch()
    except OSError as error:
        raise AuditError(f"{folder} cannot be written: {error.strerror}.") from None
    command = [sys.executable, "-B", "-m", "mprules_cli", "coverage", "--readme", "README.md"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise AuditError(f"The coverage table for the README could not be made:\n{done.stderr.strip()}")


def installed_from(direct_url: str | None) -> str:
    """The URL that pip would install this copy of mprules from, given its `direct_url.json`; empty without one."""
    if direct_url is None:
        return ""
    record = json.loads(direct_url)
    url = record["url"]
    if vcs := record.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if subdirectory := record.get("subdirectory"):
        url += f"#subdirectory={subdirectory}"
    return quote(url, safe="%/:@+=#?&")
