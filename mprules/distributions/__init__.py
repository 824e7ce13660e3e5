"""Families of distributions, their domains, and products of messages."""

from . import domains, elementwise, linalg
from .base import Distribution, cached
from .batching import broadcast, prod_over_batch, stack, take
from .comparison import convert, isclose
from .composite import Composite, FactorizedCluster
from .domains import Domain
from .elementwise import Value
from .errors import ContradictionError, ImproperError, MissingOperationError
from .exponential_family import ExponentialFamily, damp
from .gamma import Gamma, GammaShapeRate, GammaShapeScale, InverseGamma
from .normal import NormalMeanPrecision, NormalMeanVariance, NormalWeightedMeanPrecision, UnivariateNormal
from .operations import convolve, prod, prod_logscale
from .point_mass import Flat, MatrixPointMass, PointMass, ScalarPointMass, VectorPointMass
from .validation import unchecked

__all__ = [
    "Composite",
    "ContradictionError",
    "Distribution",
    "Domain",
    "ExponentialFamily",
    "FactorizedCluster",
    "Flat",
    "Gamma",
    "GammaShapeRate",
    "GammaShapeScale",
    "ImproperError",
    "InverseGamma",
    "MatrixPointMass",
    "MissingOperationError",
    "NormalMeanPrecision",
    "NormalMeanVariance",
    "NormalWeightedMeanPrecision",
    "PointMass",
    "ScalarPointMass",
    "UnivariateNormal",
    "Value",
    "VectorPointMass",
    "broadcast",
    "cached",
    "convert",
    "convolve",
    "damp",
    "domains",
    "elementwise",
    "isclose",
    "linalg",
    "prod",
    "prod_logscale",
    "prod_over_batch",
    "stack",
    "take",
    "unchecked",
]
