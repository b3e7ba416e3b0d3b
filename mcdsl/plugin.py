"""All that a plugin imports. docs/plugins.md says what each name is for."""

from mcdsl import distributions, expr
from mcdsl.analysis import (
    LOG,
    LOG_COMPLEMENT,
    Blanket,
    Conditional,
    FreeScale,
    GaussianBlock,
    Obstacle,
    Statistic,
    derive_conditional,
    is_conditional,
    joint_log_density,
)
from mcdsl.analysis.conditional import statement
from mcdsl.analysis.coordinates import Coordinates
from mcdsl.analysis.enumeration import Enumeration
from mcdsl.analysis.hidden_chains import HiddenChains
from mcdsl.analysis.maps import Centring
from mcdsl.analysis.matrix_statistics import derive_matrix_conditional
from mcdsl.analysis.potentials import NotAForest
from mcdsl.analysis.printing import Printer
from mcdsl.analysis.statistics import LOG_FACTORIAL, LogGamma, statistic_at
from mcdsl.analysis.sums import factored_total
from mcdsl.analysis.verification import is_matrix_conditional
from mcdsl.distributions import Distribution, Structure, Support
from mcdsl.distributions.domains import COUNT, NON_NEGATIVE, POSITIVE, PROBABILITY, REAL
from mcdsl.distributions.family import COUNTS, HALF_LINE, REAL_LINE, UNIT_INTERVAL
from mcdsl.distributions.univariate import Univariate
from mcdsl.distributions.variates import inside
from mcdsl.errors import ModelError
from mcdsl.expr import Expr, Site
from mcdsl.graph import Factor, ModelGraph, Variable, parse_distribution
from mcdsl.graph.rows import flat_position, piecewise
from mcdsl.inference.blocks import Block, Floats
from mcdsl.inference.forward import emit_prior_draws
from mcdsl.inference.line import LineTarget, split_continuous, watch_bounds, why_not_elementwise
from mcdsl.inference.loading import hookimpl
from mcdsl.inference.python_steps import PythonSampler, Transition
from mcdsl.inference.samplers import (
    Claim,
    Declined,
    Kind,
    LogMass,
    Option,
    Sampler,
    Step,
    Target,
    positive_number,
    whole_number,
)
from mcdsl.native import LANES, Kernel, Machine, Program, kernel, side_by_side, subroutine
from mcdsl.native.linear_algebra import COVARIANCE_INVERSE
from mcdsl.results.fit import Trials
from mcdsl.transforms.collapse import integrate_out

__all__ = [
    "COUNT",
    "COUNTS",
    "COVARIANCE_INVERSE",
    "HALF_LINE",
    "LANES",
    "LOG",
    "LOG_COMPLEMENT",
    "LOG_FACTORIAL",
    "NON_NEGATIVE",
    "POSITIVE",
    "PROBABILITY",
    "REAL",
    "REAL_LINE",
    "UNIT_INTERVAL",
    "Blanket",
    "Block",
    "Centring",
    "Claim",
    "Conditional",
    "Coordinates",
    "Declined",
    "Distribution",
    "Enumeration",
    "Expr",
    "Factor",
    "Floats",
    "FreeScale",
    "GaussianBlock",
    "HiddenChains",
    "Kernel",
    "Kind",
    "LineTarget",
    "LogGamma",
    "LogMass",
    "Machine",
    "ModelError",
    "ModelGraph",
    "NotAForest",
    "Obstacle",
    "Option",
    "Printer",
    "Program",
    "PythonSampler",
    "Sampler",
    "Site",
    "Statistic",
    "Step",
    "Structure",
    "Support",
    "Target",
    "Transition",
    "Trials",
    "Univariate",
    "Variable",
    "derive_conditional",
    "derive_matrix_conditional",
    "distributions",
    "emit_prior_draws",
    "expr",
    "factored_total",
    "flat_position",
    "hookimpl",
    "inside",
    "integrate_out",
    "is_conditional",
    "is_matrix_conditional",
    "joint_log_density",
    "kernel",
    "parse_distribution",
    "piecewise",
    "positive_number",
    "side_by_side",
    "split_continuous",
    "statement",
    "statistic_at",
    "subroutine",
    "watch_bounds",
    "whole_number",
    "why_not_elementwise",
]
