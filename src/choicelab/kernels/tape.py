"""Record element-wise NumPy code once, and replay it in one compiled pass over blocks that stay in the cache.

The code runs on `Recorded` stand-ins for its arrays. Whatever else it does with one raises `NotTraceableError`.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.lib.mixins import NDArrayOperatorsMixin

from choicelab.arrays import Floats, Integers
from choicelab.kernels.columns import read
from choicelab.kernels.compile import kernel
from choicelab.kernels.screening import count_block

_BLOCK = 512


class NotTraceableError(Exception):
    """The code does something with its data that a tape cannot record, so it must run on real arrays."""


def _floor_divide(x: float, y: float, z: float) -> float:
    """Numba's own differs from NumPy's at zero and at infinity."""
    rest = np.fmod(x, y)
    below = (rest != 0) & ((rest < 0) != (y < 0))
    return np.divide(x, y) if y == 0 else np.rint(np.divide(x - rest, y)) - below


# NumPy's functions by name, for one row. Booleans are 0 and 1.
_OPERATIONS: dict[str, Callable[[float, float, float], float]] = {
    "add": lambda x, y, z: x + y,
    "subtract": lambda x, y, z: x - y,
    "multiply": lambda x, y, z: x * y,
    "divide": lambda x, y, z: np.divide(x, y),
    "floor_divide": _floor_divide,
    "remainder": lambda x, y, z: np.remainder(x, y),
    "power": lambda x, y, z: np.power(x, y),
    "equal": lambda x, y, z: 1.0 if x == y else 0.0,
    "not_equal": lambda x, y, z: 0.0 if x == y else 1.0,
    "less": lambda x, y, z: 1.0 if x < y else 0.0,
    "less_equal": lambda x, y, z: 1.0 if x <= y else 0.0,
    "where": lambda x, y, z: z if x == 0 else y,
    "fmin": lambda x, y, z: y if (y < x) | (x != x) else x,
    "fmax": lambda x, y, z: y if (y > x) | (x != x) else x,
    "minimum": lambda x, y, z: y if (y < x) | (y != y) else x,
    "maximum": lambda x, y, z: y if (y > x) | (y != y) else x,
    "isnan": lambda x, y, z: 0.0 if x == x else 1.0,
    "isfinite": lambda x, y, z: 1.0 if abs(x) < np.inf else 0.0,
    "invert": lambda x, y, z: 1.0 - x,
    "absolute": lambda x, y, z: abs(x),
    "floor": lambda x, y, z: np.floor(x),
    "ceil": lambda x, y, z: np.ceil(x),
    "sqrt": lambda x, y, z: np.sqrt(x),
    "exp": lambda x, y, z: np.exp(x),
    "log": lambda x, y, z: np.log(x),
    "log10": lambda x, y, z: np.log10(x),
    "log1p": lambda x, y, z: np.log1p(x),
    # Not NumPy's, but common enough to be worth a step of its own.
    "multiply_add": lambda x, y, z: x * y + z,
}
_SAME = {"bitwise_and": "multiply", "bitwise_or": "fmax"}
_MIRRORED = {"greater": "less", "greater_equal": "less_equal"}
_TESTS = {"equal", "not_equal", "less", "less_equal", "isnan", "isfinite", "invert", *_SAME}  # never NaN
_NEUTRAL_OPERANDS = {"bitwise_or": 0, "bitwise_and": 1, "not_equal": 0, "equal": 1}  # which leave a boolean as it is
_INPUT, _CONSTANT, _OUTPUT, _COUNT = -1, -2, -3, -4
_REGISTER_OPERAND_COUNTS = {_INPUT: 0, _CONSTANT: 0, _OUTPUT: 1, _COUNT: 2}  # an operation's are all registers


class Recorded(NDArrayOperatorsMixin):
    """Stands for an array with a value for each row. It may be known to be `complete` (finite), or 0 and 1."""

    def __init__(self, tape: Tape, step: int, complete: bool = False, is_boolean: bool = False) -> None:
        self.tape = tape
        self.step = step
        self.complete = complete or is_boolean
        self.is_boolean = is_boolean

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            raise NotTraceableError(f"{ufunc.__name__}.{method} is not element-wise")
        return self.tape.record(ufunc.__name__, operands)

    def __array_function__(self, function: Any, kinds: Any, operands: Any, options: Any) -> Any:
        if function is not np.where:
            raise NotTraceableError(f"{function.__name__} cannot be replayed")
        return self.tape.record("where", operands)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise NotTraceableError("the code needs real values")

    def __getitem__(self, index: Any) -> Any:
        raise NotTraceableError("the code indexes its data")

    def __len__(self) -> int:
        return 2  # not a constant

    def __bool__(self) -> bool:
        raise NotTraceableError("the code branches on its data")

    def astype(self, dtype: Any) -> Recorded:
        return self

    def all(self) -> bool:
        """The code takes its general way."""
        return False

    def any(self) -> bool:
        """The code takes the branch for "none", and the rows for which that is wrong are flagged."""
        self.tape.flag(self)
        return False


def multiply_add(factor: float, values: Any, total: Any) -> Any:
    """Return `factor * values + total`, as one step if `values` are recorded."""
    if isinstance(values, Recorded):
        return values.tape.record("multiply_add", (factor, values, total))
    return factor * values + total


def _is_constant(value: Any, expected: float) -> bool:
    return not isinstance(value, Recorded) and np.size(value) == 1 and bool(value == expected)


def _is_boolean(value: Any) -> bool:
    return value.is_boolean if isinstance(value, Recorded) else _is_constant(value, 0) or _is_constant(value, 1)


class Program(NamedTuple):
    """A row of `steps` is an operation, its target register and three operands."""

    steps: Integers
    constants: Floats
    registers: int
    outputs: int

    def run(self, places: Integers, count: int, start: int, bounds: Floats, counts: Integers) -> tuple[Floats, bool]:
        """Return (outputs, count) from located inputs, and whether any counted value was anomalous.

        The last output is 1 in the flagged rows. `bounds` and `counts` are those of `screening.count_block`.
        """
        results = np.empty((self.outputs, count))
        return results, _run(self.steps, self.constants, self.registers, places, start, results, bounds, counts)


class Tape:
    """Equal steps are recorded once."""

    def __init__(self) -> None:
        self._steps: dict[tuple[int, ...], int] = {}
        self._constants: dict[bytes, int] = {}
        self._flagged: Any = np.False_
        self._counted: list[tuple[int, Any, Any]] = []

    def _add(self, *step: int) -> int:
        return self._steps.setdefault(step, len(self._steps))

    def input(self, number: int, complete: bool) -> Recorded:
        return Recorded(self, self._add(_INPUT, number), complete)

    def _operand(self, value: Any) -> int:
        if isinstance(value, Recorded):
            return value.step
        if np.size(value) != 1:
            raise NotTraceableError("an array was not recorded")
        bits = np.float64(np.ravel(value)[0]).tobytes()
        return self._add(_CONSTANT, self._constants.setdefault(bits, len(self._constants)))

    def record(self, name: str, operands: Sequence[Any]) -> Any:
        """A step's result. Where that is known beforehand, nothing is recorded."""
        first, *rest = operands
        if name == "where" and not isinstance(first, Recorded) and np.size(first) == 1:
            return rest[0] if first else rest[1]
        if name == "isnan" and first.complete:
            return np.False_
        if name == "isfinite" and first.complete:
            return np.True_
        if name in _NEUTRAL_OPERANDS:
            for operand, other in (operands, operands[::-1]):
                if (
                    isinstance(operand, Recorded)
                    and operand.is_boolean
                    and _is_constant(other, _NEUTRAL_OPERANDS[name])
                ):
                    return operand
        is_boolean = _MIRRORED.get(name, name) in _TESTS or (name == "multiply" and all(map(_is_boolean, operands)))
        return Recorded(self, self._step(name, operands), is_boolean=is_boolean)

    def _step(self, name: str, operands: Sequence[Any]) -> int:
        operands = operands[::-1] if name in _MIRRORED else operands
        if (name := _MIRRORED.get(name) or _SAME.get(name, name)) not in _OPERATIONS:
            raise NotTraceableError(f"{name} cannot be replayed")
        return self._add(list(_OPERATIONS).index(name), *map(self._operand, operands))

    def flag(self, rows: Any) -> None:
        self._flagged = self._flagged | rows

    def count_values(self, slot: int, values: Any, mask: Any) -> None:
        """Have `values` screened into row `slot` of the counts, in the rows of `mask` that are not flagged."""
        self._counted.append((slot, values, mask))

    def program(self, outputs: Sequence[Any]) -> Program:
        """Each register is used again once its value is no longer needed. Constants keep theirs."""
        for number, value in enumerate([*outputs, self._flagged]):
            self._add(_OUTPUT, self._operand(value), number)
        is_unflagged = ~self._flagged
        for number, (slot, values, mask) in enumerate(self._counted):
            # `number` keeps equal steps apart, because each must add to the counts.
            self._add(_COUNT, self._operand(values), self._operand(mask & is_unflagged), slot, number)
        steps = list(self._steps)
        reads = [step[1:][: _REGISTER_OPERAND_COUNTS.get(step[0], 3)] for step in steps]
        last_use = {operand: position for position, operands in enumerate(reads) for operand in operands}
        homes: dict[int, int] = {}
        free: list[int] = []
        rows, count = [], len(self._constants)
        for position, (operation, *operands) in enumerate(steps):
            if operation == _CONSTANT:
                homes[position] = operands[0]
                continue
            homes[position], count = (free.pop(), count) if free else (count, count + 1)
            sources = [homes[operand] for operand in reads[position]] + operands[len(reads[position]) :]
            rows.append([operation, homes[position], *sources, 0, 0][:5])
            done = {operand for operand in reads[position] if last_use[operand] == position}
            if position not in last_use:
                done.add(position)
            free += [homes[each] for each in done if steps[each][0] != _CONSTANT]
        return Program(np.array(rows), np.frombuffer(b"".join(self._constants)).copy(), count, len(outputs) + 1)


@intrinsic
def _apply(context: Any, registers: Any, operation: Any, out: Any, x: Any, y: Any, z: Any, count: Any) -> Any:
    """A switch with one tight loop for each of `_OPERATIONS`. The registers are given by where they start."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = context.make_array(registers)(context, builder, arguments[0]).data
        out, *operands = (builder.gep(first, [start]) for start in arguments[2:6])
        done = builder.append_basic_block()
        switch = builder.switch(arguments[1], done)
        for number, function in enumerate(_OPERATIONS.values()):
            switch.add_case(number, block := builder.append_basic_block())
            builder.position_at_end(block)
            with cgutils.for_range(builder, arguments[6]) as loop:
                values = [builder.load(builder.gep(each, [loop.index])) for each in operands]
                value = context.compile_internal(builder, function, types.float64(*[types.float64] * 3), values)
                builder.store(value, builder.gep(out, [loop.index]))
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(registers, *[types.int64] * 6), build


@kernel
def _run(
    steps: Integers,
    constants: Floats,
    size: int,
    places: Integers,
    first: int,
    results: Floats,
    bounds: Floats,
    counts: Integers,
) -> bool:
    has_anomaly = False
    width = (min(_BLOCK, results.shape[1]) + 15) // 8 * 8
    registers = np.empty(size * width)
    for number in range(len(constants)):
        for row in range(width):
            registers[number * width + row] = constants[number]
    for start in range(0, results.shape[1], _BLOCK):
        count = min(_BLOCK, results.shape[1] - start)
        for step in range(len(steps)):
            operation, out, x, y = steps[step, 0], steps[step, 1] * width, steps[step, 2], steps[step, 3]
            if operation == _INPUT:
                read(places, x, first + start, registers[out : out + count])
            elif operation == _OUTPUT:
                result, value = results[y, start:], registers[x * width :]
                for row in range(count):
                    result[row] = value[row]
            elif operation == _COUNT:
                values, mask = registers[x * width : x * width + count], registers[y * width :]
                has_anomaly |= count_block(values, mask, bounds, steps[step, 4], counts)
            else:
                _apply(registers, operation, out, x * width, y * width, steps[step, 4] * width, count)
    return has_anomaly
