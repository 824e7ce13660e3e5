"""Selectors: the strings and tuples that name a rule's target and inputs."""

import re
from collections.abc import Sequence
from enum import Enum
from typing import Literal, NamedTuple

from mprules.rules.errors import Malformed

Channel = Literal["m", "q"]
SelectorLike = str | tuple[str, ...]
Key = str | tuple[str, ...]
"""How a call names an input: an interface or group by its bare name, a joint by its members."""


class Form(Enum):
    """What a selector picks; the value is the suffix that it is written with."""

    ONE = ""
    ALL = "..."
    OWN = "[k]"
    OTHERS = "[!k]"
    JOINT = ","

    __hash__ = object.__hash__  # Enum's own hash runs Python code on every cached lookup.


class Selector(NamedTuple):
    names: tuple[str, ...]
    form: Form = Form.ONE

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def key(self) -> Key:
        return self.names if self.form is Form.JOINT else self.name

    @property
    def written(self) -> SelectorLike:
        """The selector as a declaration spells it."""
        return self.names if self.form is Form.JOINT else self.name + self.form.value

    def __str__(self) -> str:
        if self.form is Form.JOINT:
            return f"({', '.join(self.names)}{',' * (len(self.names) == 1)})"
        return f"{self.name}{self.form.value}"


class Read(NamedTuple):
    """One input of a rule: messages (`m`) or marginals (`q`) on what the selector picks."""

    channel: Channel
    selector: Selector

    def parts(self, target: Selector | None) -> tuple["Read", ...]:
        """Towards a group's member, `in...` has the two parts `in[k]` and `in[!k]`. Any other read is one part."""
        if self.selector.form is Form.ALL and target is not None and target.form is Form.OWN:
            return tuple(Read(self.channel, Selector(self.selector.names, form)) for form in (Form.OWN, Form.OTHERS))
        return (self,)

    def swapped(self) -> "Read":
        return Read("q" if self.channel == "m" else "m", self.selector)

    def __str__(self) -> str:
        return f"{self.channel}[{self.selector}]"


_SELECTOR = re.compile(r"\s*(\w+)\s*(\.\.\.|\[k\]|\[!k\]|)\s*")
_MEMBER = re.compile(r"\s*(\w+)\[(-?\d+)\]\s*")


def parse_selector(written: object) -> Selector:
    """Read a selector's syntax; `NodeSpec.selector` also checks it against a node."""
    if isinstance(written, str):
        if match := _SELECTOR.fullmatch(written):
            return Selector((match[1],), Form(match[2]))
        raise Malformed(
            "selector-form",
            f"{written!r} is not a selector.",
            "Write 'name', 'name...', 'name[k]', 'name[!k]', or a tuple of names for a joint.",
        )
    if isinstance(written, Sequence) and written and all(isinstance(name, str) for name in written):
        return Selector(tuple(written), Form.JOINT)
    raise Malformed("bad-cluster", f"{written!r} is not a selector.", "A joint is a tuple of interface names.")


def split_member(written: str) -> tuple[str, int | None]:
    """`'in[2]'` gives `('in', 2)`; anything else comes back whole, with no index."""
    match = _MEMBER.fullmatch(written)
    return (match[1], int(match[2])) if match else (written, None)
