"""Which inputs a factorisation and an algorithm deliver to each rule of a node."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from mprules._text import listing
from mprules.distributions import PointMass
from mprules.rules.errors import Malformed
from mprules.rules.resolve.registry import registry
from mprules.rules.spec.node import Factorisation, NodeSpec
from mprules.rules.spec.rule import Kind
from mprules.rules.spec.selectors import Form, Read, Selector
from mprules.rules.spec.type_relations import all_accepted

MEAN_FIELD = "mean-field"


def unfactorised(spec: NodeSpec) -> Factorisation:
    """Belief propagation's clusters: everything together, or a deterministic node's output and inputs."""
    if spec.is_deterministic and spec.inputs:
        return spec.whole(spec.output), spec.cluster(spec.inputs)
    return (spec.cluster(spec.interfaces),)


def mean_field(spec: NodeSpec) -> Factorisation:
    return tuple(map(spec.whole, spec.interfaces))


@registry.remembered
def passes_moments(spec: NodeSpec, algorithm: type) -> bool:
    """Whether a deterministic node has a rule that gives its output's moments from the marginals of its inputs."""
    return spec.is_deterministic and any(
        issubclass(algorithm, rule.algorithm)
        and not rule.unsupported
        and all(read.channel == "q" for read in rule.accepts)
        and not all(all_accepted(types, (PointMass,)) for types in rule.accepts.values())
        for rule in registry.rules_for(spec.node, Kind.MESSAGE, spec.targets[0])
    )


def in_order(spec: NodeSpec, clusters: Sequence[Selector]) -> Factorisation:
    return tuple(sorted(clusters, key=lambda cluster: spec.interfaces.index(cluster.name)))


def parse_factorisation(spec: NodeSpec, written: object) -> Factorisation:
    """Read `"mean-field"` or a list of clusters, such as `[("out", "mean"), "precision"]`."""
    if spec.is_deterministic:
        hint = "Leave it out: the output is a function of the inputs, and the model's blocks say which are joint."
        raise Malformed("bad-cluster", f"{spec.name} is deterministic and takes no factorisation.", hint)
    if written == MEAN_FIELD:
        return mean_field(spec)
    if not isinstance(written, list | tuple) or not all(isinstance(each, str | list | tuple) for each in written):
        hint = f"Write {MEAN_FIELD!r} or a list of clusters of interfaces."
        raise Malformed("bad-cluster", f"{written!r} is not a factorisation.", hint)
    clusters = [
        spec.whole(spec.interface(cluster.removesuffix("...")))
        if isinstance(cluster, str)
        else spec.cluster(map(spec.interface, cluster))
        for cluster in written
        if cluster
    ]
    if sorted(name for cluster in clusters for name in cluster.names) != sorted(spec.interfaces):
        hint = f"Name each of {listing(spec.interfaces)} once."
        raise Malformed("bad-cluster", f"{written!r} does not partition the interfaces of {spec.name}.", hint)
    return in_order(spec, clusters)


def formula(factorisation: Factorisation) -> str:
    """A factorisation as `q(out, mean) q(precision)`; `q(in[k])` stands for a group's independent members."""
    return " ".join(
        f"q({cluster.name}[k])" if cluster.form is Form.ALL else f"q({', '.join(cluster.names)})"
        for cluster in factorisation
    )


def factorisation_name(spec: NodeSpec, factorisation: Factorisation) -> str:
    if factorisation == unfactorised(spec):
        return "belief propagation"
    return "mean field" if factorisation == mean_field(spec) else "structured"


def factorisations(spec: NodeSpec) -> Iterator[Factorisation]:
    """Every factorisation under which the node can run. Their number grows faster than 2^interfaces."""
    if spec.is_deterministic or spec.factorisation is not None:
        yield spec.factorisation or unfactorised(spec)
        return
    for partition in _partitions(spec.interfaces):
        # A group alone in its block is one joint, or independent members.
        choices = [
            dict.fromkeys([spec.cluster(block), spec.whole(block[0])] if len(block) == 1 else [spec.cluster(block)])
            for block in partition
        ]
        for clusters in product(*choices):
            yield in_order(spec, clusters)


def _partitions(names: tuple[str, ...]) -> Iterator[list[tuple[str, ...]]]:
    if not names:
        yield []
        return
    for rest in _partitions(names[:-1]):
        for index, block in enumerate(rest):
            yield [*rest[:index], (*block, names[-1]), *rest[index + 1 :]]
        yield [*rest, names[-1:]]


def deliveries(
    spec: NodeSpec, kind: Kind, target: Selector | None, factorisation: Factorisation, algorithm: type
) -> list[tuple[Read, ...]]:
    """The sets of inputs that a rule may read: the full one first, then those that leave out other members."""
    if target is None:
        return [tuple(Read("q", cluster) for cluster in factorisation)]
    declared = registry.dependencies_for(spec.node, target, algorithm) if kind is Kind.MESSAGE else None
    if declared and not declared.is_addition:
        return [declared.reads]
    own = next(cluster for cluster in factorisation if target.name in cluster.names)
    together = spec.interfaces if spec.is_deterministic and factorisation == unfactorised(spec) else own.names
    reads = [Read("m", spec.whole(name)) for name in together if own.form is not Form.ALL]
    reads += [Read("q", cluster) for cluster in factorisation if own.form is Form.ALL or cluster.name not in together]
    if spec.is_deterministic and target.name != spec.output:
        # Whatever separates its inputs, the evidence on its output arrives as a message.
        reads.sort(key=lambda read: spec.interfaces.index(read.selector.name))
        reads[0] = Read("m", spec.whole(spec.output))
    if kind is Kind.MARGINAL:
        return [tuple(reads)]
    whole = spec.whole(target.name)
    if target.form is Form.ONE:
        return [(*(read for read in reads if read.selector != whole), *(declared.reads if declared else ()))]
    others = Selector(target.names, Form.OTHERS)
    full = tuple(Read(read.channel, others) if read.selector == whole else read for read in reads)
    if own.form is not Form.ALL or spec.is_deterministic:
        return [full]
    # As in a mixture, the message to one independent member may ignore the other members of it and of matched groups.
    matched = {spec.whole(name) for name in spec.matched_with(target.name)}
    narrowed = [
        Read("q", Selector(read.selector.names, Form.OWN)) if read.selector in matched else read for read in full
    ]
    options = (full, narrowed)
    without_others = (tuple(read for read in option if read.selector != others) for option in reversed(options))
    return list(dict.fromkeys([full, *without_others, tuple(narrowed)]))


@registry.remembered
def delivered(
    spec: NodeSpec, kind: Kind, target: Selector | None, factorisation: Factorisation, algorithm: type
) -> tuple[Read, ...]:
    """The inputs that the rule for `target` gets: of `deliveries`, the first that some rule is written for."""
    options = deliveries(spec, kind, target, factorisation, algorithm)
    if len(options) > 1:
        written = [
            {read.selector for read in rule.accepts}
            for rule in registry.rules_for(spec.node, kind, target)
            if issubclass(algorithm, rule.algorithm)
        ]
        for reads in options:
            if {part.selector for part in parts_of(reads, target)} in written:
                return reads
    return options[0]


def parts_of(reads: Iterable[Read], target: Selector | None) -> frozenset[Read]:
    return frozenset(part for read in reads for part in read.parts(target))


def factorisation_delivering(
    spec: NodeSpec, kind: Kind, target: Selector | None, reads: Iterable[Read], algorithm: type
) -> Factorisation | None:
    """The factorisation under which `target` gets exactly these inputs, if the node can run under one."""
    wanted = parts_of(reads, target)
    if spec.is_deterministic or spec.factorisation is not None:
        candidate = spec.factorisation or unfactorised(spec)
    else:
        candidate = _implied_factorisation(spec, target, wanted)
        if sorted(name for cluster in candidate for name in cluster.names) != sorted(spec.interfaces):
            return None
    if kind is Kind.MARGINAL and target not in candidate:
        return None
    options = deliveries(spec, kind, target, candidate, algorithm)
    return candidate if any(parts_of(option, target) == wanted for option in options) else None


def _implied_factorisation(spec: NodeSpec, target: Selector | None, reads: frozenset[Read]) -> Factorisation:
    """Interfaces read as messages share the target's cluster, and each marginal read is a cluster of its own."""
    clusters = {
        selector if selector.form is Form.JOINT else spec.whole(selector.name)
        for channel, selector in reads
        if channel == "q"
    }
    if target is not None:
        with_messages = {selector.name for channel, selector in reads if channel == "m"}
        is_alone = not with_messages and target.form is not Form.JOINT
        clusters.add(spec.whole(target.name) if is_alone else spec.cluster(with_messages.union(target.names)))
    return in_order(spec, list(clusters))
