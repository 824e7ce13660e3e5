import re

import pytest
from support.projects import MALFORMED, NODE, RIGHT, UNDEFINED, WRONG

pytestmark = pytest.mark.slow

SETTINGS = '[tool.mprules]\ntargets = ["nodes"]\n'
UNVERIFIABLE = UNDEFINED + RIGHT.replace("increment", "Opaque")
OWN_TEST = "tests/test_own.py::test_own"


def run_pytest(project, *arguments):
    """Each item's outcome, and all that was printed."""
    project.write("tests/test_own.py", "def test_own(): pass")
    plugins = ["-p", "mprules.testing.plugin", *(["-p", "xdist.plugin"] if "-n2" in arguments else [])]
    output = project.spawn("-m", "pytest", "-v", *plugins, *arguments, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1").stdout
    outcomes = re.findall(r"^(?:pyproject.toml::)?(\S+)(?: <- \S+)? ([A-Z]+) .*%\]$", output, re.MULTILINE)
    return dict(outcomes), output


def test_each_rule_is_an_item(project):
    project.write("pyproject.toml", SETTINGS)
    known = "# mprules: ignore[wrong-result] known" + WRONG.replace(
        "backwards(out: UnivariateNormal", "known(out: NormalMeanVariance"
    )
    excused = "# mprules: ignore[MP312] tested by hand" + WRONG.replace("increment", "Opaque")
    project.write("nodes.py", NODE, RIGHT, WRONG, known, UNVERIFIABLE, excused, MALFORMED)
    outcomes, output = run_pytest(project)
    assert outcomes == {
        "structure": "FAILED",
        "nodes::forwards": "PASSED",
        "nodes::backwards": "FAILED",
        "nodes::known": "XFAIL",
        "nodes::forwards-2": "FAILED",
        "nodes::backwards-2": "SKIPPED",
        OWN_TEST: "PASSED",
    }
    assert "MP103 misspelt" in output and "nodes.py:13: MP301 backwards" in output and "reproduce: " in output


def test_other_mathematics_has_items_too(project):
    project.write("pyproject.toml", SETTINGS)
    densities = """
    @define_factor_node(type=Stochastic, interfaces=["out", "mean"])
    def noisy(mean):
        return NormalMeanVariance(mean, 1)

    @define_factor_node(type=Stochastic, interfaces=["out", "mean"], logpdf=lambda out, mean: -((out - mean) ** 2))
    class Unnormalised: ...
    """
    project.write("nodes.py", NODE, densities)
    outcomes = run_pytest(project, "-m", "mprules")[0]
    assert (outcomes["nodes::definition:noisy"], outcomes["nodes::definition:Unnormalised"]) == ("PASSED", "FAILED")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["tests"], {"structure", "nodes::forwards", OWN_TEST}),
        (["tests/test_own.py"], {OWN_TEST}),
        (["--no-mprules"], {OWN_TEST}),
        (["-m", "mprules"], {"structure", "nodes::forwards"}),
        (["pyproject.toml::nodes::forwards"], {"nodes::forwards"}),
    ],
)
def test_choosing_items(project, arguments, expected):
    project.write("pyproject.toml", SETTINGS)
    project.write("nodes.py", NODE, RIGHT)
    assert run_pytest(project, *arguments)[0] == dict.fromkeys(expected, "PASSED")


def test_strict_fails_a_warning_also_under_xdist(project):
    project.write("pyproject.toml", SETTINGS, 'strict = true\n[tool.pytest.ini_options]\ntestpaths = ["tests"]')
    project.write("nodes.py", NODE, RIGHT, UNVERIFIABLE)
    _, output = run_pytest(project, "-n2")
    assert "2 failed, 2 passed" in output and "MP312 forwards" in output


def collected(project, *arguments, folder="."):
    """The settings files that a run would collect, and its header. Their targets are missing, which is quick."""
    options = ["-m", "pytest", "--collect-only", "-p", "mprules.testing.plugin", *arguments]
    output = project.spawn(*options, folder=folder, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1").stdout
    return re.findall(r"ERROR collecting (\S+)", output), re.findall(r"^mprules: (.*)", output, re.MULTILINE)


@pytest.mark.parametrize(
    ("testpaths", "folder", "argument"),
    [('["test*"]', "tests", "tests"), ("[]", "test", "test"), ('["kit/*/checks"]', "kit/a/checks", "kit/a/checks/")],
)
def test_a_folder_of_tests_brings_the_rules(project, testpaths, folder, argument):
    project.write("pyproject.toml", SETTINGS, f"oops = 1\n[tool.pytest.ini_options]\ntestpaths = {testpaths}")
    project.write(f"{folder}/test_own.py", "def test_own(): pass")
    assert collected(project, argument)[0] == ["pyproject.toml"]


@pytest.mark.parametrize("testpaths", ["[]", '["packages/*/tests"]'])
def test_a_monorepo_brings_every_project_but_no_fixture(project, testpaths):
    project.write("pyproject.toml", f"[tool.pytest.ini_options]\ntestpaths = {testpaths}")
    for name in ("a", "b", "b/tests/fixture"):
        project.write(f"packages/{name}/pyproject.toml", "[tool.mprule]\ntargets = []")
        project.write(f"packages/{name}/tests/notes.txt", "")
    assert collected(project)[0] == ["packages/a/pyproject.toml", "packages/b/pyproject.toml"]


def test_the_header_says_whether_rules_are_included_and_warnings_are_shown(project):
    project.write("pyproject.toml", SETTINGS)
    project.write("nodes.py", NODE, UNDEFINED)
    output = run_pytest(project)[1]
    assert "mprules: rules of nodes included, from pyproject.toml" in output and "MP112 Opaque" in output
    assert collected(project, "tests/test_own.py")[1] == [
        "rules of nodes not included; add pyproject.toml to the arguments for them"
    ]


@pytest.mark.parametrize("arguments", [["-q", "tests/test_own.py"], ["--ignore-glob=*.toml"]])
def test_rules_are_never_left_out_in_silence(project, arguments):
    project.write("pyproject.toml", SETTINGS)
    project.write("tests/test_own.py", "def test_own(): pass")
    note = "rules of nodes not included; add pyproject.toml to the arguments for them"
    assert collected(project, *arguments) == ([], [note])


def test_a_target_that_does_not_import_is_a_collection_error(project):
    project.write("pyproject.toml", SETTINGS)
    project.write("nodes.py", "1 / 0")
    _, output = run_pytest(project)
    assert "nodes.py:1: 1 / 0" in output and "1 error" in output


def test_an_unrelated_project_loads_nothing(project):
    project.write("pyproject.toml", '[project]\nname = "other"')
    listing = """
    import sys
    def test_it():
        print([name for name in sorted(sys.modules) if name.startswith(("mprules", "numpy", "rich"))])
    """
    project.write("test_it.py", listing)
    output = project.spawn("-m", "pytest", "-s", "-p", "no:hypothesispytest").stdout
    assert "['mprules', 'mprules.testing', 'mprules.testing.plugin', 'mprules.testing.projects']" in output
