"""Random discrete models with loops, plates, chains, gates and gaps, beside their joint distribution in full."""

import numpy as np

from mprules import Model
from stdrules import AND, IMPLY, NOT, OR, Bernoulli, Categorical, DiscreteTransition

GATES = {AND: [[0, 0], [0, 1]], OR: [[0, 1], [1, 1]], IMPLY: [[1, 1], [0, 1]], NOT: [1, 0]}


def random_table(rng, classes, parents, zeros=0.0):
    table = rng.dirichlet(np.ones(classes), size=parents)
    table[(rng.random(table.shape) < zeros) & (table < table.max(-1, keepdims=True))] = 0
    return np.moveaxis(table / table.sum(-1, keepdims=True), -1, 0)


class Enumeration:
    """A product of tables over named variables, each of which has an axis in `joint`."""

    def __init__(self):
        self.axes, self.joint = {}, np.ones(())

    def multiply(self, table, *names):
        labels = [self.axes.setdefault(name, len(self.axes)) for name in names]
        self.joint = np.einsum(self.joint, range(self.joint.ndim), table, labels, range(len(self.axes)))

    def marginal(self, *names):
        table = np.einsum(self.joint, range(self.joint.ndim), [self.axes[name] for name in names])
        return table / table.sum()


class RandomNetwork:
    """`model`, and `truth` for it given its observations. A plate's element i of x is ("x", i); else it is ("x", 0)."""

    def __init__(self, seed, outside=3, inside=3, size=3):
        rng = self._rng = np.random.default_rng(seed)
        self.size, self.model, self.truth = int(rng.integers(1, size + 1)), Model(), Enumeration()
        self._classes, self._nodes, self._starts, self.is_seen = {}, {}, {}, {}
        self._outside = [f"u{i}" for i in range(rng.integers(1, outside + 1))]
        self.inside = [f"x{i}" for i in range(rng.integers(1, inside + 1))] if inside else []
        names = self._outside + self.inside
        self._classes = {name: int(rng.choice([2, 2, 2, 3])) for name in names}
        for position, name in enumerate(names):
            self._choose_node(name, names[:position])
        for name in names:
            _, parents, table = self._nodes[name]
            for i in self._elements(name):
                self.truth.multiply(table, (name, i), *(self._read(parent, i) for parent in parents))
        joint = self.truth.joint
        self._world = np.unravel_index(rng.choice(joint.size, p=joint.ravel()), joint.shape)
        for name in self._outside:
            self._add(name, None)
        if self.inside:
            with self.model.plate(self.size) as t:
                for name in self.inside:
                    self._add(name, t)
        self.replicas = {
            name: np.array([self._replica(name, i) for i in self._elements(name)]) for name in self.is_seen
        }
        """For each observed variable, what its node would give if it were observed again."""

    def _replica(self, name, i):
        _, parents, table = self._nodes[name]
        joint, labels = self.truth.joint, [self.truth.axes[self._read(parent, i)] for parent in parents]
        return np.einsum(joint / joint.sum(), range(joint.ndim), table, [joint.ndim, *labels], [joint.ndim])

    def _elements(self, name):
        return range(self.size if name in self.inside else 1)

    def _choose_node(self, name, earlier):
        rng, k = self._rng, self._classes[name]
        options = list(earlier)
        for followed in self.inside if name in self.inside else ():
            starts = [each for each in self._outside if self._classes[each] == self._classes[followed]]
            if starts and rng.random() < 0.5:
                self._starts.setdefault(followed, starts[rng.integers(len(starts))])
                options.append(f"previous {followed}")
        parents = [options[i] for i in rng.permutation(len(options))[: rng.integers(4) + (rng.random() < 0.5)]]
        counts = tuple(self._classes[each.split()[-1]] for each in parents)
        if k == 2 and counts in ((2,), (2, 2)) and rng.random() < 0.5:
            gate = NOT if len(parents) == 1 else (AND, OR, IMPLY)[rng.integers(3)]
            self._nodes[name] = gate, parents, np.moveaxis(np.eye(2)[GATES[gate]], -1, 0)
        else:
            root = Bernoulli if k == 2 and rng.random() < 0.5 else Categorical
            self._nodes[name] = DiscreteTransition if parents else root, parents, random_table(rng, k, counts, 0.15)

    def _read(self, parent, i):
        name = parent.split()[-1]
        if name == parent:
            return name, i if name in self.inside else 0
        return (name, i - 1) if i else (self._starts[name], 0)

    def _add(self, name, t):
        g, (node, parents, table) = self.model, self._nodes[name]
        inputs = [
            g[each] if each in g else t.previous(each.split()[1], start=g[self._starts[each.split()[1]]])
            for each in parents
        ]
        constants = [] if node in GATES else [table[1] if node is Bernoulli else table]
        share, seen = self._rng.choice([0, 0, 0.6, 1]), []
        for i in self._elements(name):
            label = self._world[self.truth.axes[name, i]]
            seen.append(label if self._rng.random() < share else np.nan)
            if seen[-1] == label:
                self.truth.multiply(np.eye(len(table))[label], (name, i))
        if share:
            self.is_seen[name] = ~np.isnan(seen)
        g.add(name, node, *inputs, *constants, **({"observed": seen if t else seen[0]} if share else {}))
