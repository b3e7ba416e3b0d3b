"""Elementary and special functions at any vector width, as polynomials without branches on their usual arguments.

Each table holds the coefficients, lowest power first, of `mpmath.chebyfit(f, interval, len(table))` at 120 digits,
for the function and interval in its comment.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence

from mcdsl.native.emit import BOOL, F64, I64, Value, Variable, shared, type_suffix
from mcdsl.native.foreign import c_maths

# fmt: off
# (exp(r) - 1 - r) / r^2 for |r| <= 0.3466, just over log(2) / 2
_EXP = (
    0.5, 0.1666666666666667, 0.04166666666666667, 0.008333333333326136, 0.001388888888888375, 0.00019841269874815834,
    2.4801587325544317e-05, 2.7557255406285044e-06, 2.7557273647453136e-07, 2.5105214474751413e-08,
    2.0914685160797955e-09,
)
# (2 atanh(s) / s - 2) / z for z = s^2 <= 0.02944, just over (3 - 2 sqrt(2))^2
_LOG = (
    0.666666666666667, 0.3999999999989945, 0.28571428626001427, 0.22222211130560726, 0.18182889433757515,
    0.15331711346672997, 0.14616576421644387,
)
# lgamma(2 + t) / t for |t| <= 1/2
_LGAMMA_NEAR_TWO = (
    0.42278433509846713, 0.3224670334241132, -0.06735230105319563, 0.02058080842778338, -0.007385551028935545,
    0.002890510330865901, -0.0011927539009983087, 0.0005096695196526673, -0.00022315497746292723, 9.945761692157133e-05,
    -4.4923727564247656e-05, 2.050601970174762e-05, -9.45628851510172e-06, 4.3828545383846665e-06,
    -1.9743106888421067e-06, 9.242852225162277e-07, -5.811277768921246e-07, 2.7475390051909663e-07,
)
# x (lgamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2) for 1 / x^2 <= 1 / 5.5^2
_STIRLING = (
    0.08333333333333061, -0.0027777777718249195, 0.0007936486723148491, -0.0005949587254382903, 0.0008248053235712985,
    -0.001421992907090444,
)
# x^2 (log(x) - 1 / 2x - digamma(x)) for 1 / x^2 <= 1 / 6^2
_DIGAMMA_TAIL = (
    0.08333333333332073, -0.008333333300617156, 0.003968240096259092, -0.00416449343179523, 0.007419010684719566,
    -0.015648100159498954,
)
# (t + 5) Phi(-t) exp(t^2 / 2) for u = (t - 5) / (t + 5) in [-1, 1] (after Shepherd and Laframboise 1981)
_NORMAL_TAIL = (
    0.769193049750063, -0.6653825028900568, 0.49530561596998063, -0.31353315667128584, 0.16502036617018967,
    -0.06911863870695671, 0.02079506680331947, -0.002993376760347635, -0.0007978694284287862, 0.0005448989774454366,
    -5.9375585163440916e-05, -4.976236467507681e-05, 1.6680843519640492e-05, 3.979457180792049e-06,
    -2.768861633372941e-06, -3.337060350835977e-07, 4.334561019475754e-07, 3.87533092243584e-08, -6.740161179772032e-08,
    -7.068045653980906e-09, 9.268659037027118e-09, 1.322102962781694e-09, -7.842796363635921e-10,
    -1.4191921893580604e-10,
)
# fmt: on

_LOG_2_HIGH, _LOG_2_LOW = (
    0.6931471803691238,
    1.9082149292705877e-10,
)  # the first has 32 bits, so its multiples are exact
_TAIL_CENTRE = 5.0
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
_FRACTION_BITS, _EXPONENT_BIAS = 52, 1023
# Adding this rounds a small number to a whole one and leaves it in the low bits. Unlike rounding and conversion
# instructions, every CPU can do that to a vector.
_ROUNDER = 1.5 * 2.0**52


def _bits_of(number: float) -> int:
    return int.from_bytes(struct.pack(">d", number))


def _select(condition: Value, if_true: Value | float, if_false: Value | float) -> Value:
    return condition.function.select(condition, if_true, if_false)


def _multiply_add(x: Value, factor: Value | float, term: Value | float) -> Value:
    return x.function.intrinsic("fmuladd", x, factor, term)


def _abs(x: Value) -> Value:
    return x.function.intrinsic("fabs", x)


def _at_least(x: Value, bound: float) -> Value:
    """NaN stays NaN."""
    return _select(x < bound, bound, x)


def _at_most(x: Value, bound: float) -> Value:
    """NaN stays NaN."""
    return _select(x > bound, bound, x)


def polynomial(x: Value, coefficients: Sequence[Value | float]) -> Value:
    """Estrin's scheme, whose chain of dependent operations is logarithmic in the degree."""
    pairs = zip(coefficients[::2], coefficients[1::2], strict=False)
    terms = [_multiply_add(x, odd, even) for even, odd in pairs]
    if len(coefficients) == 2:
        return terms[0]
    return polynomial(x * x, [*terms, *coefficients[2 * len(terms) :]])


def _from_c_if_scalar(body: Callable[[Value], Value]) -> Callable[[Value], Value]:
    """On one lane, C's function of the same name: it answers sooner than a long polynomial, and needs no compiling."""
    on_vectors = shared(body)
    return lambda x: c_maths(body.__name__, x) if x.lanes == 1 else on_vectors(x)


def _power_of_two(exponent: Value) -> Value:
    """For -1022 <= exponent <= 1023; only its low 12 bits count."""
    return ((exponent + _EXPONENT_BIAS) << _FRACTION_BITS).cast("bitcast", F64)


def _reduce_exponential(x: Value) -> tuple[Value, Value]:
    """The k, in the low bits of an integer, and the p for which exp(x) = 2^k (1 + p)."""
    shifted = _multiply_add(x, 1 / math.log(2), _ROUNDER)
    k = shifted - _ROUNDER
    r = _multiply_add(k, -_LOG_2_LOW, _multiply_add(k, -_LOG_2_HIGH, x))
    return shifted.cast("bitcast", I64), _multiply_add(r * r, polynomial(r, _EXP), r)


@_from_c_if_scalar
def exp(x: Value) -> Value:
    k, p = _reduce_exponential(_at_most(_at_least(x, -746.0), 710.0))
    # Scaling in two steps reaches the subnormals and infinity.
    half = k >> 1
    scale = _power_of_two(half)
    return _multiply_add(p, scale, scale) * _power_of_two(k - half)


@shared
def expm1(x: Value) -> Value:
    k, p = _reduce_exponential(_at_most(_at_least(x, -40.0), 710.0))
    half_scale = _power_of_two(k - 1)  # 2^k itself may overflow
    return _select(_abs(x) < 2.0**-54, x, _multiply_add(p, half_scale, half_scale - 0.5) * 2)


def split(x: Value) -> tuple[Value, Value]:
    """The integer k and the m in [sqrt(1/2), sqrt(2)) for which a positive normal x is 2^k m."""
    lowest = _bits_of(math.sqrt(0.5))
    bits = x.cast("bitcast", I64) - lowest
    return bits >> _FRACTION_BITS, ((bits & (2**_FRACTION_BITS - 1)) + lowest).cast("bitcast", F64)


def _small_to_real(k: Value) -> Value:
    return (k + _bits_of(_ROUNDER)).cast("bitcast", F64) - _ROUNDER


def _reduced_log(k: Value, f: Value) -> Value:
    """log(2^k (1 + f)). With s = f / (2 + f), log(1 + f) = 2 atanh(s), whose leading term 2s is f - s f."""
    s = f / (f + 2)
    z = s * s
    correction = _multiply_add(z, polynomial(z, _LOG), -f)
    return _multiply_add(k, math.log(2), _multiply_add(s, correction, f))


def _with_limits_of_log(x: Value, usual: Value) -> Value:
    limit = _select(x.equals(0), -math.inf, _select(x < 0, math.nan, x))
    return _select((x > 0) & (x < math.inf), usual, limit)


@_from_c_if_scalar
def log(x: Value) -> Value:
    subnormal = x < 2.0**-1022
    k, m = split(_select(subnormal, x * 2.0**54, x))
    return _with_limits_of_log(x, _reduced_log(_small_to_real(k) - _select(subnormal, 54.0, 0.0), m - 1))


@_from_c_if_scalar
def log1p(x: Value) -> Value:
    rounded = x + 1
    k, m = split(rounded)
    # m - 1 again, but from x itself, so with the bits that 1 + x lost.
    scale = _power_of_two(-k)
    f = _select(x < 2.0**53, _multiply_add(x, scale, scale - 1), m - 1)
    return _select(x.equals(0), x, _with_limits_of_log(rounded, _reduced_log(_small_to_real(k), f)))


@shared
def _log1p_of_fraction(x: Value) -> Value:
    """For 0 <= x <= 1, where there is no limit to handle and the exponent of 1 + x is 0 or 1."""
    halve = x > math.sqrt(2) - 1
    return _reduced_log(_select(halve, 1.0, 0.0), _select(halve, _multiply_add(x, 0.5, -0.5), x))


# A logistic gradient needs softplus and sigmoid of one argument; written so, LLVM computes their exponential once.
def softplus(x: Value) -> Value:
    return _at_least(x, 0.0) + _log1p_of_fraction(exp(-_abs(x)))


def sigmoid(x: Value) -> Value:
    small = exp(-_abs(x))
    return _select(x >= 0, 1.0, small) / (small + 1)


def tanh(x: Value) -> Value:
    t = expm1(_abs(x) * -2)
    return x.function.intrinsic("copysign", t / (t + 2), x)


def except_where(rare: Value, usual: Value, compute: Callable[[], Value]) -> Value:
    """`usual`, but `compute()` in the lanes where `rare` holds; it runs only if there is one."""
    function, result = rare.function, Variable(usual)
    anywhere = rare
    if rare.lanes > 1:
        anywhere = function.call(f"llvm.vector.reduce.or.{type_suffix(BOOL, rare.lanes)}", [rare], BOOL)
    with function.when(anywhere):
        result.set(_select(rare, compute(), usual))
    return result.get()


@shared
def lgamma(x: Value) -> Value:
    """Stirling's series from 5.5 up. Below, the recurrence leads to 2 + t, so the zeros at 1 and 2 are exact."""
    t = x - ((x + _ROUNDER) - _ROUNDER)
    # Gamma(x) / Gamma(2 + t), or its reciprocal below 1.5.
    ratio = _select(x < 1.5, _select(x <= 0.5, _multiply_add(x, x, x), x), 1.0)
    for step in (1, 2, 3):
        ratio *= _select(x - t >= step + 2, x - step, 1.0)
    large = x >= 5.5
    logarithm = log(_select(large, x, ratio))
    near = _multiply_add(t, polynomial(t, _LGAMMA_NEAR_TWO), _select(x < 1.5, -logarithm, logarithm))
    inverse = 1 / x
    series = _multiply_add(inverse, polynomial(inverse * inverse, _STIRLING), _LOG_ROOT_TWO_PI - 0.5)
    positive = _select(large, _multiply_add(x - 0.5, logarithm - 1, series), near)
    return except_where(x < 0, positive, lambda: c_maths("lgamma", x))


@shared
def digamma(x: Value) -> Value:
    """The asymptotic series from 6 up, six steps of the recurrence below that, and reflection below 0."""
    y = _select(x < 0, 1 - x, x)
    # 1/y + ... + 1/(y + 5) is q'/q for q = y (y + 1) ... (y + 5) = u (u + 4) (u + 6), where u = y (y + 5).
    u = y * (y + 5)
    steps = _multiply_add(y, 2.0, 5.0) * polynomial(u, (24.0, 20.0, 3.0)) / (u * (u + 4) * (u + 6))
    small = y < 6
    shifted = _select(small, y + 6, y)
    inverse = 1 / shifted
    tail = inverse * _multiply_add(inverse, polynomial(inverse * inverse, _DIGAMMA_TAIL), 0.5)
    positive = log(shifted) - (tail + _select(small, steps, 0.0))

    def reflected() -> Value:
        fraction = x - x.function.intrinsic("rint", x)
        return _select(fraction.equals(0), math.nan, positive - math.pi / c_maths("tan", fraction * math.pi))

    return except_where(x < 0, positive, reflected)


@shared
def power(base: Value, exponent: Value) -> Value:
    """C's `pow`, because exp(y log x) misses whole results such as 10^3, which users round and compare."""
    return c_maths("pow", base, exponent)


def _scaled_tail(t: Value) -> Value:
    """Phi(-t) exp(t^2 / 2)."""
    inverse = 1 / (t + _TAIL_CENTRE)
    return polynomial(1 - inverse * (2 * _TAIL_CENTRE), _NORMAL_TAIL) * inverse


@shared
def ndtr(x: Value) -> Value:
    tail = _scaled_tail(_abs(x)) * exp(x * x * -0.5)
    return _select(x > 0, 1 - tail, _select(x >= 0, x + 0.5, tail))


@shared
def log_ndtr(x: Value) -> Value:
    scaled, exponent = _scaled_tail(_abs(x)), x * -0.5 * x
    return _select(x > 0, log1p(-scaled * exp(exponent)), log(scaled) + exponent)
