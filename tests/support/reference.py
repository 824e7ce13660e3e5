"""The right answers kept beside the repository, in ../shared/reference."""

import json
import operator
from pathlib import Path

import pytest

from mprules import distributions

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "reference"
needs_reference = pytest.mark.skipif(not FOLDER.is_dir(), reason=f"the reference values are not in {FOLDER}")


def _read(name):
    if not (FOLDER / name).is_file():
        pytest.skip(f"the reference file {name} is not in {FOLDER}", allow_module_level=True)
    return (FOLDER / name).read_text(encoding="utf-8")


def rule_cases():
    """Every case of rule_cases.jsonl; skips the test, or the module being collected, where the file is absent."""
    return [json.loads(line) for line in _read("rule_cases.jsonl").splitlines()]


def models():
    """The contents of models.json; skips like `rule_cases`."""
    return json.loads(_read("models.json"))


def node(name):
    import stdrules

    return getattr(operator if name in ("add", "sub", "mul") else stdrules, name)


def key(written):
    """An interface's name, or the tuple of a joint's members."""
    return tuple(written.split(",")) if "," in written else written


def distribution(written):
    """A distribution, a cluster of blocks, or a group's list of members."""
    if written is None:
        return None
    if isinstance(written, list):
        return [distribution(member) for member in written]
    if "blocks" in written:
        blocks = written["blocks"].items()
        return distributions.FactorizedCluster({tuple(names.split(",")): distribution(d) for names, d in blocks})
    return getattr(distributions, written["family"])(*written["params"])
