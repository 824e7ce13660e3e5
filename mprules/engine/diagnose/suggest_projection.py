"""Searching for projections under which a model's rules exist."""

from dataclasses import replace

from mprules.distributions import Beta, Gamma, Nonconjugate, UnivariateNormal
from mprules.engine.diagnose.dry_run import DryRun
from mprules.engine.run.options import Settings
from mprules.engine.run.stall_errors import named_sources
from mprules.engine.topology.vertices_and_nodes import Node
from mprules.rules.resolve.request import Request

_USUAL_FAMILIES = UnivariateNormal, Gamma, Beta


def projection_proposal(dry_run: DryRun, settings: Settings, failed: Node, request: Request) -> str:
    """Where a rule is missing for a non-conjugate message: a projection that a trial has got through, or nothing."""
    for read, types in request.inputs.items():
        if not any(issubclass(each, Nonconjugate) for each in types):
            continue
        slots = zip(failed.factor.slots, failed.vertices, strict=True)
        vertices = [vertex for (interface, _), vertex in slots if interface in read.selector.names and not vertex.known]
        names = dict.fromkeys(source.variable.label for vertex in vertices for source in named_sources(vertex))
        for family in _USUAL_FAMILIES if names else ():
            project = {**(settings.project or {}), **dict.fromkeys(names, family)}
            if isinstance(dry_run.outcome(replace(settings, project=project)), Settings):
                shown = ", ".join(f"{name!r}: {each.__name__}" for name, each in project.items())
                return f"It runs, approximately, with `project={{{shown}}}`."
    return ""
