"""A linear-Gaussian model built twice: as a `Model`, and as a matrix on independent standard normals."""

from contextlib import contextmanager

import numpy as np
from scipy import stats

from mprules import Model
from stdrules import MvNormalMeanCovariance, MvNormalMeanPrecision, NormalMeanPrecision, NormalMeanVariance

NOISES = 400


class Dense:
    """Each variable's elements are rows over [1, noise 1, noise 2, ...]. A variable is a function of the element."""

    def __init__(self, rng):
        self.rng, self.g, self.plate = rng, Model(), None
        self.used, self.rows, self.observed, self.order, self.sizes = 1, {}, {}, [], {}

    @contextmanager
    def repeated(self, size):
        with self.g.plate(size) as self.plate:
            yield
        self.plate = None

    def term(self, name, dimension, lag=None):
        """A random multiple of a variable, or of its previous element, as an expression and as a function."""
        own = self.sizes[lag or name]
        variable = self.plate.previous(name, start=self.g[lag]) if lag else self.g[name]
        varies = self.plate is not None and self.rng.random() < 0.4
        shape = (self.plate.size if varies else 1, dimension or 1, own or 1)
        matrices = self.rng.normal(size=shape) / np.sqrt(own or 1)
        if dimension == own and self.rng.random() < 0.3:
            matrices, expression = np.eye(own or 1)[None], variable
        else:
            weights = matrices.reshape(-1, *filter(None, (dimension, own)))
            weights = self.plate.each(weights) if varies else weights[0]
            expression = weights @ variable if own else variable * weights

        def rows(i):
            source = (self.rows[name][i - 1] if i else self.rows[lag][0]) if lag else None
            source = self.rows[name][i % len(self.rows[name])] if source is None else source
            return matrices[i % len(matrices)] @ source

        return expression, rows

    def add(self, name, dimension, terms, noisy=True, missing=None):
        """A noisy or exact sum of terms. With `missing`, the share of its elements that are not observed."""
        offset = self.rng.normal(size=dimension or 1)
        mean = sum((expression for expression, _ in terms), offset if dimension else offset[0])
        root = np.tril(self.rng.normal(size=(dimension or 1,) * 2)) / 3 + np.eye(dimension or 1) * self.rng.uniform(
            1, 2
        )
        covariance, size = root @ root.T, self.plate.size if self.plate else 1
        by_precision = self.rng.random() < 0.3
        spread = np.linalg.inv(covariance) if by_precision else covariance
        nodes = [[NormalMeanVariance, NormalMeanPrecision], [MvNormalMeanCovariance, MvNormalMeanPrecision]]
        arguments = [
            nodes[bool(dimension)][by_precision],
            mean,
            (spread + spread.T) / 2 if dimension else spread.item(),
        ]
        options = {}
        if missing is not None:
            values = self.rng.normal(size=(size, dimension or 1))
            values[self.rng.random(size) < missing] = np.nan
            self.observed[name] = values
            values = values if dimension else values[:, 0]
            options["observed"] = values if self.plate else values[0]
        self.sizes[name], self.rows[name] = dimension, []
        self.g.add(name, *(arguments if noisy else [mean]), **options)
        self.order.append((name, self.plate, offset, [rows for _, rows in terms], root * noisy))

    def _fill(self):
        for plate in dict.fromkeys(entry[1] for entry in self.order):
            for i in range(plate.size if plate else 1):
                for name, _, offset, terms, root in (entry for entry in self.order if entry[1] is plate):
                    rows = sum((term(i) for term in terms), np.zeros((len(offset), NOISES)))
                    rows[:, 0] += offset
                    rows[:, self.used : self.used + len(root)] = root
                    self.used += len(root)
                    self.rows[name].append(rows)

    def solve(self):
        """Each variable's posterior means and covariances, and the log evidence; None if the data have no density,
        or the dynamics explode beyond what this method resolves."""
        self._fill()
        seen = [(rows, y) for name, ys in self.observed.items() for rows, y in zip(self.rows[name], ys, strict=True)]
        seen = [(rows, y) for rows, y in seen if not np.isnan(y).any()]
        matrix = np.vstack([np.zeros((0, NOISES)), *(rows for rows, _ in seen)])
        residual = np.concatenate([[], *(y for _, y in seen)]) - matrix[:, 0]
        loadings = matrix[:, 1:]
        if seen and np.linalg.svd(loadings, compute_uv=False).min() < max(1e-3, 1e-4 * abs(loadings).max()):
            return None
        inverse = np.linalg.pinv(loadings)
        free = np.eye(NOISES - 1) - inverse @ loadings
        moments = {}
        for name, rows in self.rows.items():
            rows = np.array(rows)
            root = rows[..., 1:] @ free
            moments[name] = rows[..., 0] + rows[..., 1:] @ inverse @ residual, root @ root.mT
        white = inverse @ residual
        log_volume = np.log(np.linalg.svd(loadings, compute_uv=False)).sum() if seen else 0.0
        return moments, len(residual) * stats.norm.logpdf(0) - white @ white / 2 - log_volume


def random_model(seed):
    """Variables outside a plate, then a plate with chains; any may be exact, observed or partly missing."""
    rng = np.random.default_rng(seed)
    dense, dimensions = Dense(rng), [0, 0, 0, 2, 3]

    def add(name, dimension, parents, lags=()):
        chosen = [str(each) for each in rng.permutation(parents)[: rng.integers(0 if len(parents) < 2 else 1, 4)]]
        terms = [dense.term(each, dimension) for each in chosen if each not in dense.observed or rng.random() < 0.5]
        terms += [dense.term(each, dimension, lag=f"start of {each}") for each in lags if rng.random() < 0.6]
        is_latent = rng.random() < 0.6
        dense.add(name, dimension, terms, not terms or rng.random() < 0.7, None if is_latent else rng.choice([0, 0.3]))

    outside = []
    for j in range(rng.integers(1, 6)):
        add(f"a{j}", int(rng.choice(dimensions)), outside)
        outside.append(f"a{j}")
    inside = {f"x{j}": int(rng.choice(dimensions)) for j in range(rng.integers(0, 5))}
    lags = [name for name in inside if rng.random() < 0.4]
    for name in lags:
        dense.add(f"start of {name}", inside[name], [dense.term("a0", inside[name])] if rng.random() < 0.3 else [])
    if inside:
        with dense.repeated(int(rng.choice([1, 2, 5, 19]))):
            for j, (name, dimension) in enumerate(inside.items()):
                add(name, dimension, outside[:2] + list(inside)[:j], lags)
    return dense
