import io
from xml.etree import ElementTree

import pytest
from rich.console import Console
from support.nodes import TAU, TWO, X, bare, declare, failure, make_noisy, make_sum

from mprules import RuleNotFoundError, call_marginal_update_rule, call_message_update_rule, nodespec, rule_coverage
from mprules.distributions import Distribution
from mprules.rules.display import Displayable

MARKUP = "[bold]x[/nothing] <script>alert(1)</script> \x1b[31m"


def printed(shown, encoding="utf-8"):
    stream = io.TextIOWrapper(io.BytesIO(), encoding)
    Console(file=stream, width=200, color_system=None).print(shown)
    stream.seek(0)
    return stream.read()


def edges(shown):
    """Each edge's label, and whether it is dashed and whether it is an arrow."""
    html = shown._repr_html_()
    svg = ElementTree.fromstring(html[html.index("<svg") : html.index("</svg>") + 6])
    return {
        edge.find("text").text: ("stroke-dasharray" in edge.find("line").attrib, edge.find("path") is not None)
        for edge in svg.iter("g")
    }


def test_a_result_shows_its_inputs_value_log_scale_and_rule():
    result = call_message_update_rule(make_noisy(), "out", m={"mean": X}, q={"precision": TAU})
    for part in (repr(X), repr(TAU), repr(result.value), result.logscale_reason, f"nodes.py:{result.rule.line}"):
        assert part in repr(result)
        assert part in printed(result)
    assert edges(result) == {"m[mean]": (False, False), "q[precision]": (True, False), "out": (False, True)}
    assert "widened" in result._repr_html_()


def test_a_group_is_drawn_member_by_member_up_to_a_limit():
    node = make_sum()
    small = call_message_update_rule(node, "in[1]", m={"out": X, "in": [X, None, TWO]})
    assert list(edges(small)) == ["m[out]", "m[in[0]]", "m[in[2]]", "in[1]"]
    assert "992 more" in repr(call_message_update_rule(node, "out", m={"in": [X] * 1000}))


def test_a_joint_that_needed_no_rule_says_so():
    result = call_marginal_update_rule(make_sum(), ("in",), m={"out": X, "in": [TWO, TWO]})
    assert "none is needed" in repr(result)
    assert edges(result)["(in,)"] == (True, True)


def test_a_node_shows_its_interfaces():
    text = repr(nodespec(make_sum()))
    assert all(part in text for part in ("deterministic", "in...", "at least 2 members", "out = in[0] + in[1]"))


@pytest.mark.parametrize("which", range(5))
def test_users_text_stays_text(which):
    node = bare("out", "x")
    node.__doc__ = node.__name__ = MARKUP
    declare(node, "out", m={"x": Distribution}, approximates=MARKUP)
    declare(node, "x", m={"out": Distribution}, unsupported=MARKUP)
    result = call_message_update_rule(node, "out", m={"x": X})
    shown = [nodespec(node), result, result.rule, failure(node, "x", m={"out": X}), rule_coverage(node, static=True)][
        which
    ]
    for text in (str(shown), printed(shown)):
        assert "[bold]x[/nothing] <script>" in text
        assert "\x1b" not in text
    assert "<script" not in shown._repr_html_()
    assert "&lt;script&gt;" in shown._repr_html_()


def test_a_terminal_without_unicode_gets_ascii():
    node = make_sum()
    assert "x m[out]" in printed(failure(node, "in[0]", m={"out": TAU, "in": [None, X]}), "ascii")
    assert "* towards_out" in printed(rule_coverage(node, static=True), "ascii")


def test_an_error_from_a_model_keeps_its_context_and_advice():
    text = str(RuleNotFoundError(failure(make_sum(), "out").request, "At the factor of y.", "Observe x."))
    assert text.index("At the factor of y.") < text.index("Observe x.") < text.index("@define_message_update_rule")


def test_a_class_without_a_card_still_displays():
    class Plain(Displayable): ...

    assert "Plain object" in repr(Plain())
    assert "Plain" in Plain()._repr_html_()
