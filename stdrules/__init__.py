"""The standard nodes. Importing this package declares them and their rules."""

from importlib import import_module
from pkgutil import iter_modules

from mprules.distributions import (
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    Dirichlet,
    DirichletCollection,
    GammaCollection,
    GammaShapeRate,
    GammaShapeScale,
    HalfNormal,
    InputsGivenSum,
    InverseGamma,
    InverseWishart,
    MatrixNormal,
    MatrixNormalWeightedMeanPrecision,
    Multinomial,
    MvNormalGamma,
    MvNormalMeanCovariance,
    MvNormalMeanPrecision,
    MvNormalWeightedMeanPrecision,
    MvNormalWishart,
    NormalMeanPrecision,
    NormalMeanVariance,
    Poisson,
    Uniform,
    Wishart,
)

from .add import ManyPlus
from .autoregressive import Autoregressive
from .between import Between
from .both_above import BothAbove
from .conditional_table import ConditionalTable
from .continuous_transition import ContinuousTransition
from .discrete_transition import DiscreteTransition
from .dot_product import dot
from .function_algorithms import Linearisation, Unscented
from .gamma_mixture import GammaMixture
from .gaussian_coupling import GaussianCoupling
from .gcv import GCV
from .greater_than import GreaterThan
from .half_cauchy import HalfCauchy
from .logic import AND, IMPLY, NOT, OR
from .logistic import JaakkolaJordan, Logistic
from .matrix_product import MatrixProduct
from .maximum import Max
from .mixture import Mixture, ModelComparison, Selection
from .mul import MultiplicationSampling
from .mv_normal_gamma import ConjugateRegression
from .mv_normal_mean_diagonal_precision import MvNormalMeanDiagonalPrecision
from .mv_normal_mean_scale_matrix_precision import MvNormalMeanScaleMatrixPrecision
from .mv_normal_mean_scale_precision import MvNormalMeanScalePrecision
from .mv_normal_wishart import ConjugateMvNormal
from .normal_mean_std import NormalMeanStd
from .normal_mixture import NormalMixture
from .probit import Probit, ProbitEP
from .soft_dot import SoftDot
from .softmax import Softmax
from .uninformative import Uninformative
from .xor import XOR

# Each module declares its nodes and rules as it is imported, so a new one needs no entry here.
for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

__all__ = [
    "AND",
    "GCV",
    "IMPLY",
    "NOT",
    "OR",
    "XOR",
    "Autoregressive",
    "Bernoulli",
    "Beta",
    "Between",
    "Binomial",
    "BothAbove",
    "Categorical",
    "ConditionalTable",
    "ConjugateMvNormal",
    "ConjugateRegression",
    "ContinuousTransition",
    "Dirichlet",
    "DirichletCollection",
    "DiscreteTransition",
    "GammaCollection",
    "GammaMixture",
    "GammaShapeRate",
    "GammaShapeScale",
    "GaussianCoupling",
    "GreaterThan",
    "HalfCauchy",
    "HalfNormal",
    "InputsGivenSum",
    "InverseGamma",
    "InverseWishart",
    "JaakkolaJordan",
    "Linearisation",
    "Logistic",
    "ManyPlus",
    "MatrixNormal",
    "MatrixNormalWeightedMeanPrecision",
    "MatrixProduct",
    "Max",
    "Mixture",
    "ModelComparison",
    "Multinomial",
    "MultiplicationSampling",
    "MvNormalGamma",
    "MvNormalMeanCovariance",
    "MvNormalMeanDiagonalPrecision",
    "MvNormalMeanPrecision",
    "MvNormalMeanScaleMatrixPrecision",
    "MvNormalMeanScalePrecision",
    "MvNormalWeightedMeanPrecision",
    "MvNormalWishart",
    "NormalMeanPrecision",
    "NormalMeanStd",
    "NormalMeanVariance",
    "NormalMixture",
    "Poisson",
    "Probit",
    "ProbitEP",
    "Selection",
    "SoftDot",
    "Softmax",
    "Uniform",
    "Uninformative",
    "Unscented",
    "Wishart",
    "dot",
]
