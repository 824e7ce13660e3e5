"""Names for the sets of distributions and of values that rules accept."""

from typing import TypeAlias

from mprules import domains
from mprules.distributions import (
    Bernoulli,
    Beta,
    Categorical,
    Gamma,
    HalfNormal,
    InverseGamma,
    InverseWishart,
    LogPdf,
    MatrixPointMass,
    MatrixVariateNormal,
    MultivariateNormal,
    ScalarPointMass,
    Uniform,
    UnivariateNormal,
    VectorPointMass,
    Wishart,
)

Normal: TypeAlias = UnivariateNormal | MultivariateNormal
Scalar: TypeAlias = UnivariateNormal | ScalarPointMass
Moments: TypeAlias = Scalar | LogPdf
"""A scalar's marginal, of which a rule reads only the mean and the variance."""
Vector: TypeAlias = MultivariateNormal | VectorPointMass
Matrix: TypeAlias = MatrixVariateNormal | MatrixPointMass
Operand: TypeAlias = Scalar | Vector
Positive: TypeAlias = Gamma | InverseGamma | LogPdf | ScalarPointMass
Skewed: TypeAlias = Gamma | InverseGamma | Beta | HalfNormal | Uniform | LogPdf
"""A continuous number that is not normal, such as a rate, a scale or a probability."""
Definite: TypeAlias = Wishart | InverseWishart | MatrixPointMass
Binary: TypeAlias = Bernoulli | ScalarPointMass
Class: TypeAlias = Categorical | VectorPointMass
Switch: TypeAlias = Class | Binary
"""A binary switch with P(1) = p has the weights [1 - p, p]."""

NUMBER_OR_VECTOR = domains.real | domains.real_vector("d")
