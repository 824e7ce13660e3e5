"""Shortening what an error or a label lists."""

from collections.abc import Sequence

MOST_SHOWN = 12


def abridged(items: Sequence[str], most: int = MOST_SHOWN) -> list[str]:
    """The first items, and "..." if there are more."""
    return list(items) if len(items) <= most else [*items[:most], "..."]
