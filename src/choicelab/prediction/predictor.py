"""`Predictor`: every public way to apply a fit goes through its `predict_utilities`."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from choicelab.arrays import Floats, Integers
from choicelab.data.choices import Choices
from choicelab.data.conformance import ConformedTable
from choicelab.data.table import Table
from choicelab.kernels.screening import MISSING
from choicelab.kernels.tape import NotTraceableError
from choicelab.prediction.binding import Binding
from choicelab.prediction.checker import InputChecker
from choicelab.prediction.fast_paths import FastPaths, Predictable
from choicelab.prediction.review import Extrapolate, Review
from choicelab.prediction.scenario import Scenario
from choicelab.prediction.statistics import InputStatistics
from choicelab.prediction.tracing import Trace


class Prediction(NamedTuple):
    """(alternatives, choices) `utilities` for the fit's `errors`, and the `statistics` that must still be reviewed."""

    utilities: Floats
    statistics: InputStatistics


class Predictor:
    """Applies `fit`, under the scenario of `changes`, to the rows of tables that have the columns of `header`.

    With `use_tracing`, a wide table takes the compiled path where the fit has one. That pays from the second call on,
    or on a large table.
    """

    def __init__(
        self,
        fit: Predictable,
        header: Table,
        changes: Sequence[str] = (),
        extrapolate: Extrapolate = False,
        use_tracing: bool = True,
    ) -> None:
        self.fit = fit
        self.binding = Binding.from_header(fit.schema, fit.get_contract(header.names), header.names, header.name)
        self.scenario = Scenario.from_texts(changes, self.binding)
        self.checker = InputChecker(self.binding, self.scenario)
        self.review = Review.from_option(self.checker, extrapolate)
        self.trace: Trace | None = None
        self._can_trace = use_tracing and not fit.schema.situation

    def __getstate__(self) -> dict[str, Any]:
        """A trace holds closures, so each process makes its own."""
        return {name: value for name, value in vars(self).items() if name != "fast_paths"} | {"trace": None}

    @cached_property
    def fast_paths(self) -> FastPaths:
        return self.fit.select_fast_paths() or FastPaths()

    def list_source_names(self, expressions: Iterable[str] = ()) -> Collection[str] | None:
        """Return the table's columns that prediction and the conformed `expressions` need, or None for all."""
        if self.fit.select_fast_paths() is None:
            return None  # a fit with its own probabilities may read anything
        variables = self.binding.variables
        names = self.scenario.list_dependencies(variables).union(*map(variables.list_dependencies, expressions))
        return self.binding.list_source_names(names)

    def read_choices(self, source: Table | Choices, is_observed: bool = False) -> Choices:
        """Return the choices of a table with this header, conformed. `is_observed` is as for `Choices.read_as`."""
        if isinstance(source, Choices):
            return source.read_as(self.binding.conform_table(source.source_table), self.fit.schema, is_observed)
        return Choices.to_predict(self.binding.conform_table(source), self.fit.schema)

    def predict_utilities(self, base: Choices, draw_uniforms: Callable[[Choices], Floats] | None = None) -> Prediction:
        """Return the utilities of the conformed choices `base` under the scenario.

        With `draw_uniforms`, which gives a number for the person behind each choice, random coefficients are drawn.
        Otherwise they are averaged over.
        """
        counts = self.checker.create_counts()
        table = base.source_table
        results = None
        if self._can_trace and isinstance(table, ConformedTable) and base.is_whole_table:
            results = self._run_trace(table, counts)
        if results is None:
            utilities = self._compute_utilities(base, counts, draw_uniforms)
        else:
            utilities = results[:-1]
            if results[-1].any():
                flagged = np.flatnonzero(results[-1])
                flagged_choices = Choices.to_predict(table.take(flagged), self.fit.schema)
                utilities[:, flagged] = self._compute_utilities(flagged_choices, counts, draw_uniforms)
        available = utilities > -np.inf if counts[:, MISSING:].any() else None
        return Prediction(utilities, self.checker.build_statistics(base, counts, available))

    def compute_probabilities(self, utilities: Floats) -> Floats:
        """Return (alternatives, choices) from the `utilities` of a prediction without drawn coefficients."""
        return self.fast_paths.errors.compute_probabilities(utilities)

    def create_statistics(self) -> InputStatistics:
        """Return the statistics of no rows, to add those of each prediction to."""
        return InputStatistics("", 0, self.checker.create_counts())

    def describe_unused_changes(self, expressions: Iterable[str] = ()) -> list[str]:
        """Return a note on each change that neither the fit, another change nor one of `expressions` depends on."""
        if not self.scenario.changes or self.fit.select_fast_paths() is None:
            return []
        variables = self.binding.variables
        used_names = set(self.binding.contract.by_name).union(*map(variables.list_dependencies, expressions))
        all_changes = self.scenario.changes + self.scenario.availability_changes
        return [
            f'The {change.location} has no effect, because the model does not use "{change.name}".'
            for change in self.scenario.changes
            if change.name not in used_names
            and not any(
                change.name in variables.list_dependencies(other.value)
                for other in all_changes
                if other.name != change.name
            )
        ]

    def apply_scenario(self, base: Choices) -> Choices:
        return self.scenario.apply_changes(base, self.binding.contract)

    def _compute_utilities(
        self, base: Choices, counts: Integers, draw_uniforms: Callable[[Choices], Floats] | None
    ) -> Floats:
        choices = self.apply_scenario(base)
        self.checker.count_statuses(choices, counts)
        if draw_uniforms is not None and self.fast_paths.draw_utilities is not None:
            return self.fast_paths.draw_utilities(choices, draw_uniforms(base))
        if self.fast_paths.compute_utilities is not None:
            return self.fast_paths.compute_utilities(choices)
        return np.ascontiguousarray(self.fit.log_probabilities(choices).T, np.float64)

    def _run_trace(self, table: ConformedTable, counts: Integers) -> Floats | None:
        if self.trace is None and self.fast_paths.trace_utilities is not None:
            try:
                self.trace = Trace(self.checker, self.fast_paths.trace_utilities, table)
            except NotTraceableError:
                self._can_trace = False
        return None if self.trace is None else self.trace.run_table(table, counts)
