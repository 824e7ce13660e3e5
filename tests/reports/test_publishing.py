"""`mprules coverage`: its formats, the README's region, and comparing releases."""

import json
import sys

import pytest
from markdown_it import MarkdownIt
from support.projects import MALFORMED, NODE, RIGHT, WRONG

from mprules.rules.resolve.registry import registry

REGION = "<!-- mprules coverage: start -->\n<!-- mprules coverage: end -->\n"


@pytest.fixture
def coverage(project, monkeypatch):
    """Writes pack/nodes.py anew, and runs the command on it."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(source, *arguments, static=True):
        for name in ("pack", "pack.nodes"):
            registry.forget(name)
            sys.modules.pop(name, None)
        project.write("pack/__init__.py")
        project.write("pack/nodes.py", source)
        return project.run("coverage", "pack", *arguments, *["--static"] * static)

    return run


def test_json_is_versioned_and_holds_verdicts_whatever_the_module_prints(coverage):
    report = json.loads(
        coverage(NODE + "print('hello')" + RIGHT + WRONG, "--output-format", "json", static=False).stdout
    )
    (node,) = report["nodes"]
    forwards, backwards = (row["rules"][0] for row in node["rows"])
    assert (report["format"], report["version"]) == ("mprules-coverage", 2)
    assert forwards["inputs"] == [{"channel": "m", "selector": "x", "types": ["UnivariateNormal"]}]
    assert (forwards["status"], backwards["status"], forwards["file"]) == ("verified", "wrong", "pack/nodes.py")
    assert node["factorisations"][0]["messages"] == {"status": "wrong", "complete": False, "if_known": []}


@pytest.mark.parametrize("form", ["markdown", "json", "html"])
def test_nothing_published_holds_a_path_of_this_machine(project, coverage, form):
    raising = WRONG.replace("return ", "raise OSError(__file__); return ")
    result = coverage(NODE + raising, "--output-format", form, static=False)
    assert "wrong" in result.stdout
    assert project.root.name not in result.stdout


def test_markdown_keeps_users_text_and_unions_inside_their_cells(coverage):
    nasty = "- <b>x</b> | *y* [z](u) `t` $m$"
    source = NODE.replace("    return x + 1", f"    {nasty!r}\n    return x + 1")
    source += RIGHT.replace('m=["x"]', f'm=["x"], unsupported={nasty + chr(10) + "# more"!r}')
    source += WRONG.replace("out: UnivariateNormal", "out: UnivariateNormal | PointMass")
    html = MarkdownIt().enable("table").render(coverage(source, "--output-format", "markdown").stdout)
    assert html.count("- &lt;b&gt;x&lt;/b&gt; | *y* [z](u) `t` $m$") == 2
    assert "<code>m[out]: UnivariateNormal | PointMass</code></td>" in html


def test_the_region_goes_stale_with_the_rules_but_not_with_their_lines(project, coverage):
    readme = project.root / "README.md"
    readme.write_bytes(f"Before é\n{REGION}After".replace("\n", "\r\n").encode())
    assert coverage(NODE + RIGHT, "--check").exit_code == 1
    assert coverage(NODE + RIGHT, "--readme", "README.md").exit_code == 0
    written = readme.read_bytes()
    assert written.startswith("Before é\r\n".encode()) and written.endswith(b"-->\r\nAfter") and b"forwards" in written
    assert written.count(b"\n") == written.count(b"\r\n")
    assert coverage("\n\n# moved\n" + NODE + "\n\n" + RIGHT, "--check").exit_code == 0
    stale = coverage(NODE + RIGHT + WRONG, "--readme", "README.md", "--check")
    assert (stale.exit_code, readme.read_bytes()) == (1, written)
    assert "backwards" in stale.stderr and "--readme README.md" in stale.stderr


@pytest.mark.parametrize("content", [b"no markers", REGION.encode() * 2, b"\xe9" + REGION.encode()])
def test_an_unusable_readme_is_refused_and_left_alone(project, coverage, content):
    (readme := project.root / "README.md").write_bytes(content)
    assert (coverage(NODE, "--readme", "README.md").exit_code, readme.read_bytes()) == (2, content)


def test_an_output_file_takes_its_format_from_its_name_and_can_be_checked(project, coverage):
    assert coverage(NODE, "-o", "site/index.html", "--check").exit_code == 1
    assert coverage(NODE, "-o", "site/index.html").exit_code == 0
    assert (project.root / "site/index.html").read_text().startswith("<!doctype html>")
    assert coverage(NODE, "-o", "site/index.html", "--check").exit_code == 0
    assert coverage(NODE, "-o", "table.txt").exit_code == 2


def test_an_output_file_never_replaces_a_document_with_a_region(project, coverage):
    readme = project.write("README.md", "Mine\n", REGION)
    assert "--readme" in coverage(NODE, "-o", "README.md").stderr
    assert readme.read_text() == "Mine\n" + REGION


def taking(*annotations):
    rules = (
        RIGHT.replace("UnivariateNormal", each).replace("forwards", f"rule{j}") for j, each in enumerate(annotations)
    )
    return NODE + "".join(rules)


@pytest.mark.parametrize(
    ("release", "lost"),
    [
        (taking("Gamma | UnivariateNormal"), None),
        (taking("Distribution"), None),
        (taking("UnivariateNormal", "Gamma"), None),
        (taking("UnivariateNormal"), "no rule takes m[x]: Gamma"),
        (taking("Gamma | NormalMeanVariance"), "no rule takes m[x]: NormalMeanPrecision"),
        (taking("Distribution").replace('m=["x"]', 'm=["x"], unsupported="why"'), "no rule takes"),
        (NODE, "no rule takes"),
        (taking("Distribution").replace('"x"', '"y"'), "has no interface 'x'"),
        (taking("Distribution").replace("increment", "successor"), "the node is gone"),
    ],
)
def test_a_release_fails_only_when_it_loses_inputs(coverage, release, lost):
    coverage(NODE + RIGHT.replace("UnivariateNormal", "UnivariateNormal | Gamma"), "-o", "old.json")
    result = coverage(release, "--against", "old.json")
    assert result.exit_code == bool(lost)
    assert (lost or "No rule of old.json is lost") in result.stderr


@pytest.mark.parametrize(("base", "lost"), [("DefaultAlgorithm", False), ("object", True)])
def test_a_new_default_algorithm_must_serve_what_the_old_one_did(coverage, base, lost):
    coverage(NODE + RIGHT, "-o", "old.json")
    node = NODE.replace("@define", f"@dataclass(frozen=True)\nclass New({base}): ...\n@define")
    rule = RIGHT.replace("m=", "algorithm=DefaultAlgorithm, m=")
    result = coverage(node.replace("type=", "algorithm=New, type=") + rule, "--against", "old.json")
    assert (result.exit_code, "under New" in result.stderr) == (lost, lost)


def test_a_report_is_not_written_over_the_one_that_shows_a_loss(project, coverage):
    coverage(NODE + RIGHT, "-o", "rules.json")
    assert coverage(NODE, "--against", "rules.json", "-o", "rules.json").exit_code == 1
    assert "forwards" in (project.root / "rules.json").read_text()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read"),
        ("{", "is not JSON"),
        ('{"issues": []}', "is not a coverage report"),
        ('{"format": "mprules-coverage", "version": 3}', "of version 3, but this mprules reads versions up to 2"),
        ('{"format": "mprules-coverage", "version": 1, "nodes": [{"name": "increment"}]}', "is damaged"),
    ],
)
def test_an_unusable_earlier_report_is_refused(project, coverage, content, message):
    if content:
        project.write("old.json", content)
    result = coverage(NODE, "--against", "old.json")
    assert result.exit_code == 2
    assert message in result.stderr


def test_malformed_rules_and_unknown_nodes_are_refused(coverage):
    malformed, unknown = coverage(NODE + MALFORMED), coverage(NODE, "--node", "incremnt")
    assert (malformed.exit_code, unknown.exit_code) == (2, 2)
    assert "misspelt" in malformed.stderr
    assert "Did you mean 'increment'?" in unknown.stderr


@pytest.mark.parametrize("targets", [["."], ["a", "b"]])
def test_no_project_takes_the_settings_of_another(project, targets):
    for folder in (".", "a"):
        project.write(f"{folder}/pyproject.toml", "[tool.mprules]\nstatic = true\nexclude = ['second.py']")
    project.write("a/first.py", NODE, RIGHT)
    project.write("b/pyproject.toml", "[tool.mprules]\nexclude = ['plots.py']")
    project.write("b/second.py", NODE, WRONG)
    project.write("b/plots.py", "import mprules, no_such_library")
    result = project.run("coverage", *targets)
    assert result.exit_code == 0 and "backwards is wrong" in result.stdout


def test_a_rule_that_the_report_leaves_out_is_named(coverage):
    result = coverage(NODE + "if False:" + WRONG.replace("\n", "\n    ").rstrip(" "))
    assert "MP113 backwards" in result.stderr and "backwards" not in result.stdout
