"""What a model can get wrong."""

from typing import Literal

InitKeyword = Literal["init", "init_messages"]


class ModelError(ValueError):
    """The model, its data or its settings are invalid. The message names the variable."""


class StalledError(ModelError):
    """Messages or marginals wait for each other in a cycle. Initialising the variables in `initialise` starts it."""

    def __init__(
        self,
        problem: str,
        advice: str,
        cycle: tuple[str, ...],
        initialise: tuple[str, ...],
        keyword: InitKeyword,
        site: tuple[str, int] | None,
    ) -> None:
        super().__init__(problem, advice, cycle, initialise, keyword, site)
        self.problem = problem
        self.advice = advice
        self.cycle = cycle
        self.initialise = initialise
        self.keyword = keyword
        """The argument that takes them: `init` or `init_messages`."""
        self.site = site

    def __str__(self) -> str:
        return f"{self.problem} {self.advice}"


class NoDataError(ModelError):
    """A result depends on data that has not been given yet."""


class ConvergenceWarning(RuntimeWarning):
    """The iterations ran out before the marginals settled."""
