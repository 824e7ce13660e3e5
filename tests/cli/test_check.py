import json
import os
import sys

import pytest
from support.projects import IMPORTS, MALFORMED, NODE, RIGHT, UNDEFINED, WRONG

from mprules.audit.catalogue import checks

CLI = ("-m", "mprules_cli")
UNVERIFIABLE = UNDEFINED + RIGHT.replace("increment", "Opaque")


@pytest.mark.parametrize(
    ("source", "options", "code"),
    [
        (RIGHT, [], 0),
        (RIGHT, ["--strict", "--seed=7"], 0),
        (WRONG, [], 1),
        (WRONG, ["--static"], 0),
        (WRONG, ["--ignore", "MP301"], 0),
        (WRONG, ["--select", "MP1,MP2"], 0),
        (MALFORMED, ["--static"], 1),
        (UNDEFINED, [], 0),
        (UNDEFINED, ["--strict"], 1),
        (UNVERIFIABLE, [], 1),
        (UNVERIFIABLE, ["--static"], 0),
        (UNVERIFIABLE.replace("@define_m", "# mprules: ignore[MP312] see the case table\n@define_m"), [], 0),
        (UNVERIFIABLE.replace("@define_m", "# mprules: ignore[MP312]\n@define_m"), [], 1),
        (RIGHT, ["--select", ""], 2),
        (RIGHT, ["--select", " , "], 2),
        (RIGHT, ["--ignore", "ALL"], 2),
        (RIGHT, ["--select", "MP301", "--static"], 2),
        (RIGHT, ["--select", "MP7"], 2),
        (RIGHT, ["--seed=-1"], 2),
        (RIGHT, ["--time-limit=nan"], 2),
        (RIGHT, ["--output-format=xml"], 2),
        ("raise SystemExit", [], 2),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_exit_codes(project, source, options, code):
    project.write("nodes.py", NODE, source)
    assert project.run("check", "nodes.py", *options).exit_code == code


def test_the_full_format(project):
    project.write("nodes.py", NODE, MALFORMED)
    assert project.run("check", "nodes.py").stdout.splitlines() == [
        "nodes.py:9: MP103 misspelt: increment has no interface 'output'.",
        '   9 | @define_message_update_rule(increment, target="output", m=["x"])',
        "  10 | def misspelt(x: UnivariateNormal) -> NormalMeanVariance:",
        "  hint: Did you mean 'out'?",
        "",
        "Checked 0 rules. Found 1 error.",
    ]


def test_the_concise_format_has_one_line_an_issue(project):
    project.write("nodes.py", NODE, RIGHT, WRONG, UNDEFINED)
    wrong, undefined, summary = project.run("check", "nodes.py", "--output-format=concise").stdout.splitlines()
    assert wrong.startswith("nodes.py:13: MP301 backwards: ")
    assert undefined.startswith("nodes.py:17: MP112 Opaque: ") and undefined.endswith("[warning]")
    assert summary == "Checked 2 rules: 1 verified, 1 wrong. Found 1 error and 1 warning."


def test_a_wrong_rule_comes_with_a_line_that_reproduces_it(project):
    project.write("nodes.py", NODE, WRONG)
    (issue,) = project.json("nodes.py")["issues"]
    assert f"reproduce: {issue['reproduction']}\n" in project.run("check", "nodes.py").stdout
    assert "call_message_update_rule" in issue["reproduction"]
    assert project.spawn("-c", issue["reproduction"]).returncode == 0


def test_json_and_the_summary(project):
    refusal = '@define_message_update_rule(increment, "out", m=["x"], unsupported="why")\ndef refused(x: Gamma): ...'
    path = project.write("nodes.py", NODE, RIGHT, WRONG, UNVERIFIABLE, refusal)
    report = project.json("nodes.py")
    assert report["summary"] == {"rules": 3, "verified": 1, "unverified": 1}
    assert [[issue[key] for key in ("code", "severity", "rule", "file", "line")] for issue in report["issues"]] == [
        ["MP301", "error", "backwards", str(path), 13],
        ["MP112", "warning", "Opaque", str(path), 17],
        ["MP312", "error", "forwards", str(path), 21],
    ]
    assert project.json("nodes.py", "--static")["summary"] == {"rules": 3, "verified": 0, "unverified": 3}


def test_github_annotations_keep_text_as_text(project):
    project.write("a,b:c%/nodes.py", NODE, "increment.__name__ = '50%\\n::error::x'", MALFORMED)
    annotation, _summary = project.run("check", ".", "--output-format=github").stdout.splitlines()
    assert annotation == (
        "::error title=mprules MP103 (unknown-interface),file=a%2Cb%3Ac%25/nodes.py,line=9"
        "::misspelt: 50%25%0A::error::x has no interface 'output'.%0ADid you mean 'out'?"
    )


def test_paths_for_code_hosts_start_at_the_workspace(project, monkeypatch):
    project.write("my lib/nodes.py", NODE, UNDEFINED)
    monkeypatch.setenv("GITHUB_WORKSPACE", str(project.root))
    monkeypatch.chdir("my lib")
    log = json.loads(project.run("check", "nodes.py", "--output-format=sarif").stdout)
    ((result,),) = [run["results"] for run in log["runs"]]
    assert log["runs"][0]["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "MP112"
    assert (log["version"], result["level"]) == ("2.1.0", "warning")
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20lib/nodes.py"},
        "region": {"startLine": 9},
    }


def test_markup_and_control_characters_stay_text(project):
    project.write("nodes.py", NODE, "increment.__name__ = '[red]:smile:\\x1b[2J'", MALFORMED)
    assert r"[red]:smile:\x1b[2J has no interface" in project.run("check", "nodes.py").stdout


def test_printing_code_does_not_corrupt_json(project):
    noise = """
    import atexit, os, sys
    print("a")
    os.write(1, b"b")
    sys.__stdout__.write("c")
    atexit.register(print, "e")
    os.chdir("/")
    """
    project.write("nodes.py", NODE, noise, RIGHT.replace("    return", "    print('d')\n    return"))
    done = project.spawn(*CLI, "check", "nodes.py", "--output-format=json")
    assert json.loads(done.stdout)["summary"]["verified"] == 1
    assert set("abc") <= set(done.stderr)


def test_a_failure_to_run_is_one_message_on_standard_error(project):
    project.write("nodes.py", "1 / 0")
    result = project.run("check", "nodes.py", "--output-format=json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith("error: Importing nodes fails") and "Traceback" not in result.stderr


def test_a_terminal_without_unicode(project):
    project.write("nodes.py", NODE, MALFORMED.replace("misspelt", "vers_μ"))
    done = project.spawn(*CLI, "check", "nodes.py", PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stderr) == (1, "")
    assert r"MP103 vers_\u03bc" in done.stdout


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_progress_and_colour(project, no_color):
    project.write("nodes.py", NODE, WRONG)
    run = f"import pty, sys; pty.spawn([sys.executable, *{CLI}, 'check', 'nodes.py'], stdin_read=lambda fd: b'')"
    shown = project.spawn("-c", run, TERM="xterm", **{"NO_COLOR": "1"} if no_color else {}).stdout
    assert "Verifying" in shown and "1/1" in shown
    assert ("31m" in shown) != bool(no_color)


def test_a_pipe_gets_neither(project):
    project.write("nodes.py", NODE, WRONG)
    result = project.run("check", "nodes.py")
    assert "\x1b" not in result.stdout and result.stderr == ""


def test_force_color_brings_colour_to_a_pipe_but_no_progress(project, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    project.write("nodes.py", NODE, WRONG)
    result = project.run("check", "nodes.py")
    assert "31m" in result.stdout and result.stderr == ""
    assert project.json("nodes.py")["summary"]["rules"] == 1


@pytest.mark.parametrize("arguments", [["--help"], ["check", "--help"], ["explain", "MP301"]])
def test_help_imports_no_numerical_library(project, arguments):
    done = project.spawn("-X", "importtime", *CLI, *arguments)
    assert done.returncode == 0 and "typer" in done.stderr
    assert "numpy" not in done.stderr and "scipy" not in done.stderr


def test_explain(project):
    check = checks()["ambiguous-rules"]
    by_code, by_name = (project.run("explain", spelling).stdout for spelling in ("mp202", check.name))
    assert by_code == by_name and all(part.strip() in by_code for part in (check.setup, check.bad, check.good))
    assert all(each.code in project.run("explain").stdout for each in checks().values())
    assert project.run("explain", "MP000").exit_code == 2


class TestSettings:
    def test_default_targets_are_found_from_a_subfolder(self, project):
        project.write("pyproject.toml", '[tool.mprules]\ntargets = ["kit"]\nexclude = ["src/kit/plots"]\nstatic = true')
        project.write("src/kit/__init__.py", NODE, WRONG)
        project.write("src/kit/plots/draw.py", "import not_installed")
        os.chdir("src/kit")
        assert project.run("check").stdout == "Checked 1 rule: structure only. Found no issues.\n"
        assert project.run("check", "--no-static").exit_code == 1

    def test_a_path_brings_its_own_project_settings(self, project):
        project.write("other/pyproject.toml", "\ufeff[tool.mprules]\r\nstrict = true")
        project.write("other/nodes.py", IMPORTS, UNDEFINED)
        assert project.run("check", "other/nodes.py").exit_code == 1
        assert project.run("check", "other/nodes.py", "--no-strict").exit_code == 0

    def test_select_replaces_the_settings_and_ignore_adds_to_them(self, project):
        project.write("pyproject.toml", '[tool.mprules]\nignore = ["no-definition"]')
        project.write("nodes.py", NODE, MALFORMED, UNDEFINED)
        assert project.json("nodes.py", "--ignore=MP103")["issues"] == []
        assert len(project.json("nodes.py", "--select=MP1")["issues"]) == 2

    @pytest.mark.parametrize(
        ("text", "expected"),
        [
            ("[tool.mprules]\ntarget = []", "Did you mean 'targets'?"),
            ("[tool.mprules]\ntargets = 'kit'", "must be a list"),
            ("[tool.mprules]\nstrict = 'yes'", "must be true or false"),
            ("[tool.mprules]\nseed = true", "must be a whole number"),
            ("[tool.mprules]\nignore = ['MP000']", "'MP000' is not the code"),
            ("[tool.mprules", "line 1"),
            ("[tool]\nmprules = 1", "must be a table"),
            ("[tool.mprule]\nstrict = true", "[tool.mprule]. Did you mean [tool.mprules]?"),
            ("[tool.MPRules]\nstrict = true", "Did you mean [tool.mprules]?"),
            ("[tools.mp-rules]\nstrict = true", "Did you mean [tool.mprules]?"),
            ("[mprules]\nstrict = true", "Did you mean [tool.mprules]?"),
            ("[tool.uv.sources]\nmprules = { path = '..' }", "No target is given"),
            ("[tool.mprules]\nselect = []", "selection of checks is empty"),
            ("", "No target is given"),
        ],
    )
    def test_bad_settings(self, project, text, expected):
        project.write("pyproject.toml", text, "\n")
        result = project.run("check")
        assert result.exit_code == 2 and expected in result.stderr
