"""Phrases that error messages share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

MOST_SHOWN = 12
_MOST_GUESSES = 4


def name_of(thing: object) -> str:
    return str(getattr(thing, "__name__", None) or repr(thing))


def member_label(name: str, index: int | None) -> str:
    return name if index is None else f"{name}[{index}]"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def listing(names: Iterable[object], limit: int = MOST_SHOWN) -> str:
    """Quoted names with commas between, cut short after `limit`."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """The name probably meant, or else the names there are."""
    known = list(known)
    if close := get_close_matches(name, known, n=1):
        return f"Did you mean {close[0]!r}?"
    if longer := [each for each in known if name and each.casefold().startswith(name.casefold())]:
        return f"Did you mean {' or '.join(map(repr, longer[:_MOST_GUESSES]))}?"
    return f"Choose from {listing(known)}." if known else ""


def abridged(items: Sequence[str], most: int = MOST_SHOWN) -> list[str]:
    """The first items, and "..." if there are more."""
    return list(items) if len(items) <= most else [*items[:most], "..."]
