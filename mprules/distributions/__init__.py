"""Families of distributions, their domains, and products of messages.

There is a module for each family. `base` and `exponential_family` are what they share, `operations` holds the open
tables such as `prod`, and `draws` the random values of their examples. Stored pickles name these modules.
"""

from . import (
    domains,
    elementwise,
    linalg,
    normal_products,  # noqa: F401  (it fills the tables of operations)
)
from .base import Distribution, cached, require_same_shape
from .batching import broadcast, prod_over_batch, stack, take
from .bernoulli import Bernoulli
from .beta import Beta
from .binomial import BetaBinomial, Binomial
from .categorical import Categorical, Contingency, FaintCategorical
from .class_labels import ClassLabels
from .comparison import convert, isclose
from .composite import Composite, FactorizedCluster
from .constraint import ConstrainedNormal, LinearConstraint
from .dirichlet import Dirichlet, DirichletCollection
from .domains import Domain
from .elementwise import Value
from .errors import ContradictionError, ImproperError, MissingOperationError, NoClosedFormError
from .exponential_family import ExponentialFamily, damp
from .factor_table import FactorTable
from .gamma import Gamma, GammaShapeRate, GammaShapeScale, InverseGamma
from .gamma_collection import GammaCollection
from .half_normal import HalfNormal
from .inner_products import averaged_normal, inner_product
from .limits import Flat
from .linear_sums import linear_image, linear_joint, linear_solution
from .log_pdf import LogPdf
from .low_rank import (
    joint_counts,
    outer_counts,
    rank_one_normal,
    scatter_inverse_wishart,
    scatter_wishart,
    weighted_normal,
    weighted_pair,
)
from .matrix_normal import (
    MatrixNormal,
    MatrixNormalMeanCovariance,
    MatrixNormalWeightedMeanPrecision,
    MatrixVariateNormal,
    kronecker_normal,
)
from .mixture import MixtureDistribution, overlap
from .moment_matching import from_statistics
from .multinomial import DirichletMultinomial, Multinomial
from .multivariate_normal import (
    MultivariateNormal,
    MvNormalMeanCovariance,
    MvNormalMeanPrecision,
    MvNormalWeightedMeanPrecision,
    as_multivariate,
)
from .negative_binomial import NegativeBinomial
from .nonconjugate import Nonconjugate
from .normal import NormalMeanPrecision, NormalMeanVariance, NormalWeightedMeanPrecision, UnivariateNormal
from .normal_gamma import MvNormalGamma, MvNormalWishart
from .normal_joints import InputsGivenSum, InputsOfSum, NormalPair
from .operations import convolve, divide, prod, prod_logscale
from .point_mass import MatrixPointMass, PointMass, ScalarPointMass, VectorPointMass
from .poisson import Poisson
from .positive_products import GammaProduct, InverseGammaProduct
from .row_projections import average_variance, projection
from .scipy_conversion import from_scipy
from .student import MvStudentT, StudentT
from .tempering import tempered
from .uniform import Uniform
from .validation import unchecked
from .wishart import InverseWishart, Wishart, WishartInverseScale

__all__ = [
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "ClassLabels",
    "Composite",
    "ConstrainedNormal",
    "Contingency",
    "ContradictionError",
    "Dirichlet",
    "DirichletCollection",
    "DirichletMultinomial",
    "Distribution",
    "Domain",
    "ExponentialFamily",
    "FactorTable",
    "FactorizedCluster",
    "FaintCategorical",
    "Flat",
    "Gamma",
    "GammaCollection",
    "GammaProduct",
    "GammaShapeRate",
    "GammaShapeScale",
    "HalfNormal",
    "ImproperError",
    "InputsGivenSum",
    "InputsOfSum",
    "InverseGamma",
    "InverseGammaProduct",
    "InverseWishart",
    "LinearConstraint",
    "LogPdf",
    "MatrixNormal",
    "MatrixNormalMeanCovariance",
    "MatrixNormalWeightedMeanPrecision",
    "MatrixPointMass",
    "MatrixVariateNormal",
    "MissingOperationError",
    "MixtureDistribution",
    "Multinomial",
    "MultivariateNormal",
    "MvNormalGamma",
    "MvNormalMeanCovariance",
    "MvNormalMeanPrecision",
    "MvNormalWeightedMeanPrecision",
    "MvNormalWishart",
    "MvStudentT",
    "NegativeBinomial",
    "NoClosedFormError",
    "Nonconjugate",
    "NormalMeanPrecision",
    "NormalMeanVariance",
    "NormalPair",
    "NormalWeightedMeanPrecision",
    "PointMass",
    "Poisson",
    "ScalarPointMass",
    "StudentT",
    "Uniform",
    "UnivariateNormal",
    "Value",
    "VectorPointMass",
    "Wishart",
    "WishartInverseScale",
    "as_multivariate",
    "average_variance",
    "averaged_normal",
    "broadcast",
    "cached",
    "convert",
    "convolve",
    "damp",
    "divide",
    "domains",
    "elementwise",
    "from_scipy",
    "from_statistics",
    "inner_product",
    "isclose",
    "joint_counts",
    "kronecker_normal",
    "linalg",
    "linear_image",
    "linear_joint",
    "linear_solution",
    "outer_counts",
    "overlap",
    "prod",
    "prod_logscale",
    "prod_over_batch",
    "projection",
    "rank_one_normal",
    "require_same_shape",
    "scatter_inverse_wishart",
    "scatter_wishart",
    "stack",
    "take",
    "tempered",
    "unchecked",
    "weighted_normal",
    "weighted_pair",
]
