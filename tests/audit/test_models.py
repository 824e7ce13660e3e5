from support.projects import NODE, RIGHT, found

from mprules import check_rules

MODEL = """
import stdrules
model = Model()
x = model.add("x", NormalMeanVariance, mean=0.0, variance=1.0)
y = model.add("y", increment, x=x)
"""


def test_a_module_that_holds_only_a_model_is_a_target(project):
    source = """
    from mprules import Model
    from stdrules import GammaShapeRate, NormalMeanPrecision
    model = Model(factorisation="mean-field", init={"tau": GammaShapeRate(1, 1)})
    mu = model.add("mu", NormalMeanPrecision, mean=0.0, precision=1.0)
    tau = model.add("tau", GammaShapeRate, shape=1.0, rate=1.0)
    model.add("y", NormalMeanPrecision, mean=mu, precision=tau, observed=1.0)
    """
    assert check_rules(project.write("fits.py", source)) == []
    (issue,) = check_rules(project.write("lacks.py", source.replace('factorisation="mean-field", ', "")))
    assert (issue.check, issue.rule, issue.line) == ("missing-rule", "y", 7)
    assert "factorisation=" in issue.hint


def test_a_rule_that_raises_in_the_trial_run_is_an_issue(project):
    (issue,) = project.issues(NODE, RIGHT.replace("x.variance", "x.spread"), MODEL)
    assert issue.check == "invalid-model" and "spread" in issue.message


def test_a_rule_that_hangs_does_not_hang_the_check_of_its_model(project):
    hanging = RIGHT.replace("    return", "    while True: pass\n    return")
    assert found(project.issues(NODE, hanging, MODEL, static=False, time_limit=0.3)) == [("timeout", "forwards")]
