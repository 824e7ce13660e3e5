"""Verifying drafts, and printing those that pass."""

import linecache
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from mprules import distributions
from mprules._text import plural
from mprules.audit.coverage.missing import missing_rules
from mprules.audit.errors import AuditError
from mprules.audit.verification import Verdict, verify_rules
from mprules.derive.drafts import Attempt, attempt, unwritten
from mprules.derive.subject import NODE
from mprules.rules.errors import Malformed
from mprules.rules.explain.stubs import Stub, Writer
from mprules.rules.resolve.delivery import in_order, mean_field, parse_factorisation, unfactorised
from mprules.rules.resolve.registry import nodespec, registry
from mprules.rules.spec.node import Factorisation, NodeSpec
from mprules.rules.spec.rule import Kind, role_of

_TRIAL = "<derived>"
_COMMENT_WIDTH = 88
_IMPORTS = f"""import math
import numpy as np
from scipy.special import expit
from mprules import Scaled, coefficient_of, domains, noise_of, offset_of, table_of, weights_of
from mprules.distributions import {", ".join(name for name in distributions.__all__ if name != "domains")}
from mprules.distributions.elementwise import everywhere, exp, log, log_gamma, weighted"""
"""All that a draft may use. The formatter drops the rest."""


@dataclass(frozen=True, repr=False)
class Derivation:
    """Derived rules. It prints as its `source`, a piece of a module with its imports."""

    source: str
    rules: tuple[str, ...]
    """The names of the rules in the source, each of which is verified."""
    gaps: tuple[str, ...]
    """A sentence for each rule that could not be derived. Its stub is in the source, as a comment."""

    def __repr__(self) -> str:
        return self.source


def derive_rules(
    node: object, factorisation: object = None, *, known: Iterable[str] = (), existing: bool = False
) -> Derivation:
    """The source of the rules that a node lacks, derived from its definition and verified against it.

    Args:
        factorisation: "bp", "mean-field" or a list of clusters. By default, belief propagation for a finite or linear
            node, and otherwise mean field.
        known: The interfaces that are always constants or observations.
        existing: Also derive the rules that the node already has.

    Raises:
        AuditError: The node has no working definition, or an argument does not fit it.
    """
    spec = nodespec(node)
    try:
        names = frozenset(map(spec.interface, [known] if isinstance(known, str) else known))
        clusters = spec.factorisation if factorisation is None else unfactorised(spec)
        if factorisation not in (None, "bp"):
            clusters = parse_factorisation(spec, factorisation)
    except Malformed as fault:
        raise AuditError(str(fault)) from None
    if spec.factorisation not in (None, clusters):
        raise AuditError(f"{spec.name} declares the one factorisation that it runs under. Leave the argument out.")
    return derive(spec, clusters, names, existing)


def derive(spec: NodeSpec, factorisation: Factorisation | None, known: frozenset[str], existing: bool) -> Derivation:
    found = attempt(spec, factorisation, known)
    drafts = found.drafts if existing else unwritten(found.drafts)
    clusters = factorisation or _clusters(spec, found)
    # The drafts are declared for a stand-in, so that they neither meet the node's own rules nor outlast the trial.
    namespace: dict[str, object] = {"__name__": _TRIAL, "stand_in": type(spec.name, (), {})}
    twin = replace(spec, node=namespace["stand_in"], origin=replace(spec.origin, namespace=namespace, module_spec=None))
    try:
        registry.add_node(twin)
        trial = _source(drafts.rules, drafts.helpers, "stand_in")
        linecache.cache[_TRIAL] = (len(trial), None, trial.splitlines(keepends=True), _TRIAL)
        exec(compile(trial, _TRIAL, "exec"), namespace)
        verdicts = verify_rules(registry.rules(twin.node))
    finally:
        registry.forget(_TRIAL)
    judged = list(zip(drafts.rules, verdicts, strict=True))
    kept = [draft for draft, verdict in judged if verdict.status == "verified"]
    gaps = [
        (replace(draft, options=(), body=Stub.body), _objection(v)) for draft, v in judged if v.status != "verified"
    ]
    gaps += _gaps(spec, found, clusters, known)
    sentences = [f"No {role_of(stub.kind, stub.target)} is derived: {why}." for stub, why in gaps]
    header = f"{plural(len(kept), 'rule')} for {spec.name}, derived from its definition and verified against it."
    if spec.origin.module != "__main__":
        header += " To paste into the node's own file, leave out the line that imports the node."
    if not kept:
        header = (
            f"No rule is derived for {spec.name}." if gaps else f"{spec.name} already has the rules that derive writes."
        )
    source = _comment(header) + "\n" + _formatted(_source(kept, drafts.helpers)) if kept else _comment(header) + "\n"
    for (stub, _), sentence in zip(gaps, sentences, strict=True):
        source += f"\n\n{_comment(sentence)}\n{textwrap.indent(Writer().function(stub), '# ')}\n"
    return Derivation(source, tuple(re.findall(r"(?ms)^@define_.*?^def (\w+)", source)), tuple(sentences))


def _clusters(spec: NodeSpec, found: Attempt) -> Factorisation:
    """The factorisation that the drafts are for."""
    if found.is_mean_field or spec.is_deterministic:
        return mean_field(spec) if found.is_mean_field else unfactorised(spec)
    apart = found.drafts.parameters
    return in_order(spec, [spec.cluster(set(spec.interfaces) - set(apart)), *map(spec.whole, apart)])


def _objection(verdict: Verdict) -> str:
    detail = verdict.findings[0].message if verdict.findings else verdict.reason
    return f"the formula that was found could not be verified ({detail.rstrip('.')})"


def _gaps(spec: NodeSpec, found: Attempt, clusters: Factorisation, known: frozenset[str]) -> list[tuple[Stub, str]]:
    """A stub and a reason for each rule that the factorisation needs and no draft gives."""
    obstacles, drafts = found.drafts.obstacles, found.drafts.rules
    given = set() if found.is_mean_field else obstacles.keys()
    stubs = missing_rules(spec, clusters, spec.algorithm_type, known.union(given))
    stubs += [
        stub
        for stub in missing_rules(spec, clusters, spec.algorithm_type, known)
        if stub.kind is Kind.MESSAGE and stub.target and stub.target.name in given
    ]

    def is_drafted(stub: Stub) -> bool:
        uncertain = {read for read, types in stub.inputs.items() if set(types) != {distributions.PointMass}}
        same = [draft for draft in drafts if (draft.kind, draft.target) == (stub.kind, stub.target)]
        return any(uncertain <= draft.inputs.keys() for draft in same)

    if given and not spec.is_deterministic and spec.factorisation is None:
        others = attempt(spec, mean_field(spec), known).drafts.rules
        targets = {rule.target.name for rule in others if rule.target}
        obstacles = obstacles | {n: f"{obstacles[n]}; the factorisation mean-field has one" for n in given & targets}
    if found.is_mean_field:
        usual = "it has a closed form under mean field alone, whose rules serve here while their inputs are known"
    else:
        usual = "this factorisation is not derived; try mean-field or bp, or name what is always known"
    return [
        (
            stub,
            found.failure
            or obstacles.get(stub.target.name if stub.target and stub.kind is Kind.MESSAGE else "", usual),
        )
        for stub in stubs
        if not is_drafted(stub)
    ]


def _source(rules: Sequence[Stub], helpers: Sequence[str], node: str | None = None) -> str:
    writer = Writer(node)
    functions = [writer.function(rule) for rule in rules]
    used: list[str] = []
    for helper in reversed(dict.fromkeys(helpers)):
        if re.findall(r"(\w+)(?:\(| = )", helper)[0] in "".join([*used, *functions]):
            used.insert(0, helper)
    source = "\n\n\n".join([f"{_IMPORTS}\n{writer.import_lines()}", *used, *functions]) + "\n"
    return source.replace(NODE, re.findall(r"@define_\w+\(\s*(\w+)", source)[0]) if rules else source


def _comment(text: str) -> str:
    return textwrap.indent(textwrap.fill(" ".join(text.split()), _COMMENT_WIDTH - 2), "# ")


def _formatted(source: str) -> str:
    """With its imports sorted and pruned, in the style that the current project sets for ruff."""
    for command in (["check", "--select=I,F401,F811", "--fix-only", "--unsafe-fixes"], ["format"]):
        arguments = [sys.executable, "-m", "ruff", *command, "--quiet", "--no-cache", "-"]
        done = subprocess.run(arguments, input=source, capture_output=True, encoding="utf-8", check=False)
        if done.returncode:
            raise AuditError(f"ruff could not format the rules: {done.stderr.strip()}")
        source = done.stdout
    return source
