"""The innermost loops of small matrix products, written over vector registers.

At the sizes that choice models have, a call to BLAS costs more than the arithmetic, and the compiler does not keep
a tile of results in registers by itself. The vectors are LLVM's own, so they compile for any processor.
"""

from functools import reduce
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

_AVX512 = "+avx512f" in (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)
WIDEST = 64 if _AVX512 else 16  # the columns of a tile that fills the registers
_INDEX = ir.IntType(64)
_LANE = ir.IntType(32)


class _Matrix:
    """A two-dimensional array while code is being generated, seen from one of its cells."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any, row: Any, column: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder, self.real = builder, context.get_data_type(kind.dtype)
        self.size = kind.dtype.bitwidth // 8
        self.row_step, self.column_step = cgutils.unpack_tuple(builder, array.strides)
        if kind.layout == "C":
            self.column_step = _INDEX(self.size)
        self.start = builder.bitcast(array.data, cgutils.voidptr_t)
        self.start = self._address(row, column)

    def _address(self, row: Any, column: Any) -> Any:
        row, column = (_INDEX(index) if isinstance(index, int) else index for index in (row, column))
        builder = self.builder
        return builder.gep(
            self.start, [builder.add(builder.mul(row, self.row_step), builder.mul(column, self.column_step))]
        )

    def load(self, row: Any, column: Any, lanes: int) -> Any:
        pointer = self.builder.bitcast(self._address(row, column), ir.VectorType(self.real, lanes).as_pointer())
        return self.builder.load(pointer, align=self.size)

    def store(self, row: Any, column: Any, vector: Any) -> None:
        pointer = self.builder.bitcast(self._address(row, column), vector.type.as_pointer())
        self.builder.store(vector, pointer, align=self.size)


def _shuffle(builder: Any, left: Any, right: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(_LANE, len(lanes)), lanes))


def _repeated(builder: Any, number: Any, lanes: int) -> Any:
    vector = builder.insert_element(ir.VectorType(number.type, 1)(None), number, _LANE(0))
    return _shuffle(builder, vector, vector, [0] * lanes)


def _accumulate(builder: Any, total: Any, left: Any, right: Any) -> None:
    vector = left.type
    name = f"llvm.fmuladd.v{vector.count}{vector.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(vector, [vector] * 3), name)
    builder.store(builder.call(function, [left, right, builder.load(total)]), total)


def _zeros(builder: Any, real: Any, lanes: int) -> Any:
    return cgutils.alloca_once_value(builder, ir.VectorType(real, lanes)(None))


def _matrices(context: Any, builder: Any, signature: Any, arguments: Any, *corners: tuple[Any, Any]) -> list[_Matrix]:
    return [_Matrix(context, builder, signature.args[i], arguments[i], *corner) for i, corner in enumerate(corners)]


@intrinsic
def product_tile(context: Any, a: Any, b: Any, out: Any, floor: Any, row: Any, column: Any, shape: Any) -> Any:
    """Fill a tile of `out` with that of `a @ b`, at least `floor` each.

    The `shape` is its height (1, 2, 4, 5 or 6), its width (16 or `WIDEST`) and the depth of the product.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        row, column, sizes = arguments[4:]
        left, right, result = _matrices(context, builder, signature, arguments, (row, 0), (0, column), (row, column))
        height, width, depth = cgutils.unpack_tuple(builder, sizes)
        for rows, lanes in product((1, 2, 4, 5, 6), sorted({16, WIDEST})):
            fits = builder.icmp_signed("==", height, _INDEX(rows)), builder.icmp_signed("==", width, _INDEX(lanes))
            with builder.if_then(builder.and_(*fits)):
                totals = [_zeros(builder, result.real, lanes) for _ in range(rows)]
                with cgutils.for_range(builder, depth) as loop:
                    vector = right.load(loop.index, 0, lanes)
                    for i, total in enumerate(totals):
                        number = left.load(i, loop.index, 1)
                        _accumulate(builder, total, _shuffle(builder, number, number, [0] * lanes), vector)
                floors = _repeated(builder, arguments[3], lanes)
                for i, total in enumerate(map(builder.load, totals)):
                    result.store(i, 0, builder.select(builder.fcmp_ordered(">", floors, total), floors, total))

    return types.void(a, b, out, out.dtype, types.int64, types.int64, types.UniTuple(types.int64, 3)), build


@intrinsic
def inner_tile(context: Any, a: Any, b: Any, out: Any, row: Any, column: Any, length: Any) -> Any:
    """Add to 3 rows and 4 columns of `out` those of `a @ b.T`, over a `length` that is a multiple of 16."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        row, column, length = arguments[3:]
        left, right, result = _matrices(context, builder, signature, arguments, (row, 0), (column, 0), (row, column))
        lanes = 32 // left.size
        step = lanes * (1 + _AVX512)
        totals = [[_zeros(builder, left.real, step) for _ in range(4)] for _ in range(3)]
        with cgutils.for_range_slice(builder, _INDEX(0), length, _INDEX(step)) as (position, _):
            lefts = [left.load(i, position, step) for i in range(3)]
            for k in range(4):
                vector = right.load(k, position, step)
                for i in range(3):
                    _accumulate(builder, totals[i][k], lefts[i], vector)

        def folded(total: Any) -> Any:
            whole = builder.load(total)
            halves = [_shuffle(builder, whole, whole, [*range(at, at + lanes)]) for at in range(0, step, lanes)]
            return reduce(builder.fadd, halves)

        def add_neighbours(x: Any, y: Any) -> Any:
            """Sums of adjacent lanes, those of x and then those of y within each half of the register."""
            half = lanes // 2
            even = [start + side + lane for start in (0, half) for side in (0, lanes) for lane in range(0, half, 2)]
            return builder.fadd(_shuffle(builder, x, y, even), _shuffle(builder, x, y, [lane + 1 for lane in even]))

        for i in range(3):
            w, x, y, z = map(folded, totals[i])
            first, second = add_neighbours(w, x), add_neighbours(y, z)
            if lanes == 8:
                first = second = add_neighbours(first, second)
            low, high = ([0, 1, 2, 3], [4, 5, 6, 7]) if lanes == 8 else ([0, 1, 4, 5], [2, 3, 6, 7])
            sums = builder.fadd(_shuffle(builder, first, second, low), _shuffle(builder, first, second, high))
            result.store(i, 0, builder.fadd(result.load(i, 0, 4), sums))

    return types.void(a, b, out, *[types.int64] * 3), build


@intrinsic
def transpose_tile(context: Any, source: Any, rows: Any, out: Any, count: Any, place: Any) -> Any:
    """`out[:, place : place + 16] = source[rows[place : place + 16]].T`, for a width that is a multiple of 4.

    Only `count` of the rows are read, and the last row of the source stands in for the others.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        count, place = arguments[3:]
        height, width = cgutils.unpack_tuple(builder, context.make_array(source)(context, builder, arguments[0]).shape)
        order, records = context.make_array(rows)(context, builder, arguments[1]).data, []
        for i in range(16):
            at = builder.add(place, _INDEX(i))
            inside = builder.icmp_signed("<", at, count)
            row = builder.load(builder.gep(order, [builder.select(inside, at, _INDEX(0))]))
            row = builder.select(inside, row, builder.sub(height, _INDEX(1)))
            records.append(_Matrix(context, builder, source, arguments[0], row, 0))
        with cgutils.for_range_slice(builder, _INDEX(0), width, _INDEX(4)) as (column, _):
            lines, result = (
                [each.load(0, column, 4) for each in records],
                _Matrix(context, builder, out, arguments[2], column, place),
            )
            for size in (8, 16):  # four vectors, in which each quarter holds one row
                pairs = [(i, i + 4) for start in range(0, len(lines), 8) for i in range(start, start + 4)]
                lines = [_shuffle(builder, lines[i], lines[k], list(range(size))) for i, k in pairs]
            for half in (0, 2):
                weave = [start + half + lane + side for start in (0, 4, 8, 12) for lane in (0, 1) for side in (0, 16)]
                x, y = _shuffle(builder, lines[0], lines[1], weave), _shuffle(builder, lines[2], lines[3], weave)
                for pair in (0, 2):
                    join = [
                        start + pair + side + lane for start in (0, 4, 8, 12) for side in (0, 16) for lane in (0, 1)
                    ]
                    result.store(half + pair // 2, 0, _shuffle(builder, x, y, join))

    return types.void(source, rows, out, types.int64, types.int64), build


@intrinsic
def lanes_below(context: Any, line: Any, start: Any, ceiling: Any) -> Any:
    """A bit for each of the 32 values from `start` on, set if it is below the ceiling."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.gep(context.make_array(line)(context, builder, arguments[0]).data, [arguments[1]])
        values = builder.load(builder.bitcast(first, ir.VectorType(arguments[2].type, 32).as_pointer()), align=4)
        below = builder.fcmp_ordered("<", values, _repeated(builder, arguments[2], 32))
        return builder.zext(builder.bitcast(below, _LANE), _INDEX)

    return types.int64(line, types.int64, line.dtype), build
