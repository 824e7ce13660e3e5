"""The one bridge from data to its presentation."""

from importlib import import_module
from typing import Any, ClassVar


def _cards(shown: object) -> Any:
    from mprules.render import cards

    import_module(getattr(shown, "_renderer", cards.__name__))
    return cards


class Displayable:
    """Prints as a card: in a terminal, through rich, and in a notebook."""

    __slots__ = ()

    _renderer: ClassVar[str] = "mprules.render.cards"
    """The module that registers this class with `mprules.render.cards`; it is imported on first display."""

    def __repr__(self) -> str:
        return str(_cards(self).as_text(self))

    def __rich__(self) -> Any:
        return _cards(self).as_rich(self)

    def _repr_html_(self) -> str:
        return str(_cards(self).as_html(self))
