"""Rule packages that are installed, found through their entry points."""

import re
import sys
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from mprules._text import name_of
from mprules.rules.resolve.registry import registry

ENTRY_POINT_GROUP = "mprules.rules"


def installed_packages() -> list[str]:
    return sorted({entry.module for entry in entry_points(group=ENTRY_POINT_GROUP)})


def unimported_packages(node: object) -> list[str]:
    """The installed rule packages that are not imported and whose source names the node. None of them is run."""
    spec = registry.find_node(node)
    homes = {str(getattr(node, "__module__", "")), *([spec.origin.module] if spec else [])}
    names = [node] if isinstance(node, str) else [name_of(node)]
    packages = [home.partition(".")[0].lstrip("_") for home in homes]
    patterns = [_any_word(names), _any_word(names if isinstance(node, str) else packages)]
    return [module for module in installed_packages() if module not in sys.modules and _mentions(module, patterns)]


def _any_word(words: list[str]) -> re.Pattern[bytes]:
    return re.compile(rf"(?<!\w)({'|'.join(map(re.escape, words))})(?!\w)".encode())


def _mentions(module: str, patterns: list[re.Pattern[bytes]]) -> bool:
    try:
        found = find_spec(module.partition(".")[0])
        if found is None:
            return False
        files = [file for folder in found.submodule_search_locations or () for file in Path(folder).rglob("*.py")]
        source = b"\n".join(file.read_bytes() for file in files or [Path(str(found.origin))])
    except (OSError, ValueError):
        return True  # A package that cannot be read may still hold the rule.
    return all(pattern.search(source) for pattern in patterns)
