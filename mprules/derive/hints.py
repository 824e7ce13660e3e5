"""Whether `mprules derive` would fill a gap. The drafts are not verified here, so that asking is quick."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from io import StringIO

from mprules.audit.errors import AuditError
from mprules.derive.drafts import attempt, unwritten
from mprules.rules.definition.budget import Budget
from mprules.rules.explain.stubs import Stub
from mprules.rules.resolve.delivery import mean_field
from mprules.rules.resolve.point_masses import can_swap
from mprules.rules.resolve.registry import registry
from mprules.rules.resolve.request import Request
from mprules.rules.spec.node import NodeSpec
from mprules.rules.spec.type_relations import all_accepted

_MOST_SECONDS = 0.5
"""A definition that takes more processor time than this gets no hint."""
_DRAFTS = registry.new_cache()


class _TooSlow(BaseException):
    """No `except Exception` around a definition may take it for a refusal."""


class _Deadline(Budget):
    def __init__(self) -> None:
        super().__init__()
        self._end = time.process_time() + _MOST_SECONDS

    def heartbeat(self) -> None:
        if time.process_time() > self._end:
            raise _TooSlow

    @contextmanager
    def interrupting(self) -> Iterator[None]:
        """Also beat inside a definition that does not return. Timers exist in the main thread, and not on Windows."""
        with ExitStack() as restore:
            with suppress(AttributeError, ValueError):
                handler = signal.signal(signal.SIGVTALRM, lambda *_: self.heartbeat())
                restore.callback(signal.signal, signal.SIGVTALRM, handler or signal.SIG_DFL)
                timer = signal.setitimer(signal.ITIMER_VIRTUAL, _MOST_SECONDS, _MOST_SECONDS)
                restore.callback(signal.setitimer, signal.ITIMER_VIRTUAL, *timer)
            yield


def _command(spec: NodeSpec, is_wanted: Callable[[Stub], bool]) -> str | None:
    """The command that drafts a wanted rule which the node lacks, if there is one."""
    options = {"": spec.factorisation}
    if not spec.is_deterministic and spec.factorisation is None:
        options[" --factorisation mean-field"] = mean_field(spec)
    deadline = _Deadline()
    for option, factorisation in options.items():
        if (spec, option) not in _DRAFTS:
            try:
                with redirect_stdout(StringIO()), deadline.interrupting():
                    _DRAFTS[spec, option] = unwritten(attempt(spec, factorisation, frozenset(), deadline).drafts).rules
            except (AuditError, _TooSlow):
                _DRAFTS[spec, option] = []
        if any(map(is_wanted, _DRAFTS[spec, option])):
            if spec.origin.module == "__main__":
                argument = ', "mean-field"' if option else ""
                return f"print(derive_rules({spec.name}{argument}))"
            return f"mprules derive {spec.origin.module}:{spec.name}{option}"
    return None


def command_filling(spec: NodeSpec) -> str | None:
    """For a rule whose inputs no rule reads yet, whatever their families."""

    def is_new(draft: Stub) -> bool:
        rules = registry.rules_for(spec.node, draft.kind, draft.target)
        return all(rule.accepts.keys() != draft.inputs.keys() for rule in rules)

    return _command(spec, is_new)


def command_serving(request: Request) -> str | None:
    def serves(draft: Stub) -> bool:
        reads = {
            read.swapped() if read not in draft.inputs and can_swap(request, read) else read: given
            for read, given in request.inputs.items()
        }
        return (
            (draft.kind, draft.target) == (request.kind, request.target)
            and issubclass(request.algorithm, draft.algorithm)
            and reads.keys() == draft.inputs.keys()
            and all(all_accepted(given, draft.inputs[read]) for read, given in reads.items())
        )

    return _command(request.spec, serves) if request.spec else None
