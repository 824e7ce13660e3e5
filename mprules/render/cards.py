"""Any displayable object as text, as a rich renderable or as HTML.

Register a class with `card_of` to get all three.
"""

from dataclasses import replace
from functools import singledispatch

from rich.console import RenderableType
from rich.text import Text

from mprules.render import near_miss_cards, rule_cards
from mprules.render.document import Card, Source
from mprules.render.terminal import TerminalCard, plain_text
from mprules.rules.call.rule_result import RuleResult
from mprules.rules.explain.near_miss import NearMissReport
from mprules.rules.explain.not_found import RuleNotFoundError
from mprules.rules.spec.node import NodeSpec
from mprules.rules.spec.rule import Rule


@singledispatch
def card_of(shown: object) -> Card | None:
    return None


card_of.register(NodeSpec, rule_cards.node_card)
card_of.register(Rule, rule_cards.rule_card)
card_of.register(RuleResult, rule_cards.result_card)
card_of.register(NearMissReport, near_miss_cards.report_card)
card_of.register(RuleNotFoundError, near_miss_cards.error_card)


def as_text(shown: object) -> str:
    card = card_of(shown)
    return object.__repr__(shown) if card is None else plain_text(TerminalCard(card))


def as_rich(shown: object) -> RenderableType:
    card = card_of(shown)
    return Text(as_text(shown)) if card is None else TerminalCard(card)


def as_html(shown: object) -> str:
    from mprules.render.web import render

    card = card_of(shown) or Card(type(shown).__name__, blocks=[Source(as_text(shown))])
    rule = shown.rule if isinstance(shown, RuleResult) else shown
    if isinstance(rule, Rule) and (source := rule_cards.source_code(rule.function)):
        card = replace(card, blocks=[*card.blocks, Source(source)])
    return render("notebook.html", card=card)
