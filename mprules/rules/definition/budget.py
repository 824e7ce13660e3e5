"""How a caller limits the work of a definition."""

from contextlib import AbstractContextManager, nullcontext


class Budget:
    """Is told of a definition's work. This one allows any amount; a subclass raises to stop it."""

    def charge(self, seconds: float, confirming: bool = False) -> None:
        """Work of about this many seconds is next. It is `confirming` if it checks an earlier, cheaper answer."""

    def in_definition(self) -> AbstractContextManager[None]:
        """Surrounds the calls of the node's own code."""
        return nullcontext()

    def heartbeat(self) -> None:
        """A long loop over the definition is still making progress."""
