"""Whatever was meant to be checked and was not, fails or is named."""

import json
import os
import sys

import pytest
from support.projects import IMPORTS, NODE, RIGHT, WRONG, found

from mprules import AuditError, check_rules
from mprules.audit import clock

CHECK = ("-m", "mprules_cli", "check")
posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs signals and fork")


def reported(project, *arguments):
    return [(issue["check"], issue["rule"]) for issue in project.json(*arguments)["issues"]]


@pytest.mark.parametrize("sibling", [".base", "acme.nodes.base"])
@pytest.mark.parametrize("target", ["acme.nodes", "acme", ".", "{src}acme/nodes", "{src}acme/nodes/rules.py"])
@pytest.mark.parametrize("src", ["", "src/"])
def test_a_namespace_package_whose_file_imports_only_its_sibling(project, src, target, sibling):
    project.write("pyproject.toml", "")
    project.write(f"{src}acme/nodes/base.py", NODE, "rule = define_message_update_rule")
    malformed = WRONG.replace("define_message_update_rule", "rule").replace('"x"', '"y"')
    project.write(f"{src}acme/nodes/rules.py", f"from {sibling} import *", malformed)
    assert reported(project, target.format(src=src), "--static") == [("unknown-interface", "backwards")]


@pytest.mark.parametrize("source", ["..base", "acme.base", "..relay", ".."])
def test_a_folder_whose_file_has_its_decorator_from_outside(project, source):
    project.write("acme/base.py", NODE, "rule = define_message_update_rule")
    project.write("acme/__init__.py" if source == ".." else "acme/relay.py", "from .base import *")
    project.write("acme/more/right.py", "from ..base import *", RIGHT)
    project.write("acme/more/wrong.py", f"from {source} import *", WRONG.replace("define_message_update_rule", "rule"))
    project.write("acme/more/script.py", "import os\nraise RuntimeError")
    assert reported(project, "acme/more") == [("wrong-result", "backwards")]


def test_the_working_copy_of_a_namespace_package_comes_before_an_installed_one(project):
    project.write("pyproject.toml", "")
    sys.path.append(str(project.write("installed/acme/kit.py", NODE, RIGHT).parents[1]))
    project.write("src/acme/kit.py", NODE, WRONG)
    assert reported(project, "src") == [("wrong-result", "backwards")]


def test_a_file_never_gets_the_sibling_of_another_folder(project):
    for folder in "ab":
        project.write(f"{folder}/base.py", NODE)
        project.write(f"{folder}/rules.py", "from base import *", RIGHT)
    with pytest.raises(AuditError, match="'base' is taken"):
        check_rules("a", "b")


@pytest.mark.parametrize("targets", [["a", "b"], ["b", "a"], ["."], ["a/first.py", "b/second.py"]])
@pytest.mark.parametrize("own", ["[tool.mprules]", "[project]"])
def test_each_target_takes_its_own_projects_settings(project, targets, own):
    project.write("a/pyproject.toml", "[tool.mprules]\nstatic = true")
    project.write("b/pyproject.toml", own)
    project.write("a/first.py", NODE, WRONG.replace("backwards", "skipped"))
    project.write("b/second.py", NODE, WRONG)
    result = project.run("check", *targets, "--output-format=json")
    assert [issue["rule"] for issue in json.loads(result.stdout)["issues"]] == ["backwards"]
    assert result.exit_code == 1 and f"{project.root / 'a'} turn verification off" in result.stderr


def test_a_file_is_not_imported_again_because_a_namesake_was_checked(project):
    check_rules(project.write("a/shared_base.py", NODE, RIGHT), static=True)
    del sys.modules["shared_base"]
    base = project.write("b/shared_base.py", NODE)
    check_rules(project.write("b/more.py", "from shared_base import *", RIGHT), static=True)
    module = sys.modules["shared_base"]
    check_rules(base, static=True)
    assert sys.modules["shared_base"] is module


def test_an_exclusion_does_not_match_a_folder_above_the_project(project):
    project.write("old/mine/pyproject.toml", "[tool.mprules]\nexclude = ['old']")
    project.write("old/mine/kit/__init__.py", NODE)
    project.write("old/mine/kit/rules.py", "from kit import *", WRONG)
    assert reported(project, "old/mine/kit") == [("wrong-result", "backwards")]


def test_a_module_that_is_only_named_like_a_test(project):
    project.write("kit/__init__.py", NODE)
    project.write("kit/t_test.py", "from kit import *", WRONG)
    project.write("kit/test_kit.py", "from kit import *", RIGHT, "def test_it(): ...\nraise RuntimeError")
    assert reported(project, "kit") == [("wrong-result", "backwards")]


@pytest.mark.parametrize("name", ["kit/__main__.py", "kit/rules.v2.py", "docs/example.py"])
@pytest.mark.parametrize("rule", [WRONG, "def main():" + WRONG.replace("\n", "\n    ")], ids=["top", "indented"])
def test_a_file_that_the_search_passes_over_is_named(project, name, rule):
    project.write("kit/__init__.py", NODE)
    project.write(name, "from kit import *\n", rule)
    assert reported(project, ".") == [("unchecked-declaration", "backwards")]
    project.write("pyproject.toml", f"[tool.mprules]\nexclude = ['{name}']")
    assert reported(project, ".") == []


def test_a_declaration_that_the_import_does_not_run_is_named(project):
    inner = WRONG.replace("\n", "\n    ").rstrip(" ")
    assert found(project.issues(NODE, f"def register():{inner}")) == [("unchecked-declaration", "backwards")]
    assert project.issues(NODE, f"def register():{inner}register()\n", f"'''{RIGHT}'''\ndef test_it():{inner}") == []


def test_a_hard_exit_on_import(project):
    with pytest.raises(AuditError, match=r"calls os._exit\(0\).*\n.*nodes.py:10"):
        project.issues(NODE, "\nimport os\nos._exit(0)")


@posix
@pytest.mark.parametrize("hang", ["while True: pass", "threading.Event().wait()"])
def test_a_hang_on_import(project, monkeypatch, hang):
    monkeypatch.setattr(clock, "_SHORTEST_LONG_STEP", 0.3)
    with pytest.raises(AuditError, match=r"does not finish within 0.3 s.*\n.*nodes.py:5"):
        project.issues(IMPORTS, f"import threading\n{hang}", time_limit=0.01)


@posix
@pytest.mark.parametrize(("fault", "words"), [("while True: pass", "does not return"), ("os._exit(0)", "ends the")])
def test_a_trial_run_that_does_not_return(project, monkeypatch, fault, words):
    import stdrules  # noqa: F401 (not within the short limit)

    monkeypatch.setattr(clock, "_SHORTEST_LONG_STEP", 1.0)
    model = "model = Model()\nmodel.add('y', increment, x=model.add('x', NormalMeanVariance, 0.0, 1.0))"
    rule = RIGHT.replace("    return", f"    {fault}\n    return")
    (issue,) = project.issues(NODE, "import os", rule, model, time_limit=0.01)
    assert issue.check == "invalid-model" and words in issue.message


@posix
@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("ctypes.CDLL(None).exit(0)", 2),
        ("atexit.register(os._exit, 0)", 1),
        ("threading.Thread(target=threading.Event().wait).start()", 1),
    ],
)
def test_the_exit_status_is_the_commands_own(project, line, status):
    project.write("nodes.py", NODE, WRONG.replace('"x"', '"y"'), "import atexit, ctypes, os, threading\n", line)
    done = project.spawn(*CHECK, "nodes.py", "--static")
    assert done.returncode == status
    assert "MP103" in done.stdout if status == 1 else "ended before it finished" in done.stderr
