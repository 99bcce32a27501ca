"""A utility bound to training data: its parameters, and how to build its design for any choices."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from choicelab import limits
from choicelab.arrays import Floats, Integers
from choicelab.data.choices import Choices
from choicelab.data.design import Design
from choicelab.data.model_inputs import ModelInput, TrainingRange
from choicelab.data.table import at_rows
from choicelab.data.treatment import Treatment, feature_treatments, is_category, learn_treatments
from choicelab.kernels.tape import NotTraceableError, multiply_add
from choicelab.messages import InputError, counted, located
from choicelab.spec.column import Column
from choicelab.spec.expression import parse
from choicelab.spec.operations import numbers
from choicelab.spec.syntax import quoted
from choicelab.spec.utility import Term, Utility, parse_utility
from choicelab.spec.writing import setting

_ONE = np.ones(1)


@dataclass(frozen=True)
class Part:
    """One term: an expression, times every combination of the columns of some treated variables.

    `parameters[a, c]` is the parameter on combination c in the utility of `alternatives[a]`, or -1 for none.
    """

    text: str
    data: str | None
    factors: tuple[Treatment, ...]
    alternatives: tuple[int, ...]
    parameters: Integers

    @property
    def variables(self) -> list[str]:
        return [*(parse(self.data).names if self.data else ()), *(factor.variable for factor in self.factors)]


@dataclass(frozen=True)
class Specification:
    """`fills` are for the variables that the study says how to fill. `ranges` holds each parameter's training data.

    `slopes` has, for each variable of [behaviour], the mean derivative of the design: (alternatives, parameters).
    """

    names: tuple[str, ...]
    parts: tuple[Part, ...]
    fills: tuple[Treatment, ...]
    automatic: bool
    ranges: Floats | None = None
    slopes: dict[str, Floats] = field(default_factory=dict)

    @classmethod
    def learn(cls, utility: Utility | None, choices: Choices) -> Specification:
        """From a written utility, less the terms on hidden variables; or from the features if there is none."""
        names: dict[str, int] = {}
        if utility is None:
            parts = list(_automatic_parts(choices, names))
            return cls(tuple(names), tuple(parts), (), automatic=True)
        terms = [
            term
            for term in parse_utility(utility)
            if not (choices.hidden and choices.hidden & {*named_by(term, choices)})
        ]
        parts = [_written_part(term, choices, names) for term in terms]
        read = {name for part in parts if part.data for name in _names(part.data, part.alternatives, choices)}
        filled = [name for name in sorted(read) if _has_fill(choices, name) and not is_category(choices, name)]
        return cls(tuple(names), tuple(parts), learn_treatments(choices, filled), automatic=False)

    def design(self, choices: Choices) -> Design:
        """Stops if a cell that the utility needs is empty."""
        design = self._unchecked(choices)
        if design.summary.missing.any():
            raise self._explain_missing(choices)
        return design

    def utilities(self, choices: Choices, coefficients: Floats) -> Floats:
        """Those of the `design`, without its pass over the data: an empty cell shows in the result."""
        utilities = self._unchecked(choices).utilities(coefficients)
        if (np.isfinite(utilities) != choices.available.T).any():
            raise self._explain_missing(choices)
        return utilities

    def _unchecked(self, choices: Choices) -> Design:
        self._check_size(choices)
        entries = self.columns(choices)
        keys = np.array(sorted(entries), np.int64).reshape(-1, 2).T.copy()
        columns = tuple(entries[key] for key in sorted(entries))
        weights = choices.weights if choices.observed else np.ones(len(choices))
        return Design(self.names, keys[1], keys[0], columns, choices.available, weights)

    def columns(self, choices: Choices) -> dict[tuple[int, int], Floats]:
        """The data of each (alternative, parameter) that has any, unchecked."""
        entries: dict[tuple[int, int], Floats] = {}
        for _, key, column in self._entries(choices):
            entries[key] = 1.0 * entries[key] + column if key in entries else column
        return entries

    def _check_size(self, choices: Choices) -> None:
        """Categories are what makes a design much larger than its table."""
        width = sum(
            part.parameters.size if any(factor.varies for factor in part.factors) else part.parameters.shape[1]
            for part in self.parts
            if any(factor.binary for factor in part.factors)
        )
        remedy = "Merge some categories, or use fewer choices."
        limits.refuse_above(limits.CELLS, width * len(choices), "choices times columns of categories", remedy)

    def without(self, dropped: Collection[str]) -> Specification:
        """With some parameters left out, as if they were zero."""
        kept = np.array([name not in dropped for name in self.names], bool)
        numbers = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)
        parts = tuple(replace(part, parameters=numbers[part.parameters]) for part in self.parts)
        names = tuple(name for name in self.names if name not in dropped)
        return replace(self, names=names, parts=tuple(part for part in parts if (part.parameters >= 0).any()))

    def with_constant(self, name: str, alternatives: tuple[int, ...]) -> Specification:
        """With one more parameter, which is a constant shared by some alternatives."""
        part = Part(name, None, (), alternatives, np.full((len(alternatives), 1), len(self.names)))
        return replace(self, names=(*self.names, name), parts=(*self.parts, part))

    def remembering(self, design: Design) -> Specification:
        """With the range of the training data, for `list_training_ranges`."""
        ranges = np.array([[np.inf], [-np.inf]]).repeat(len(self.names), axis=1)
        np.minimum.at(ranges[0], design.parameter, design.summary.low)
        np.maximum.at(ranges[1], design.parameter, design.summary.high)
        return replace(self, ranges=np.nan_to_num(ranges, posinf=0, neginf=0))

    def list_inputs(self) -> list[ModelInput]:
        """Return the data and the treated variables of each term."""
        inputs = [ModelInput(quoted(fill.variable), (), fill) for fill in self.fills]
        for part in self.parts:
            inputs += [ModelInput(quoted(factor.variable), part.alternatives, factor) for factor in part.factors]
            if part.data is not None:
                inputs.append(ModelInput(part.data, part.alternatives))
        return inputs

    def list_training_ranges(self) -> list[TrainingRange]:
        """Return the range of each term's data that is the only data of its parameters."""
        if self.ranges is None:
            return []
        term_counts = Counter(parameter for part in self.parts for parameter in set(part.parameters.flat))
        training_ranges = []
        for part in self.parts:
            if part.data is not None and not part.factors:
                expression = part.data
            elif part.data is None and len(part.factors) == 1 and part.factors[0].levels is None:
                expression = quoted(part.factors[0].variable)
            else:
                continue
            is_used = part.parameters[:, 0] >= 0
            parameters = part.parameters[is_used, 0]
            if len(parameters) and all(term_counts[parameter] == 1 for parameter in parameters):
                alternatives = tuple(np.array(part.alternatives)[is_used].tolist())
                low = self.ranges[0, parameters].min()
                high = self.ranges[1, parameters].max()
                training_ranges.append(TrainingRange(expression, alternatives, low, high))
        return training_ranges

    def find_constants(self) -> dict[int, int]:
        """Return, for each alternative that has one, a parameter that is its constant and is used for nothing else."""
        use_counts = Counter(parameter for part in self.parts for parameter in part.parameters.flat)
        return {
            alternative: int(parameter)
            for part in self.parts
            if part.data is None and not part.factors
            for alternative, (parameter,) in zip(part.alternatives, part.parameters, strict=True)
            if parameter >= 0 and use_counts[parameter] == 1
        }

    def trace_utilities(
        self, choices: Choices, coefficients: Floats, offsets: Floats, available: Sequence[Any]
    ) -> list[Any]:
        """Return each alternative's `utilities` plus its offset, element by element as a tape can record them."""
        totals: list[Any] = list(offsets[:, None])
        for (alternative, parameter), column in sorted(self.columns(choices).items(), key=lambda entry: entry[0]):
            totals[alternative] = multiply_add(coefficients[parameter], column, totals[alternative])
        for total, is_available in zip(totals, available, strict=True):
            if (~np.isfinite(total) & is_available).any():
                raise NotTraceableError("a constant term is not finite")
        return [np.where(is_available, total, -np.inf) for total, is_available in zip(totals, available, strict=True)]

    def _entries(self, choices: Choices) -> Iterator[tuple[Part, tuple[int, int], Floats]]:
        for part in self.parts:
            columns: list[Floats] | None = None
            with located(f'term "{part.text}"'):
                varies = any(factor.varies for factor in part.factors)
                varies = varies or (part.data is not None and choices.variables.varies(part.data))
                for alternative, parameters in zip(part.alternatives, part.parameters.tolist(), strict=True):
                    if varies or columns is None:
                        columns = self._columns(part, choices, alternative)
                    for parameter, column in zip(parameters, columns, strict=True):
                        if parameter >= 0 and (len(column) > 1 or column[0] != 0):
                            yield part, (alternative, parameter), column

    def _columns(self, part: Part, choices: Choices, alternative: int) -> list[Floats]:
        def lookup(pattern: str) -> Column:
            name = choices.variables.resolve(pattern, alternative)
            fill = next((treatment for treatment in self.fills if treatment.variable == name), None)
            return choices.column(name, alternative) if fill is None else fill.filled(choices, alternative)

        columns = None if part.data is None else [numbers(parse(part.data).evaluate(lookup))]
        for factor in part.factors:
            own = factor.columns(choices, alternative, first_level=False)
            if not self.automatic and not _has_fill(choices, factor.variable):
                unknown = choices.column(factor.variable, alternative).values * 0  # NaN where the cell is empty
                own = [column + unknown for column in own] if np.isnan(unknown).any() else own
            columns = own if columns is None else [left * right for left, right in product(columns, own)]
        return [_ONE] if columns is None else columns

    def _explain_missing(self, choices: Choices) -> InputError:
        for part, (alternative, _), column in self._entries(choices):
            bad = ~np.isfinite(column) & choices.available[:, alternative]
            if not bad.any():
                continue
            where = f'for "{choices.alternatives[alternative]}" ({at_rows(choices.rows[bad])})'
            start = f"{choices.source}: in {counted(bad.sum(), 'row')}"
            names = [factor.variable for factor in part.factors] + _names(part.data or "1", (alternative,), choices)
            for name in names:
                sources = sorted(choices.variables.reads(quoted(name), alternative) - set(choices.schema.variables))
                if empty := [s for s in sources if (np.isnan(choices.column(s, alternative).values) & bad).any()]:
                    rules = choices.schema.missing if isinstance(choices.schema.missing, dict) else {}
                    hint = 'Fill it in, or fit the model again with "mean", "median", "zero" or a number'
                    if choices.observed:
                        hint = 'Make the alternative unavailable there, or give "mean", "median", "zero", a number or '
                        hint += '"drop_rows"'
                    return InputError(
                        f'{start} "{empty[0]}" is empty, and the term "{part.text}" needs it {where}.\n'
                        f"{hint} under [data], as in: {setting('missing', rules | {name: 'mean'})}"
                    )
            return InputError(
                f'{start} the term "{part.text}" is not a finite number {where}.\n'
                "Look for a division by zero, or the logarithm of zero or less."
            )
        return InputError(f"{choices.source}: the utility's data are too large to add up. Use larger units.")


def _has_fill(choices: Choices, name: str) -> bool:
    return choices.schema.missing_rule(name) not in (None, "drop_rows", "drop_columns")


def _names(text: str, alternatives: Collection[int], choices: Choices) -> list[str]:
    resolve = choices.variables.resolve
    return list(dict.fromkeys(resolve(name, position) for name in parse(text).names for position in alternatives))


def named_by(term: Term, choices: Choices) -> list[str]:
    """The variables that a term names."""
    everywhere = range(len(choices.alternatives))
    return [name for text in term.multipliers + term.divisors for name in _names(text, everywhere, choices)]


def _written_part(term: Term, choices: Choices, names: dict[str, int]) -> Part:
    with located(f'term "{term.text}"'):
        if term.coefficient in choices.variables:
            raise InputError(f'"{term.coefficient}" is a variable. Each term starts with its coefficient: b * x.')
        alternatives = tuple(map(choices.variables.position, term.alternatives or choices.alternatives))
        if len(set(alternatives)) < len(alternatives):
            raise InputError("an alternative is listed twice.")
        for text in term.multipliers + term.divisors:
            choices.check_expression(text)
            if any(choices.schema.choice in choices.variables.reads(text, position) for position in alternatives):
                raise InputError(f'it uses "{choices.schema.choice}", the choice that it is meant to explain.')
        categories = {
            text: parse(text).names[0]
            for text in term.multipliers
            if parse(text).is_name and "{alt}" not in text and is_category(choices, parse(text).names[0])
        }
        factors = learn_treatments(choices, list(categories.values()))
        factors = tuple(f if _has_fill(choices, f.variable) else replace(f, incomplete=False) for f in factors)
        multipliers = [text for text in term.multipliers if text not in categories]
        data = " / ".join([" * ".join(f"({text})" for text in multipliers) or "1", *(f"({d})" for d in term.divisors)])
        return _part(term.text, term.coefficient, data, factors, alternatives, term.separate, choices, names)


def _automatic_parts(choices: Choices, names: dict[str, int]) -> Iterator[Part]:
    """Constants, a shared coefficient on each variable of the alternatives, and one each on those of the chooser."""
    everyone = tuple(range(len(choices.alternatives)))
    others = tuple(np.delete(everyone, choices.chosen.min()).tolist())  # the first that anyone chose is the base
    yield _part("asc", "asc", "1", (), others, True, choices, names)
    for factor in feature_treatments(choices, choices.features):
        factor = (
            factor if not factor.incomplete or _estimable_flag(factor, choices) else replace(factor, incomplete=False)
        )
        name, alternatives = factor.variable, everyone if factor.varies else others
        yield _part(name, f"b_{name}", "1", (factor,), alternatives, not factor.varies, choices, names)


def _estimable_flag(factor: Treatment, choices: Choices) -> bool:
    """Whether the choices with empty cells vary enough for a coefficient on the mark of those cells to be finite."""
    positions = np.arange(len(choices.alternatives))
    empty = ~np.isfinite([choices.values(factor.variable, each) for each in positions.tolist()]).T & choices.available
    picked = choices.chosen[:, None] == positions
    if not factor.varies:
        return bool(((empty & picked).any(axis=0) | ~picked.any(axis=0)).all())
    telling = empty & (empty != choices.available).any(axis=1, keepdims=True)
    return bool((telling & picked).any() and (telling.any(axis=1) & ~(telling & picked).any(axis=1)).any())


def _part(
    text: str,
    coefficient: str,
    data: str,
    factors: tuple[Treatment, ...],
    alternatives: tuple[int, ...],
    separate: bool,
    choices: Choices,
    names: dict[str, int],
) -> Part:
    """Name a term's parameters, as in `b_purpose[car, work]`, and add the new ones to `names`."""
    labels = [factor.labels(first_level=False) for factor in factors]
    count = prod(map(len, labels)) * (len(alternatives) if separate else 1)
    remedy = "Use fewer features or categories, or write a utility with fewer terms."
    limits.refuse_above(limits.PARAMETERS, len(names) + count, "parameters", remedy)
    parameters = np.empty((len(alternatives), prod(map(len, labels))), np.int64)
    for column, combination in enumerate(product(*labels)):
        for row, alternative in enumerate(alternatives):
            index = ", ".join(filter(None, [choices.alternatives[alternative] * separate, *combination]))
            parameters[row, column] = names.setdefault(f"{coefficient}[{index}]" if index else coefficient, len(names))
    return Part(text, None if data == "1" else data, factors, alternatives, parameters)
