"""Binding a declaration's selectors to its function's parameters."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mprules._text import listing, plural, suggestion
from mprules.rules.declare.annotations import dispatch_types
from mprules.rules.errors import Faults, Malformed
from mprules.rules.spec.node import NodeSpec
from mprules.rules.spec.rule import Kind, Parameter
from mprules.rules.spec.selectors import Channel, Form, Read, Selector
from mprules.rules.spec.services import CALL_EXTRAS, service_names


def parse_target(spec: NodeSpec, kind: Kind, written: object) -> Selector:
    target = spec.selector(written)
    if kind is Kind.MESSAGE and target.form is Form.JOINT:
        hint = "Use define_marginal_update_rule for a joint."
        raise Malformed("selector-form", f"A message goes towards one interface, not {written!r}.", hint)
    if kind is Kind.MESSAGE and target.form in (Form.ALL, Form.OTHERS):
        hint = f"Write target='{target.name}[k]'."
        raise Malformed("selector-form", f"A message goes towards one member, not {written!r}.", hint)
    if kind is Kind.MARGINAL and target.form is not Form.JOINT:
        example = spec.cluster(spec.inputs if spec.is_deterministic else spec.interfaces[:2]).names
        hint = f"Write a tuple of interfaces, such as {example!r}."
        raise Malformed("bad-cluster", f"A marginal rule's target is a cluster, not {written!r}.", hint)
    if kind is Kind.MARGINAL and spec.is_deterministic and target.names != spec.inputs:
        message = f"{spec.name} is deterministic, so its one joint is over all its inputs, not {written!r}."
        raise Malformed("bad-cluster", message, f"Write target={spec.inputs!r}.")
    return target


def parse_reads(spec: NodeSpec, target: Selector | None, m: object, q: object, faults: Faults) -> list[Read | None]:
    """The inputs in the order of the parameters, with None for each faulty selector."""
    reads: list[Read | None] = []
    channels: dict[Channel, object] = {"m": m, "q": q}
    for channel, selectors in channels.items():
        if not isinstance(selectors, list | tuple):
            hint = f"Write {channel}={[*selectors] if isinstance(selectors, Mapping) else [selectors]!r}."
            raise Malformed("selector-form", f"{channel}= takes a list of selectors, not {selectors!r}.", hint)
        for written in selectors:
            reads.append(None)
            with faults:
                read = Read(channel, spec.selector(written))
                _check_read(spec, target, read, [earlier for earlier in reads if earlier])
                reads[-1] = read
    return reads


def _check_read(spec: NodeSpec, target: Selector | None, read: Read, earlier: list[Read]) -> None:
    selector = read.selector
    if selector.form is Form.JOINT and read.channel == "m":
        hint = "List it under q=, or list its members one by one."
        raise Malformed("bad-cluster", f"A message travels on one edge, so m= cannot read the joint {selector}.", hint)
    if selector.form in (Form.OWN, Form.OTHERS):
        if target is None or target.form is not Form.OWN:
            message = f"'{selector}' needs an index k, which only a target such as '{selector.name}[k]' has."
            raise Malformed("selector-form", message, f"Write '{selector.name}...' to read every member.")
        if selector.name not in spec.matched_with(target.name):
            message = f"'{selector}' uses the index of {target.name!r}, another group."
            hint = f"Declare matched_groups=[{(target.name, selector.name)!r}] or write '{selector.name}...'."
            raise Malformed("selector-form", message, hint)
    if any(set(read.parts(target)) & set(other.parts(target)) for other in earlier):
        raise Malformed("selector-form", f"{read} is selected twice.", "Remove one.")


def bind_parameters(
    spec: NodeSpec,
    reads: Sequence[Read | None],
    signature: inspect.Signature,
    function: Callable[..., Any],
    scope: Mapping[str, Any],
    faults: Faults,
) -> tuple[Parameter, ...]:
    positional = [p for p in signature.parameters.values() if p.kind is not p.KEYWORD_ONLY]
    _check_count(reads, positional)
    bound = []
    for parameter, read in zip(positional, reads, strict=True):
        with faults:
            types, as_group = dispatch_types(parameter, function, scope)
            if read is not None:
                bound.append(Parameter(parameter.name, *read, types, as_group))
    if swapped := _swapped(spec, [p.name for p in positional], reads):
        faults.append(swapped)
    else:
        for each in bound:
            with faults:
                _check_grouping(each)
    return tuple(bound)


def _check_count(reads: Sequence[Read | None], positional: list[inspect.Parameter]) -> None:
    for parameter in positional:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            hint = "Give each selector one parameter; a group arrives as one Group[...]."
            raise Malformed("parameter-count", f"A rule cannot take `{parameter}`.", hint)
    if len(positional) != len(reads):
        names = [parameter.name for parameter in positional]
        extras = [name for name in names[len(reads) :] if name in (*CALL_EXTRAS, *service_names())]
        raise Malformed(
            "parameter-count",
            f"m= and q= list {plural(len(reads), 'selector')}, but the function has "
            f"{plural(len(names), 'positional parameter')} ({listing(names)}).",
            f"Make {listing(extras)} keyword-only: put `*,` in front."
            if extras
            else "Give each selector one parameter: those of m= first, then those of q=.",
        )


def _swapped(spec: NodeSpec, names: list[str], reads: Sequence[Read | None]) -> Malformed | None:
    selected = {read.selector.name for read in reads if read and read.selector.form is not Form.JOINT}
    for name, read in zip(names, reads, strict=True):
        meant = spec.canonical(name.lstrip("_"))
        if read and meant in selected and meant not in read.selector.names:
            order = ", ".join(str(each) for each in reads if each)
            message = f"The parameter {name!r} receives {read}, but is named after another input."
            return Malformed("swapped-parameters", message, f"Parameters follow the selectors' order: {order}.")
    return None


def _check_grouping(parameter: Parameter) -> None:
    form, name = parameter.selector.form, parameter.name
    if form in (Form.ALL, Form.OTHERS) and not parameter.as_group:
        message = f"{name!r} receives several members ('{parameter.selector}'), but is not annotated as a Group."
        raise Malformed("unusable-annotation", message, f"Write `{name}: Group[{parameter.annotation}]`.")
    if form in (Form.ONE, Form.JOINT) and parameter.as_group:
        message = f"{name!r} receives one distribution ('{parameter.selector}'), but is annotated as a Group."
        bare = parameter._replace(as_group=False).annotation
        raise Malformed("unusable-annotation", message, f"Write `{name}: {bare}`.")


def bind_extras(signature: inspect.Signature, has_index: bool, faults: Faults) -> tuple[str, ...]:
    """The keyword-only parameters that a call fills; an unknown one with a default is left alone."""
    known = [*CALL_EXTRAS, *service_names()]
    asked = [p for p in signature.parameters.values() if p.kind is p.KEYWORD_ONLY]
    for parameter in asked:
        name = parameter.name
        if name not in known and parameter.default is parameter.empty:
            hint = f"{suggestion(name, known)} A new service is declared with define_service."
            faults.append(Malformed("unknown-service", f"The rule asks for {name!r}, which is not a service.", hint))
        if name == "k" and not has_index and parameter.default is parameter.empty:
            hint = "Remove it, or aim the rule at a group's member, as in target='in[k]'."
            faults.append(Malformed("unknown-service", "The rule asks for 'k', but its target has no index.", hint))
    return tuple(p.name for p in asked if p.name in known and (has_index or p.name != "k"))
