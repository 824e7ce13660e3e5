"""out = f(x), for any smooth function f between vectors."""

from collections.abc import Callable

import numpy as np

from mprules import Deterministic, claims, define_dependencies, define_factor_node, define_message_update_rule, domains
from mprules.distributions import MultivariateNormal

from .transform import Unscented

CLAIM = claims.Order(2, why="the unscented transform replaces the function by a line")


def nonlinear(*, inputs: int, outputs: int) -> Callable:
    """Make a function between vectors of these lengths a node, with its rules."""

    def declare(function: Callable) -> Callable:
        sizes = {"out": domains.real_vector(outputs), "x": domains.real_vector(inputs)}
        define_factor_node(type=Deterministic, interfaces=["out", "x"], domains=sizes, algorithm=Unscented)(function)
        define_dependencies(function, "x", m=["out", "x"], algorithm=Unscented)

        @define_message_update_rule(function, target="out", m=["x"], approximates=CLAIM)
        def towards_out(x: MultivariateNormal, *, algorithm: Unscented) -> MultivariateNormal:
            line = algorithm.fit(function, x)
            return x.transformed(line.slope).shifted(line.offset).widened(line.error)

        @define_message_update_rule(function, target="x", m=["out", "x"], approximates=CLAIM)
        def towards_x(out: MultivariateNormal, x: MultivariateNormal, *, algorithm: Unscented) -> MultivariateNormal:
            line = algorithm.fit(function, x)
            return out.widened(line.error).shifted(-line.offset).pulled_back(line.slope)

        return function

    return declare


@nonlinear(inputs=2, outputs=2)
def polar_to_cartesian(x: np.ndarray) -> np.ndarray:
    radius, angle = x
    return radius * np.array([np.cos(angle), np.sin(angle)])
