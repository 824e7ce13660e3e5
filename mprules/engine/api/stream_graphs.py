"""A stream's graph. Which observations are missing decides which nodes drop out, so each such pattern has its own."""

from collections.abc import Iterable, Mapping
from typing import Any

from mprules.engine.cells.cell import Cell, State
from mprules.engine.model.variables import PENDING, Variable
from mprules.engine.run.run import Run

FREE_ENERGY = None
"""Stands where a variable's name would, to ask for the free energy."""
Snapshot = tuple[bool, list[tuple[State, Any]]]


class StreamGraph:
    """A run whose `inputs` can be given new values."""

    def __init__(self, run: Run, inputs: Iterable[Variable]) -> None:
        self.run = run
        vertices = run.topology.vertices
        sources = ((each, run.graph.known(vertices[each])) for each in inputs if each in vertices)
        self._sources = {variable: cell for variable, cell in sources if isinstance(cell, State)}
        self._constraints = run.constraints()
        self._cells: dict[str | None, Cell] = {name: run.graph.posterior(each) for name, each in run.latent().items()}
        self.sizes = {variable.name: vertex.size for variable, vertex in vertices.items() if variable.name}
        self._is_settled = False
        run.watch()
        run.prepare([*self._constraints, *self._cells.values()])

    def load(self, values: Mapping[Variable, Any]) -> None:
        """Set the inputs that have changed."""
        sources = self._sources
        for variable, value in values.items():
            if variable in sources and value is not sources[variable].value:
                sources[variable].set(None if value is PENDING else value)
                self._is_settled = False

    def cell(self, name: str | None) -> Cell:
        """The cell of a posterior, of an observation's prediction, or of the free energy."""
        if name not in self._cells:
            run, graph = self.run, self.run.graph
            if name is FREE_ENERGY:
                cell: Cell = run.free_energy
            else:
                vertex = run.topology.named(name)
                cell = graph.prediction(vertex) if vertex.known and vertex.node else graph.posterior(vertex)
            if run.prepare([cell]):
                self._is_settled = False
            self._cells[name] = cell
        return self._cells[name]

    def read(self, name: str | None) -> Any:
        cell = self._cells.get(name) or self.cell(name)
        if not self._is_settled:
            self.settle()
        return self.run.read(cell) if cell.is_stale else cell.value

    def settle(self) -> None:
        """Check the observations against each other and iterate, if the model needs that and its data has changed."""
        if not self._is_settled:
            for constraint in self._constraints:
                self.run.read(constraint)
            self.run.settle()
            self._is_settled = True

    def snapshot(self) -> Snapshot:
        """What `restore` needs to undo the iterations that follow."""
        return self._is_settled, [(cell, cell.value) for cell in self.run.schedule.held]

    def restore(self, snapshot: Snapshot) -> None:
        self._is_settled, held = snapshot
        for cell, value in held:
            cell.set(value)
