"""Reloaded modules and notebook cells that run again."""

import importlib
import math
import sys

import pytest
from support.nodes import TAU, X, bare, failure
from support.projects import IMPORTS, NODE, RIGHT, found

from mprules import AmbiguousRuleError, Model, call_message_update_rule, check_rules, infer, list_rules, nodespec
from stdrules import Bernoulli


def forwards(node, x=X):
    return call_message_update_rule(node, "out", m={"x": x}).value.mean


@pytest.fixture
def modules(project, monkeypatch):
    """A module that declares a node, and another that gives it a rule."""
    monkeypatch.syspath_prepend(project.root)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    project.write("base.py", NODE)
    project.write("addon.py", IMPORTS, "from base import increment\n", RIGHT)
    return importlib.import_module("base"), importlib.import_module("addon")


def test_reloading_replaces_and_drops_a_modules_rules(project, modules):
    base, addon = modules
    assert forwards(base.increment) == 2
    project.write("addon.py", IMPORTS, RIGHT.replace("+ 1", "+ 5").replace("forwards", "renamed"))
    importlib.reload(addon)
    assert (forwards(base.increment), len(list_rules(base.increment))) == (6, 1)
    project.write("addon.py", "")
    importlib.reload(addon)
    assert failure(base.increment, "out", m={"x": X}).report.diagnosis == "no rule for the target"


def test_importing_afresh_does_not_duplicate(modules):
    del sys.modules["addon"]
    importlib.import_module("addon")
    assert forwards(modules[0].increment) == 2


def test_a_node_from_before_a_reload_says_so(modules):
    base, _ = modules
    old = base.increment
    assert forwards(old) == 2
    importlib.reload(base)
    assert "use the new increment" in str(failure(old, "out", m={"x": X}))


@pytest.mark.parametrize("is_imported", [True, False])
def test_code_run_in_a_copy_of_the_globals_adds_to_them(modules, is_imported):
    namespace = vars(modules[0])
    if not is_imported:
        namespace = {"__name__": "script"}
        exec(NODE + RIGHT, namespace)
    exec(RIGHT.replace("x: UnivariateNormal", "x: Gamma"), dict(namespace))
    assert [forwards(namespace["increment"], x) for x in (X, TAU)] == [2, 2.5]


def test_code_run_in_bare_dictionaries_accumulates():
    node = bare("out", "x")
    for family in ("UnivariateNormal", "Gamma"):
        exec(IMPORTS + RIGHT.replace("UnivariateNormal", family), {"increment": node})
    assert len(list_rules(node)) == 2


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    """Runs a cell in IPython, and gives back the node."""
    shells = pytest.importorskip("IPython.core.interactiveshell")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = shells.InteractiveShell(user_ns={"__name__": tmp_path.name})

    def run(cell):
        shell.run_cell(cell, store_history=True).raise_error()
        return shell.user_ns["increment"]

    yield run
    shell.restore_sys_module_state()


def test_a_cell_that_runs_again_replaces_its_rules_by_name(notebook):
    node = notebook(NODE)
    notebook(RIGHT)
    assert forwards(node) == 2
    notebook(RIGHT.replace("+ 1", "+ 5").replace("UnivariateNormal", "Distribution"))
    assert (forwards(node), len(list_rules(node))) == (6, 1)
    notebook(RIGHT.replace("forwards", "another").replace("UnivariateNormal", "Distribution"))
    with pytest.raises(AmbiguousRuleError):
        forwards(node)


def test_a_mixture_runs_the_rule_of_a_cell_that_ran_again(notebook):
    node = notebook(f"""{IMPORTS}
@define_factor_node(type=Stochastic, interfaces=["out", "x"])
class increment: pass
""")
    energy = """
@define_average_energy(increment, q=["out", "x"])
def energy(out: PointMass, x: PointMass) -> float:
    return {} * (out.mean - x.mean) ** 2
"""
    for weight in (1, 3):
        notebook(energy.format(weight))
        g = Model()
        with g.plate(2) as k:
            x = k.each([0.0, 1.0])
        g.add("y", node, x[g.add("z", Bernoulli, 0.5)], observed=1.0)
        assert infer(g).posteriors["z"].p == pytest.approx(1 / (1 + math.exp(-weight)))


def test_one_cell_may_use_a_name_twice(notebook):
    cell = NODE + RIGHT + RIGHT.replace("UnivariateNormal", "Gamma")
    for text in (cell, cell, cell.replace(NODE, "")):
        assert [forwards(notebook(text), x) for x in (X, TAU)] == [2, 2.5]


def test_a_node_whose_cell_runs_again_replaces_the_old_one(notebook):
    dependencies = "define_dependencies(increment, 'x', m=['out', 'x'])"
    old = notebook(NODE + dependencies)
    assert notebook(dependencies) is old
    assert notebook(NODE + dependencies) is not old
    with pytest.raises(LookupError, match="not a declared node"):
        nodespec(old)


def test_a_node_whose_cell_runs_again_keeps_the_rules_of_other_cells(notebook):
    notebook(NODE + RIGHT.replace("forwards(x: UnivariateNormal", "deleted(x: Gamma"))
    notebook(RIGHT)
    node = notebook(NODE.replace("x + 1", "x + 2"))
    assert found(check_rules(node)) == [("wrong-result", "forwards")]
    assert check_rules(notebook(RIGHT.replace("+ 1", "+ 2"))) == []


def test_rules_that_no_longer_fit_their_node_are_named(notebook):
    notebook(NODE)
    notebook(RIGHT)
    node = notebook(NODE.replace("x", "y"))
    assert found(check_rules(node)) == [("unchecked-declaration", "forwards")]
    notebook(RIGHT.replace("x", "y"))
    assert (check_rules(node), len(list_rules(node))) == ([], 1)


def test_rules_that_a_reload_leaves_behind_are_named(modules):
    importlib.reload(modules[0])
    assert found(check_rules(modules[0].increment)) == [("unchecked-declaration", "forwards")]


@pytest.mark.parametrize("magic", ["%%time", "%%capture", "%%prun -q"])
def test_an_edited_cell_with_a_magic_replaces_its_rule(notebook, magic):
    notebook(NODE)
    notebook(magic + RIGHT)
    node = notebook(f"{magic}\nstep = 5\n" + RIGHT.replace("+ 1", "+ step"))
    assert (forwards(node), len(list_rules(node))) == (6, 1)


def test_a_script_that_a_notebook_runs_leaves_its_declarations_alone(project):
    pytest.importorskip("IPython")
    project.write("other.py", NODE.replace("increment", "other"))
    project.write("script.py", NODE)
    cells = ["%run script.py", RIGHT, "%run other.py", "%run script.py", "print(len(list_rules(increment)))"]
    session = f"from IPython import InteractiveShell\nfor cell in {cells!r}: InteractiveShell.instance().run_cell(cell)"
    assert project.spawn("-c", session, IPYTHONDIR=str(project.root)).stdout == "1\n"
