import json
import tomllib

import pytest
from mprules_cli.scaffold import installed_from


def test_a_new_package_passes_untouched(project):
    assert project.run("new", "Fresh-Kit").exit_code == 0
    check = project.spawn("-m", "mprules_cli", "check", folder="Fresh-Kit")
    assert check.stdout == "Checked 3 rules: 3 verified; 1 definition: 1 verified. Found no issues.\n"
    tests = project.spawn("-m", "pytest", "-q", folder="Fresh-Kit")
    assert tests.returncode == 0 and "passed" in tests.stdout and "skipped" not in tests.stdout
    table = project.spawn("-m", "mprules_cli", "coverage", "--check", folder="Fresh-Kit")
    assert table.returncode == 0 and "waiting" in (project.root / "Fresh-Kit/README.md").read_text().split("<!--")[1]

    settings = tomllib.loads((project.root / "Fresh-Kit/pyproject.toml").read_text())
    assert settings["dependency-groups"]["dev"][0].startswith("mprules @ ")  # Or `uv sync` would remove it.
    metadata = settings["project"]
    assert metadata["entry-points"]["mprules.rules"] == {"fresh_kit": "fresh_kit"}
    # A requirement by name would send pip to an index, where that name is not ours.
    assert "mprules" not in str([metadata["dependencies"], metadata["optional-dependencies"]])


@pytest.mark.parametrize("existing", ["kit", "kit/README.md"])
def test_nothing_is_overwritten(project, existing):
    path = project.write(existing, "mine")
    result = project.run("new", "kit")
    assert result.exit_code == 2 and "exists already" in result.stderr
    assert [each for each in project.root.rglob("*") if each.is_file()] == [path] and path.read_text() == "mine"


@pytest.mark.parametrize(
    "name",
    [
        "",
        "2fast",
        "a b",
        "../up",
        "a/b",
        "a.b",
        "kit-",
        "kit\n",
        "nœuds",
        "class",
        "json",
        "numpy",
        "mprules",
        "x" * 300,
    ],
)
def test_a_name_that_cannot_be_a_package_is_refused(project, name):
    assert project.run("new", name).exit_code == 2
    assert list(project.root.iterdir()) == []


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"url": "file:///home/me/mprules", "dir_info": {"editable": True}}, "file:///home/me/mprules"),
        (
            {"url": "https://example.org/m.git", "vcs_info": {"vcs": "git", "commit_id": "a1"}, "subdirectory": "py"},
            "git+https://example.org/m.git@a1#subdirectory=py",
        ),
        ({"url": "https://example.org/it's${{x}}%20.whl"}, "https://example.org/it%27s%24%7B%7Bx%7D%7D%20.whl"),
    ],
)
def test_the_source_of_the_installed_copy(record, expected):
    assert installed_from(json.dumps(record)) == expected
