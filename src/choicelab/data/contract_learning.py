"""Building an input contract: from the training choices, or from what a fit that has none still holds."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from choicelab import limits
from choicelab.data import cells
from choicelab.data.choices import Choices
from choicelab.data.contract import AvailabilityMasks, InputContract, ValueRange, VariableContract
from choicelab.data.model_inputs import ModelInput, TrainingRange
from choicelab.data.treatment import Treatment
from choicelab.data.variables import Variables
from choicelab.kernels.columns import locate
from choicelab.kernels.screening import Measures, measure_columns
from choicelab.parallel import thread_map
from choicelab.spec.column import Column, label_key, label_order
from choicelab.spec.expression import parse
from choicelab.spec.schema import Schema

_MAX_TESTED_CODES = 12  # with more values, a number that is tested for equality is a measurement
_MAX_TESTED_LABELS = 50  # with more, text that is only tested may be names or ids, which a saved model must not hold
_NORMAL_95TH_PERCENTILE = 1.645
_MIN_SAMPLE_VALUES = 30
_PART_ROWS = 65_536
_SAMPLE_ROWS = 500
_learnt_contracts: WeakKeyDictionary[Choices, dict[tuple[object, ...], InputContract]] = WeakKeyDictionary()


@dataclass
class _Usage:
    """How a model uses one name: for which `alternatives`, with which `treatment`, and tested against what."""

    alternatives: set[int] = field(default_factory=set)
    treatment: Treatment | None = None
    is_imputed: bool = False
    tested_constants: set[str] = field(default_factory=set)


def _collect_usages(schema: Schema, variables: Variables, inputs: Iterable[ModelInput]) -> dict[str, _Usage]:
    """Return the usage of every column and variable that `inputs` or the availability rules depend on."""
    usages: dict[str, _Usage] = defaultdict(_Usage)
    visited: set[tuple[str, int, bool]] = set()

    def visit_expression(text: str, alternative: int, is_relevant: bool) -> None:
        expression = parse(text)
        for pattern, constant in expression.tested_labels + expression.tested_numbers:
            usages[variables.resolve(pattern, alternative)].tested_constants.add(constant)
        for pattern in expression.names:
            name = variables.resolve(pattern, alternative)
            usage = usages[name]
            if is_relevant:
                usage.alternatives.add(alternative)
            if name in schema.variables and (name, alternative, is_relevant) not in visited:
                visited.add((name, alternative, is_relevant))
                if alternative in variables.definitions(name):
                    visit_expression(variables.definitions(name)[alternative], alternative, is_relevant)

    for model_input in inputs:
        for alternative in model_input.alternatives:
            visit_expression(model_input.expression, alternative, True)
        if (treatment := model_input.treatment) is not None:
            usages[treatment.variable].treatment = treatment
            for name in variables.sources(treatment.variable):
                usages[name].is_imputed = True
    relevant_to_model = {name for name, usage in usages.items() if usage.alternatives}
    for index, alternative_settings in enumerate(schema.alternatives.values()):
        if alternative_settings.available is not None:
            visit_expression(alternative_settings.available, index, False)
            for name in variables.reads(alternative_settings.available, index) - relevant_to_model:
                usages[name].alternatives.update(range(len(schema.alternatives)))
    # A variable is computed for all alternatives at once, so it needs the columns of those that do not use it too.
    while pending := [
        (name, alternative)
        for name in usages.keys() & schema.variables.keys()
        for alternative in variables.definitions(name)
        if (name, alternative, True) not in visited and (name, alternative, False) not in visited
    ]:
        for name, alternative in pending:
            visited.add((name, alternative, False))
            visit_expression(variables.definitions(name)[alternative], alternative, False)
    usages.pop("alternative", None)
    return dict(sorted(usages.items()))


def _draft_contracts(schema: Schema, variables: Variables, usages: dict[str, _Usage]) -> list[VariableContract]:
    """Return a contract without statistics for each column, and then for each derived variable."""
    columns = []
    derived = []
    for name, usage in usages.items():
        alternatives = tuple(sorted(usage.alternatives))
        if variables.is_column(name):
            varies = len(variables.get_column(name)) > 1
            columns.append(VariableContract(name, "column", alternatives, varies, is_imputed=usage.is_imputed))
        if name in schema.variables:
            varies = len(variables.get(name)) > 1
            derived.append(VariableContract(name, "variable", alternatives, varies, is_imputed=usage.is_imputed))
    return columns + derived


def learn_contract(choices: Choices, inputs: Sequence[ModelInput]) -> InputContract:
    """Return the contract of a model that reads `inputs` and was trained on `choices`.

    The models of a study often differ only in their nests or random terms, and then share one contract.
    """
    key = tuple(
        (expression, alternatives, treatment and (treatment.variable, treatment.levels is None))
        for expression, alternatives, treatment in inputs
    )
    contracts = _learnt_contracts.setdefault(choices, {})
    if key not in contracts:
        contracts[key] = _measure_contract(choices, inputs)
    return contracts[key]


def restrict_contract(contract: InputContract, schema: Schema, column_names: Collection[str]) -> InputContract:
    """Return the part of `contract` that a table with `column_names` can give, for a fit that may not read it all."""
    folded_names = {name.casefold() for name in column_names}
    absent = {name for name in contract.columns if name.casefold() not in folded_names}
    variables = Variables(schema, contract.columns)
    return replace(
        contract, variables=tuple(entry for entry in contract.variables if not variables.sources(entry.name) & absent)
    )


def _measure_contract(choices: Choices, inputs: Sequence[ModelInput]) -> InputContract:
    variables = choices.variables
    usages = _collect_usages(choices.schema, variables, inputs)
    masks = AvailabilityMasks(choices.available.T)
    drafts = _draft_contracts(choices.schema, variables, usages)
    masked_columns = [
        [(column, mask) for _, column, mask in draft.iterate_columns(variables, masks)] for draft in drafts
    ]
    all_measures = _measure_variables(masked_columns, len(choices))
    contracts = tuple(
        _complete_contract(draft, usages[draft.name], columns, measures, choices)
        for draft, columns, measures in zip(drafts, masked_columns, all_measures, strict=True)
    )
    folded_names = {name.casefold() for name in usages}
    homonyms = [name for name in choices.source_table.names if name not in usages and name.casefold() in folded_names]
    texts = [model_input.expression for model_input in inputs]
    texts += [alternative.available or "1" for alternative in choices.schema.alternatives.values()]
    texts += [text for name in usages for text in variables.definitions(name).values()]
    patterns = sorted({name for text in set(texts) for name in parse(text).names if "{alt}" in name})
    labels = choices.source_table.sheet.value_labels.get(choices.schema.alternative or choices.schema.choice, {})
    return InputContract(contracts, tuple(homonyms), (), tuple(patterns), _list_numeric_labels(labels))


def _list_numeric_labels(value_labels: Mapping[float, str]) -> tuple[tuple[float, str], ...]:
    return tuple((float(code), label) for code, label in value_labels.items() if cells.numeric([code]))


def _measure_variables(masked_columns: list[list[tuple[Column, np.ndarray]]], row_count: int) -> list[Measures]:
    arrays = [array for columns in masked_columns for column, mask in columns for array in (column.values, mask)]
    slots = np.array([slot for slot, columns in enumerate(masked_columns) for _ in columns], np.int64)
    pointers = locate(arrays)

    step = min(row_count // _SAMPLE_ROWS + 1, 1024)

    def measure_part(start: int) -> np.ndarray:
        return measure_columns(pointers, slots, len(masked_columns), start, min(start + _PART_ROWS, row_count), step)

    return Measures.from_parts(np.array(thread_map(measure_part, range(0, row_count, _PART_ROWS))))


def _complete_contract(
    draft: VariableContract,
    usage: _Usage,
    masked_columns: list[tuple[Column, np.ndarray]],
    measures: Measures,
    choices: Choices,
) -> VariableContract:
    variable = draft.evaluate_values(choices.variables)
    kind = next((column for column in variable if column.kind != "number"), variable[0]).kind
    value_labels = variable[0].value_labels if all(c.value_labels == variable[0].value_labels for c in variable) else ()
    unit = ""
    if draft.source == "column":
        units = choices.source_table.list_units(draft.name)
        unit = units[0] if len(units) == 1 else ""
        value_labels = _list_numeric_labels(choices.source_table.sheet.value_labels.get(draft.name, {}))
    is_category = draft.name in choices.schema.categorical
    is_category |= usage.treatment is not None and usage.treatment.levels is not None
    is_category &= draft.source == "variable" or draft.name not in choices.schema.variables
    level_counts = _learn_levels(kind, is_category, draft.source, usage.tested_constants, masked_columns, measures)
    is_measurement = level_counts is None and kind in ("number", "time") and measures.low < measures.high
    return replace(
        draft,
        kind=kind,
        is_category=is_category,
        missing_share=1 - measures.finite_count / measures.value_count if measures.value_count else None,
        levels=None if level_counts is None else tuple(level_counts),
        level_counts=() if level_counts is None else tuple(level_counts.values()),
        value_labels=value_labels if kind == "number" else (),
        unit=unit,
        value_range=_build_value_range(measures) if is_measurement else None,
    )


def _learn_levels(
    kind: str,
    is_category: bool,
    source: str,
    tested_constants: set[str],
    masked_columns: list[tuple[Column, np.ndarray]],
    measures: Measures,
) -> dict[str, int] | None:
    """Return the count of each level if the variable is text or codes, and None if it is a measurement."""
    if not measures.finite_count or kind in ("date", "time"):
        return None
    max_count = limits.CATEGORY_LEVELS if is_category else _MAX_TESTED_LABELS if kind == "text" else _MAX_TESTED_CODES
    if kind == "number" and not is_category:
        if measures.fraction_count or source != "column":
            return None
        if measures.low >= 0 and measures.high <= 1:  # an indicator, even if it never changed
            return {"0": int(measures.finite_count - measures.nonzero_count), "1": int(measures.nonzero_count)}
        is_binary_code = (measures.low, measures.high) == (1, 2)
        if not is_binary_code and not tested_constants:
            return None
    counts: Counter[str] = Counter()
    for column, mask in masked_columns:
        values, mask = np.broadcast_arrays(column.values, mask)
        distinct, occurrences = np.unique(values[mask & np.isfinite(values)], return_counts=True)
        if len(distinct) > max_count:
            return None
        counts.update(
            dict(zip(map(replace(column, value_labels=()).label, distinct), occurrences.tolist(), strict=True))
        )
    if len(counts) > max_count:
        return None
    keys = set(map(label_key, counts))
    for constant in tested_constants:
        if label_key(constant) not in keys and (kind == "text" or isinstance(label_key(constant), float)):
            counts[constant] = 0
            keys.add(label_key(constant))
    return {label: counts[label] for label in sorted(counts, key=label_order)}


def _build_value_range(measures: Measures) -> ValueRange:
    """Estimate the typical magnitudes from the mean and the standard deviation of their logarithm."""
    max_magnitude = max(-measures.low, measures.high)
    min_typical = measures.min_magnitude
    max_typical = max_magnitude
    if measures.log_count >= _MIN_SAMPLE_VALUES:
        mean = measures.log_sum / measures.log_count
        margin = _NORMAL_95TH_PERCENTILE * math.sqrt(max(measures.log_square_sum / measures.log_count - mean**2, 0))
        min_typical = max(math.exp(mean - margin), min_typical)
        max_typical = math.exp(min(mean + margin, math.log(max_magnitude)))
    return ValueRange(
        measures.low, measures.high, measures.min_magnitude, min_typical, max_typical, not measures.fraction_count
    )


def recover_contract(
    schema: Schema, column_names: Collection[str], inputs: Sequence[ModelInput], ranges: Iterable[TrainingRange]
) -> InputContract:
    """Return what can be checked for a fit that has no contract, on a table with `column_names`.

    That is the columns that it needs, its categories, the labels that it tests for, and the `ranges` of its data.
    """
    variables = Variables(schema, column_names)
    usages = _collect_usages(schema, variables, inputs)
    contracts = []
    for draft in _draft_contracts(schema, variables, usages):
        treatment = usages[draft.name].treatment
        if treatment is not None and (draft.source == "variable" or draft.name not in schema.variables):
            draft = replace(draft, varies=treatment.varies, missing_share=None if treatment.incomplete else 0.0)
            if treatment.levels is None:
                draft = replace(draft, kind="number")
            else:
                is_text = any(isinstance(label_key(level), str) for level in treatment.levels)
                draft = replace(draft, kind="text" if is_text else None, levels=treatment.levels)
        contracts.append(draft)
    for expression, alternatives, low, high in dict.fromkeys(ranges):
        if low < high:
            min_magnitude = max(low, -high, 0)
            value_range = ValueRange(low, high, min_magnitude, min_magnitude, max(-low, high))
            varies = bool(schema.situation) or variables.varies(expression)
            contracts.append(VariableContract(expression, "term", alternatives, varies, value_range=value_range))
    tested_labels = [
        (contract.name, constant)
        for contract in contracts
        if contract.source == "column" and contract.levels is None and contract.name not in schema.variables
        for constant in sorted(usages[contract.name].tested_constants)
    ]
    return InputContract(tuple(contracts), tested_labels=tuple(tested_labels))
