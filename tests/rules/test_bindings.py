"""Direct calls and the engine share one way to call a rule, so they must agree."""

import pytest
from support.nodes import TWO, X, bare, declare, make_sum

import stdrules  # noqa: F401
from mprules import (
    Group,
    Model,
    RuleNotFoundError,
    call_average_energy,
    define_average_energy,
    define_message_update_rule,
    infer,
    nodespec,
)
from mprules.distributions import (
    Distribution,
    FactorizedCluster,
    MvNormalMeanCovariance,
    NormalMeanVariance,
    PointMass,
)
from mprules.rules.call.binding import NO_CONTEXT
from mprules.rules.call.dispatcher import Dispatcher
from mprules.rules.spec.algorithms import DefaultAlgorithm
from mprules.rules.spec.rule import Kind
from mprules.rules.spec.selectors import Read

PAIR = MvNormalMeanCovariance([0.0, 0.0], [[1.0, 0.5], [0.5, 1.0]])


def directly(node, q):
    return call_average_energy(node, q=q).value


def as_the_engine_does(node, q):
    spec = nodespec(node)
    reads = [Read("q", spec.selector(key)) for key in q]
    values = list(q.values())
    dispatcher = Dispatcher(spec, Kind.ENERGY, None, reads, DefaultAlgorithm)
    return dispatcher.bind(values, None).call(values, None, NO_CONTEXT).value


either_caller = pytest.mark.parametrize("energy", [directly, as_the_engine_does])


@either_caller
def test_a_cluster_of_group_members_stands_for_the_group(energy):
    node = bare("out", "in...")

    @define_average_energy(node, q=["out", "in..."])
    def means(out: Distribution, members: Group[Distribution]):
        return [out.mean, *(member.mean for member in members)]

    cluster = FactorizedCluster({("in[1]",): PointMass(3.0), ("out",): PointMass(1.0), ("in[0]",): TWO})
    assert energy(node, {("out", "in"): cluster}) == [1, 2, 3]


@either_caller
def test_a_cluster_goes_whole_only_where_no_rule_takes_its_blocks(energy):
    node, q = bare("out", "x"), {("out", "x"): FactorizedCluster({("out",): TWO, ("x",): X})}

    @define_average_energy(node, q=[("out", "x")])
    def whole(joint: Distribution):
        return "whole"

    assert energy(node, q) == "whole"
    declare(node, None, q={"out": PointMass, "x": Distribution}, name="blocks")
    assert energy(node, q) == "blocks"


@either_caller
def test_a_block_of_some_members_never_passes_for_the_joint_of_all(energy):
    node = bare("out", "in...")

    @define_average_energy(node, q=["out", ("in",)])
    def joint(out: PointMass, members: MvNormalMeanCovariance):
        return 0.0

    halves = FactorizedCluster({("in[0]", "in[1]"): PAIR, ("in[2]", "in[3]"): PAIR})
    with pytest.raises(RuleNotFoundError, match="FactorizedCluster"):
        energy(node, {"out": TWO, ("in",): halves})


def test_a_split_joint_follows_its_uncertain_member_from_call_to_call():
    spec = nodespec(make_sum())
    reads = [Read("m", spec.whole(name)) for name in spec.interfaces]
    dispatcher = Dispatcher(spec, Kind.MARGINAL, spec.cluster(["in"]), reads, DefaultAlgorithm)
    for index, members in enumerate([[X, TWO], [TWO, X]]):
        values = [NormalMeanVariance(5, 2), Group(members)]
        blocks = dispatcher.bind(values, None).call(values, None, NO_CONTEXT).value.blocks
        assert blocks[f"in[{1 - index}]",] is TWO
        assert blocks[f"in[{index}]",].mean == pytest.approx(2)  # N(1, 2) times N(5 - 2, 2)


def test_callbacks_see_the_rule_that_a_split_joint_runs():
    node, runs, before, after = make_sum(), [], [], []

    @define_message_update_rule(node, "in[k]", m=["out", "in[!k]"], logscale=0)
    def shifted(out: NormalMeanVariance, others: Group[PointMass]) -> NormalMeanVariance:
        runs.append(NormalMeanVariance(out.mean - others.sum("mean"), out.variance))
        return runs[-1]

    g = Model()
    x = g.add("x", NormalMeanVariance, 0.0, 1.0)
    pinned = g.add("pinned", NormalMeanVariance, 0.0, 1.0)  # Unknown to the model, but its message is a point mass.
    g.add("three", pinned + 1.0, observed=3.0)
    g.add("y", NormalMeanVariance, g.add("z", node, [pinned, x]), 1.0, observed=5.0)
    result = infer(g, free_energy=True, callbacks={"before_rule": before.append, "after_rule": after.append})
    evidence = NormalMeanVariance(0.0, 1.0).logpdf(2.0) + NormalMeanVariance(2.0, 2.0).logpdf(5.0)
    assert result.free_energy[-1] == pytest.approx(-evidence)
    assert len(runs) == 2  # For the posterior of x, and for the joint in the free energy.
    assert [(call.target, call.result) for call in after if call.rule.function is shifted] == [
        ("in[1]", message) for message in runs
    ]
    assert before == after
