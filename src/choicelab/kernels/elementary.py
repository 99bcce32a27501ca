"""Elementary functions that vectorise, which those of the C library do not."""

import math
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

# For each precision: bits of mantissa, bias of the exponent, the widest argument, and the degree of the polynomial.
_FORMATS = {32: (23, 127, 87.0, 6), 64: (52, 1023, 708.0, 12)}
_LOG2_E = 1 / math.log(2)
_LN2_HIGH = 0.693359375  # few bits, so that its product with any exponent is exact
_LN2_LOW = -2.1219444005469058277e-4


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    function = builder.module.declare_intrinsic("llvm.fmuladd", [a.type], ir.FunctionType(a.type, [a.type] * 3))
    return builder.call(function, [a, b, c])


@intrinsic
def exp(context: Any, x: Any) -> Any:
    """e^x in the precision of x, to a few units in the last place.

    It is exactly 0 below the normal range (so also at -inf), and saturates above it rather than overflow.
    With x = k ln 2 + r, e^x = 2^k e^r, and e^r is a Taylor polynomial.
    """
    if not isinstance(x, types.Float):
        return None
    mantissa, bias, widest, degree = _FORMATS[x.bitwidth]

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        real, whole = value.type, ir.IntType(x.bitwidth)
        multiply_add = partial(_multiply_add, builder)
        clipped = builder.select(builder.fcmp_ordered(">", value, real(widest)), real(widest), value)
        k = builder.call(builder.module.declare_intrinsic("llvm.rint", [real]), [builder.fmul(clipped, real(_LOG2_E))])
        # Adding 1.5 * 2^mantissa leaves the biased exponent in the low bits.
        bits = builder.bitcast(builder.fadd(k, real(1.5 * 2.0**mantissa + bias)), whole)
        r = multiply_add(k, real(-_LN2_LOW), multiply_add(k, real(-_LN2_HIGH), clipped))
        power = real(1 / math.factorial(degree))
        for order in reversed(range(degree)):
            power = multiply_add(power, r, real(1 / math.factorial(order)))
        result = builder.fmul(power, builder.bitcast(builder.shl(bits, whole(mantissa)), real))
        return builder.select(builder.fcmp_ordered("<", value, real(-widest)), real(0.0), result)

    return x(x), build


@intrinsic
def log(context: Any, x: Any) -> Any:
    """The natural logarithm of a positive, finite, normal float64, to a few units in the last place.

    With x = 2^k m and m near 1, log x = k ln 2 + 2 atanh((m - 1) / (m + 1)), and atanh is a Taylor polynomial.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        real, whole = ir.DoubleType(), ir.IntType(64)
        bits = builder.bitcast(arguments[0], whole)
        exponent = builder.lshr(builder.add(bits, whole(0x3FF0000000000000 - 0x3FE6A09E667F3BCD)), whole(52))
        m = builder.bitcast(builder.sub(bits, builder.shl(builder.sub(exponent, whole(1023)), whole(52))), real)
        k = builder.sitofp(builder.trunc(builder.sub(exponent, whole(1023)), ir.IntType(32)), real)
        s = builder.fdiv(builder.fsub(m, real(1.0)), builder.fadd(m, real(1.0)))
        square, series = builder.fmul(s, s), real(2 / 19)
        for order in range(17, 0, -2):
            series = _multiply_add(builder, series, square, real(2 / order))
        return _multiply_add(builder, k, real(math.log(2)), builder.fmul(series, s))

    return types.float64(types.float64), build
