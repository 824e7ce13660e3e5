"""Making a posterior the next prior."""

from dataclasses import replace

from mprules.distributions import Distribution, PointMass, convert
from mprules.engine.errors import ModelError
from mprules.engine.model.variables import Variable


class Feedback:
    """Gives the node of `prior` inputs of its own, and finds their values from the posterior of `posterior`."""

    def __init__(self, prior: Variable, posterior: Variable) -> None:
        factor, sets = prior.factor, f"feedback sets {prior.label!r}"
        family = factor and factor.spec.node
        if not (factor and isinstance(family, type) and issubclass(family, Distribution)):
            raise ModelError(f"{sets}, so its node must be a distribution, such as NormalMeanVariance.")
        if prior.plate or posterior.plate or not all(each.is_constant for each in factor.variables[1:]):
            raise ModelError(f"{sets}, so it must have constant parameters, and be in no plate.")
        shapes = {prior.shape, posterior.shape} - {None}
        if posterior.value is not None or len(shapes) > 1:
            raise ModelError(f"{sets} from {posterior.label!r}, which must be latent and of the same shape.")
        self._family = family
        self.posterior = posterior.label
        self.inputs = [Variable(prior.model, None, None, each.shape, each.value) for each in factor.variables[1:]]
        self.factor = factor
        self.replacement = replace(factor, variables=[prior, *self.inputs])

    def values(self, posterior: Distribution) -> dict[Variable, PointMass]:
        if type(posterior) is not self._family:
            try:
                posterior = convert(posterior, self._family)
            except (TypeError, ValueError) as error:
                raise ModelError(f"The posterior of {self.posterior!r} cannot be fed back: {error}") from None
        return dict(zip(self.inputs, map(PointMass.of_rank, posterior.param_ranks, posterior.params), strict=True))
