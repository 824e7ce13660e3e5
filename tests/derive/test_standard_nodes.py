"""The standard nodes get their rules back from their definitions, and those agree with the reference cases."""

from dataclasses import replace

import numpy as np
import pytest
from support import reference

from mprules import call_average_energy, call_marginal_update_rule, call_message_update_rule, derive_rules, nodespec
from mprules.distributions import isclose
from mprules.rules.resolve.registry import registry

CASES = reference.rule_cases()
NORMALS = ["NormalMeanVariance", "NormalMeanPrecision"]
CONJUGATE = [
    *NORMALS,
    "GammaShapeRate",
    "GammaShapeScale",
    "InverseGamma",
    "Beta",
    "Bernoulli",
    "Poisson",
    "HalfNormal",
]
LOGIC = ["AND", "OR", "NOT", "IMPLY"]


@pytest.fixture
def namespace():
    yield {"__name__": "ruleless"}
    registry.forget("ruleless")


@pytest.mark.slow
@pytest.mark.parametrize("name", CONJUGATE + LOGIC)
def test_rules_come_back(name, namespace):
    spec, node = nodespec(reference.node(name)), type("Ruleless", (), {})
    namespace["Ruleless"] = node
    registry.add_node(replace(spec, node=node, origin=replace(spec.origin, namespace=namespace, module_spec=None)))
    derivation = derive_rules(node, None if name in LOGIC else "mean-field")
    assert derivation.gaps == ()
    exec(compile(derivation.source, "ruleless.py", "exec"), namespace)

    cases = [case for case in CASES if case["node"] == name]
    if name not in LOGIC:
        cases = [case for case in cases if not case["m"] and "," not in "".join(case["q"])]
    assert cases or name == "HalfNormal"  # The reference has none for it.
    for case in cases:
        m, q = ({reference.key(key): reference.distribution(d) for key, d in case[side].items()} for side in "mq")
        expect, atol = case["expect"], case.get("atol", 1e-8)
        if case["kind"] == "energy":
            assert call_average_energy(node, q=q).value == pytest.approx(expect, rel=1e-8, abs=atol), case["id"]
            continue
        call = call_marginal_update_rule if case["kind"] == "marginal" else call_message_update_rule
        result = call(node, reference.key(case["target"]), m=m, q=q)
        if expect.get("family") == "LogPdf":
            points, values = expect["params"]
            assert np.ptp(result.value.logpdf(np.array(points)) - values) < atol, case["id"]
        else:
            assert isclose(result.value, reference.distribution(expect), rtol=1e-8, atol=atol), case["id"]
        if case.get("logscale") is not None and (name in LOGIC or result.logscale is not None):
            assert result.logscale == pytest.approx(case["logscale"], abs=atol), case["id"]
