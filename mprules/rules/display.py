"""The one bridge from data to its presentation."""

from typing import Any


class Displayable:
    """Prints as a card: in a terminal, through rich, and in a notebook."""

    __slots__ = ()

    def __repr__(self) -> str:
        from mprules.render import cards

        return cards.as_text(self)

    def __rich__(self) -> Any:
        from mprules.render import cards

        return cards.as_rich(self)

    def _repr_html_(self) -> str:
        from mprules.render import cards

        return cards.as_html(self)
