"""Whether what a file holds makes a whole fit. Compiled code trusts its arrays, so each is checked before it is used.

A field must be of its declared type. The rules then hold each size and position against those that it must match.
A rule is named after its type, or a base of it. It yields conditions, each of which may rely on those before it.
"""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from math import prod
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from choicelab.arrays import Flags, Floats, Integers, Singles

_ELEMENTS: dict[object, type] = {Floats: np.float64, Singles: np.float32, Integers: np.int64, Flags: np.bool_}


def check(value: Any, alternatives: int = 0) -> None:
    """Raise a ValueError that names the first part that is unsound."""
    if isinstance(value, tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            check(item, alternatives)
    elif is_dataclass(value):
        kind, hints = type(value), get_type_hints(type(value))
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
        for name, part in parts.items():
            if not _conforms(part, hints[name]):
                raise ValueError(f"{kind.__name__}.{name} is of the wrong type")
        alternatives = len(parts["schema"].alternatives) if "schema" in parts else alternatives
        check(parts, alternatives)
        for base in reversed(kind.__mro__):
            if (rule := _RULES.get(base.__name__.lower())) and not all(rule(value, alternatives)):
                raise ValueError(f"the parts of {kind.__name__} do not fit together")


def _conforms(value: Any, hint: Any) -> bool:
    origin, inner = get_origin(hint), get_args(hint)
    if hint in _ELEMENTS:
        return isinstance(value, np.ndarray) and value.dtype == _ELEMENTS[hint]
    if origin in (Union, UnionType):
        return any(_conforms(value, each) for each in inner)
    if origin is Literal:
        return isinstance(value, str) and value in inner
    if origin is tuple and isinstance(value, tuple):
        hints = inner[:1] * len(value) if inner[-1] is Ellipsis else inner
        return len(hints) == len(value) and all(map(_conforms, value, hints, strict=False))
    if origin is dict and isinstance(value, dict):
        return all(_conforms(item, inner[1]) for item in value.values())
    return isinstance(value, (int, float) if hint is float else origin or hint)


def _shaped(array: np.ndarray, *shape: int | None) -> bool:
    """None stands for any length but zero."""
    return array.ndim == len(shape) and all(
        length > 0 if wanted is None else length == wanted for length, wanted in zip(array.shape, shape, strict=True)
    )


def _numbers(array: np.ndarray, *shape: int | None) -> bool:
    return _shaped(array, *shape) and bool(np.isfinite(array).all())


def _within(positions: Any, low: int, high: int) -> bool:
    return bool(np.all((np.asarray(positions) >= low) & (np.asarray(positions) < high)))


def _width(encoding: Any) -> int:
    """The columns of the matrix that a classifier sees."""
    return max(len(encoding.kept), 1)


def _sound_fit(fit: Any, alternatives: int) -> Iterator[object]:
    yield alternatives >= 2
    yield fit.offsets is None or _numbers(fit.offsets, alternatives)
    yield fit.calibration_targets is None or _numbers(fit.calibration_targets, alternatives)


def _sound_variable_contract(contract: Any, alternatives: int) -> Iterator[object]:
    yield _within(contract.alternatives, 0, alternatives)
    yield len(contract.level_counts) in (0, len(contract.levels or ()))
    yield all(0 <= count < 2**53 for count in contract.level_counts) and 0 <= (contract.missing_share or 0) <= 1
    yield all(abs(code) < 1e308 for code, _ in contract.value_labels)


def _sound_value_range(value_range: Any, alternatives: int) -> Iterator[object]:
    yield _numbers(np.array(list(vars(value_range).values()), float), None) and value_range.low < value_range.high


def _sound_treatment(treatment: Any, alternatives: int) -> Iterator[object]:
    yield _shaped(treatment.fills, alternatives if treatment.varies else 1, None)


def _sound_encoding(encoding: Any, alternatives: int) -> Iterator[object]:
    count = len(encoding.names)
    yield all(_shaped(each, count) for each in (encoding.kept, encoding.owners, *vars(encoding.summary).values()))
    yield _numbers(encoding.summary.mean, count) and _numbers(encoding.summary.deviation, count)
    most = sum(len(each.labels(True)) * (alternatives if each.varies else 1) for each in encoding.treatments)
    yield _within(encoding.kept, 0, most + alternatives) and _within(encoding.owners, -1, alternatives)


def _sound_specification(specification: Any, alternatives: int) -> Iterator[object]:
    count = len(specification.names)
    for part in specification.parts:
        yield _shaped(part.parameters, len(part.alternatives), prod(len(each.labels(False)) for each in part.factors))
        yield _within(part.parameters, -1, count) and _within(part.alternatives, 0, alternatives)
    yield specification.ranges is None or _shaped(specification.ranges, 2, count)
    yield all(_shaped(slopes, alternatives, count) for slopes in specification.slopes.values())


def _sound_choice_fit(fit: Any, alternatives: int) -> Iterator[object]:
    estimate, count = fit.estimate, len(fit.estimate.theta)
    yield _numbers(estimate.theta, count) and _shaped(estimate.free, count)
    if errors := estimate.covariances:
        yield all(_shaped(each, count, count) for each in (errors.classical, errors.robust, errors.preferred))
        yield errors.degrees_of_freedom is None or errors.degrees_of_freedom >= 1
    yield fit.simulation_errors is None or _shaped(fit.simulation_errors, None, count)
    yield fit.offset_gradients is None or _numbers(fit.offset_gradients, alternatives, count)


def _own(fit: Any) -> int:
    """How many parameters a family has beyond those of its utility."""
    return len(fit.estimate.theta) - len(fit.specification.names)


def _sound_logit_fit(fit: Any, alternatives: int) -> Iterator[object]:
    yield _own(fit) >= 0


def _sound_nested_fit(fit: Any, alternatives: int) -> Iterator[object]:
    nests = fit.nesting.children
    yield fit.nesting.alternatives == alternatives and _own(fit) == len(nests) - 1 and all(nests)
    yield sorted(child for nest in nests for child in nest) == list(range(alternatives + len(nests) - 1))


def _sound_mixed_fit(fit: Any, alternatives: int) -> Iterator[object]:
    mixing, dimensions = fit.mixing, len(fit.mixing.distributions)
    yield _own(fit) == len(mixing.loadings) and _within(mixing.loadings, 0, dimensions)
    yield _numbers(fit.draws, dimensions, None) and mixing.columns.ndim == 1 and len(mixing.columns) >= dimensions
    yield _within([*mixing.columns, *fit.shown], 0, len(fit.specification.names))
    yield mixing.price is None or 0 <= mixing.price < len(mixing.columns)


def _sound_probit_fit(fit: Any, alternatives: int) -> Iterator[object]:
    yield _own(fit) == alternatives * (alternatives - 1) // 2 - 1
    yield _shaped(fit.draws, alternatives - 2, None) and np.all((fit.draws >= 0) & (fit.draws <= 1))


def _sound_latent_fit(fit: Any, alternatives: int) -> Iterator[object]:
    yield len(fit.positions) == len(fit.specifications) >= 2
    coefficients = len(fit.estimate.theta) - (len(fit.positions) - 1) * (len(fit.membership.names) + 1)
    for positions, specification in zip(fit.positions, fit.specifications, strict=True):
        yield _shaped(positions, len(specification.names)) and _within(positions, 0, coefficients)


def _sound_shares_fit(fit: Any, alternatives: int) -> Iterator[object]:
    yield _numbers(fit.constants, alternatives)


def _sound_regression_fit(fit: Any, alternatives: int) -> Iterator[object]:
    yield _numbers(fit.coefficients, 1 if alternatives == 2 else alternatives, _width(fit.encoding) + 1)


def _sound_knn_fit(fit: Any, alternatives: int) -> Iterator[object]:
    yield _numbers(fit.rows, None, _width(fit.encoding)) and _numbers(fit.prior, alternatives) and fit.k >= 1
    yield _numbers(fit.weights, len(fit.rows)) and _shaped(fit.chosen, len(fit.rows))
    yield _within(fit.chosen, 0, alternatives)


def _sound_svm_fit(fit: Any, alternatives: int) -> Iterator[object]:
    yield _numbers(fit.landmarks, None, _width(fit.encoding))
    yield _numbers(fit.coefficients, len(fit.landmarks), alternatives) and _numbers(fit.constants, alternatives)


def _sound_trees(trees: Any, alternatives: int) -> Iterator[object]:
    nodes = np.arange(len(trees.features))[:, None]
    yield trees.features.dtype == trees.children.dtype == np.int32 and trees.values.dtype == np.float32
    yield _shaped(trees.roots, None) and _shaped(trees.outputs, len(trees.roots))
    yield _shaped(trees.features, None) and _shaped(trees.thresholds, len(nodes))
    yield _shaped(trees.children, len(nodes), 2) and _numbers(trees.values, len(nodes), None)
    yield _within(trees.roots, 0, len(nodes)) and _within(trees.children, 0, len(nodes))
    yield _within(trees.outputs, 0, alternatives - trees.values.shape[1] + 1)
    # Every descent ends, because a node is a leaf or has both its children after it.
    yield np.all((trees.children == nodes).all(axis=1) | (trees.children > nodes).all(axis=1))


def _sound_trees_fit(fit: Any, alternatives: int) -> Iterator[object]:
    yield _within(fit.trees.features, 0, _width(fit.encoding))
    yield fit.trees.values.shape[1] == alternatives


def _sound_boosting_fit(fit: Any, alternatives: int) -> Iterator[object]:
    yield from _sound_shares_fit(fit, alternatives)
    yield _within(fit.trees.features, 0, _width(fit.encoding))


def _sound_inputs(inputs: Any, alternatives: int) -> Iterator[object]:
    yield _numbers(inputs.ramps, len(inputs.ramps), 4) and _within(inputs.ramps[:, 0], 0, _width(inputs.encoding))
    for response in inputs.responses:
        yield _numbers(response.knots, None) and len(response.knots) > 1 and 0 <= response.alternative < alternatives


def _sound_network_fit(fit: Any, alternatives: int) -> Iterator[object]:
    inputs = fit.inputs
    yield fit.members and all(fit.members) and len({tuple(map(len, layers)) for layers in fit.members}) == 1
    for layers in fit.members:
        width = _width(inputs.encoding) + -(-len(inputs.ramps) // 4) * 4  # ramps are padded to fours
        for layer in layers:
            yield _numbers(layer, None, width + 1)
            width = len(layer)
        yield width == alternatives + sum(len(response.knots) - 1 for response in inputs.responses)


def _sound_blend_fit(fit: Any, alternatives: int) -> Iterator[object]:
    yield fit.members and fit.members.keys() == fit.weights.keys()
    yield all(member.alternatives == fit.alternatives for member in fit.members.values())


_RULES = {name[7:].replace("_", ""): rule for name, rule in globals().copy().items() if name.startswith("_sound_")}
