"""The decorators that declare rules, and `define_dependencies`."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any, TypedDict, TypeVar, Unpack

from mprules._text import name_of, suggestion
from mprules.claims import Claim
from mprules.rules.declare.annotations import result_types, signature_of
from mprules.rules.declare.signatures import bind_extras, bind_parameters, parse_reads, parse_target
from mprules.rules.errors import Faults, Malformed
from mprules.rules.resolve.registry import UndeclaredNodeError, nodespec, registry
from mprules.rules.spec.algorithms import algorithm_class, default_for_rules
from mprules.rules.spec.node import NodeSpec
from mprules.rules.spec.origin import Origin, call_site
from mprules.rules.spec.rule import Dependencies, Kind, Rule
from mprules.rules.spec.selectors import Form, Selector, SelectorLike

Function = TypeVar("Function", bound=Callable[..., Any])
Selectors = Sequence[SelectorLike]
_CLAIMS = tuple(Claim.__subclasses__())


class RuleOptions(TypedDict, total=False):
    """The keywords that every rule decorator takes."""

    algorithm: type | None
    """The algorithm class that the rule belongs to."""
    approximates: Claim | str | None
    """What the rule promises, if it is not exact. With a reason in words alone, it runs but is not verified."""
    batched: bool
    """Whether the function broadcasts over a leading batch axis."""
    unsupported: str | None
    """Why these inputs are refused on purpose; the function is then never called."""


def define_message_update_rule(
    node: object,
    target: str,
    *,
    m: Selectors = (),
    q: Selectors = (),
    logscale: float | Callable[..., Any] | None = None,
    **options: Unpack[RuleOptions],
) -> Callable[[Function], Function]:
    """Declare the message towards `target`, from the messages `m` and then the marginals `q`.

    `logscale` is a number, or a function with the rule's signature; the body may return `Scaled` instead.
    """
    return _decorator(Kind.MESSAGE, node, target, m, q, logscale, options, *call_site())


def define_marginal_update_rule(
    node: object, target: tuple[str, ...], *, m: Selectors = (), q: Selectors = (), **options: Unpack[RuleOptions]
) -> Callable[[Function], Function]:
    """Declare the joint marginal over the cluster `target`."""
    return _decorator(Kind.MARGINAL, node, target, m, q, None, options, *call_site())


def define_average_energy(
    node: object, *, q: Selectors = (), **options: Unpack[RuleOptions]
) -> Callable[[Function], Function]:
    """Declare -E[log f] under the marginals `q`."""
    origin, scope = call_site()
    if not q and not options and inspect.isfunction(node) and not registry.find_node(node):
        # Used bare, this decorator gets the rule for its node, and would drop it in silence.
        faults, hint = Faults(), "Write @define_average_energy(node, q=[...])."
        faults.append(Malformed("undeclared-node", "The decorator names no declared node.", hint))
        registry.reject(faults, name_of(node), origin)
        return lambda function: function
    return _decorator(Kind.ENERGY, node, None, (), q, None, options, origin, scope)


def define_dependencies(
    node: object, target: str, *, m: Selectors = (), q: Selectors = (), algorithm: type | None = None
) -> None:
    """Declare what the rules towards `target` read under `algorithm`, in place of what the factorisation delivers."""
    origin, _ = call_site()
    registry.open(origin)
    faults = Faults()
    with faults:
        if spec := _declared(node):
            cls = spec.algorithm_type if algorithm is None else algorithm_class(algorithm)
            registry.add_dependencies(dependencies_of(spec, cls, target, m, q, origin))
    if faults:
        registry.reject(faults, f"dependencies of {name_of(node)}", origin)


def dependencies_of(spec: NodeSpec, algorithm: type, target: str, m: object, q: object, origin: Origin) -> Dependencies:
    selector = parse_target(spec, Kind.MESSAGE, target)
    faults = Faults()
    reads = parse_reads(spec, selector, m, q, faults)
    if faults:
        raise faults[0]
    known = registry.dependencies_for(spec.node, selector, algorithm)
    if known and known.algorithm is algorithm and not origin.reruns(known.origin):
        where = f"{known.origin.file}:{known.origin.line}"
        message = f"The dependencies of {target!r} under {algorithm.__name__} are already declared at {where}."
        raise Malformed("invalid-option", message, "Remove one, or declare these for an algorithm of their own.")
    return Dependencies(spec, algorithm, selector, tuple(read for read in reads if read), origin)


def _declared(node: object) -> NodeSpec | None:
    """The node's declaration; None when that is malformed, which is reported once, at the node."""
    try:
        return nodespec(node)
    except UndeclaredNodeError as error:
        if registry.is_malformed(node):
            return None
        raise Malformed("undeclared-node", str(error)) from None


def _decorator(
    kind: Kind,
    node: object,
    written_target: object,
    m: object,
    q: object,
    logscale: float | Callable[..., Any] | None,
    options: RuleOptions,
    origin: Origin,
    scope: Mapping[str, Any],
) -> Callable[[Function], Function]:
    registry.expect_function(origin, node)

    def declare(function: Function) -> Function:
        registry.open(origin).unapplied.pop(origin, None)
        faults = Faults()
        with faults:
            if (spec := _declared(node)) is None:
                return function
            if not callable(function):
                raise Malformed("invalid-option", f"A rule is a function, not {function!r}.")
            signature = signature_of(function)
            target: Selector | None = None
            if kind is not Kind.ENERGY:
                # A faulty target is taken for a member of the first group, so that `k` raises no second fault.
                target = next((each for each in spec.targets if each.form is Form.OWN), None)
                with faults:
                    target = parse_target(spec, kind, written_target)
            extras = bind_extras(signature, target is not None and target.form is Form.OWN, faults)
            with faults:
                _check_options(options)
                algorithm = _algorithm(spec, options.get("algorithm"))
            reads = parse_reads(spec, target, m, q, faults)
            parameters = bind_parameters(spec, reads, signature, function, scope, faults)
            _check_logscale(logscale, len(reads), extras)
            if not faults:
                returns = result_types(signature.return_annotation, function, scope)
                settings: dict[str, Any] = {**options, "algorithm": algorithm, "logscale": logscale}
                rule = Rule(
                    kind, spec, target, parameters, function, origin, extras=extras, returns=returns, **settings
                )
                if rule.claim and (misfit := rule.misfit(rule.claim)):
                    raise Malformed("invalid-option", f"This rule cannot claim {rule.claim.label}: {misfit}.")
        if faults:
            registry.reject(faults, name_of(function), origin)
        else:
            registry.add_rule(rule)
        return function

    return declare


def _algorithm(spec: NodeSpec, given: type | None) -> type:
    return default_for_rules(spec.algorithm_type) if given is None else algorithm_class(given)


def _check_options(options: Mapping[str, object]) -> None:
    for keyword in options.keys() - RuleOptions.__optional_keys__:
        hint = suggestion(keyword, ["q", "logscale", *sorted(RuleOptions.__optional_keys__)])
        hint = {"m": "An energy reads marginals alone.", "logscale": "Only a message has one."}.get(keyword, hint)
        raise Malformed("invalid-option", f"This decorator takes no {keyword}=.", hint)
    if not isinstance(batched := options.get("batched", False), bool):
        raise Malformed("invalid-option", f"batched={batched!r} is not a truth value.", "Write True or False.")
    if (reason := options.get("unsupported")) is not None and not _is_words(reason):
        hint = 'Say why in words: unsupported="...".'
        raise Malformed("invalid-option", f"unsupported={reason!r} gives no reason.", hint)
    claim = options.get("approximates")
    if isinstance(claim, type) and issubclass(claim, Claim):
        hint = f"Call it: claims.{claim.__name__}(...)."
        raise Malformed("invalid-option", f"approximates= takes a claim, not the class {claim.__name__}.", hint)
    if claim is not None and type(claim) not in _CLAIMS and not _is_words(claim):
        hint = f"Give one of mprules.claims: {', '.join(each.__name__ for each in _CLAIMS)}."
        raise Malformed("invalid-option", f"approximates={claim!r} is not a claim.", hint)


def _is_words(reason: object) -> bool:
    return isinstance(reason, str) and bool(reason.strip())


def _check_logscale(logscale: object, count: int, extras: tuple[str, ...]) -> None:
    if callable(logscale):
        try:
            signature_of(logscale).bind(*range(count), **dict.fromkeys(extras))
        except TypeError as error:
            hint = "Give it the rule's own parameters, the keyword-only ones too."
            raise Malformed("invalid-option", f"The logscale function cannot be called: {error}.", hint) from None
    elif logscale is not None and (not isinstance(logscale, Real) or math.isnan(logscale)):
        hint = "Give a number, or a function with the rule's signature."
        raise Malformed("invalid-option", f"logscale={logscale!r} is not a log scale.", hint)
