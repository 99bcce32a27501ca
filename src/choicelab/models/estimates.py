"""The fit of a discrete choice model: its estimates, their errors, and what follows from them."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from choicelab.arrays import Floats
from choicelab.data.choices import Choices
from choicelab.data.model_inputs import ModelInput, TrainingRange
from choicelab.data.specification import Specification
from choicelab.estimation.error_terms import GUMBEL_ERRORS, ErrorTerms
from choicelab.estimation.inference import Estimate, delta_errors
from choicelab.frame import Frame
from choicelab.messages import InputError
from choicelab.models.base import PARAMETER_COLUMNS, Fit
from choicelab.models.ratios import Tastes, value_of
from choicelab.prediction.fast_paths import FastPaths, TracedStage


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ChoiceFit(Fit):
    """`names` are those of the reported parameters, which `reported` computes from the estimated ones.

    `details` are the family's own statistics. `simulation_errors` are in the estimated parameters, a row for each
    other set of draws that was tried. `offset_gradients`, (alternatives, parameters), say how the calibrated `offsets`
    would differ under other estimates.
    """

    names: tuple[str, ...]
    estimate: Estimate
    details: dict[str, float] | None = None
    simulation_errors: Floats | None = None
    offset_gradients: Floats | None = None

    @abstractmethod
    def tastes(self) -> list[Tastes]: ...

    def reported(self, theta: Floats) -> Floats:
        return theta

    def at(self, theta: Floats) -> ChoiceFit:
        """The same model with other values of its parameters, and if it was calibrated, with the same shares."""
        offsets = self.offsets
        if offsets is not None and self.offset_gradients is not None:
            offsets = offsets + self.offset_gradients @ (theta - self.estimate.theta)
        return replace(self, estimate=replace(self.estimate, theta=theta), offsets=offsets)

    @abstractmethod
    def _find_constants(self) -> dict[int, list[int]]:
        """Return, by alternative, indices in theta such that adding a number to each adds it to just that utility."""

    @cached_property
    def _offset_layout(self) -> tuple[int, dict[int, list[int]]]:
        """The alternative that offsets are reported against, and the constants of the others that can hold theirs."""
        constants = {} if self.calibration_targets is None else self._find_constants()
        alternatives = range(len(self.alternatives))
        base = min(
            alternatives, key=lambda index: (index in constants, self.estimate.free[constants.get(index, [])].any())
        )
        return base, {index: parameters for index, parameters in constants.items() if index != base}

    def absorb_offsets(self) -> Self:
        if self.offsets is None:
            return self
        base, constants = self._offset_layout
        theta = self.estimate.theta.copy()
        offsets = self.offsets - self.offsets[base]
        for alternative, parameters in constants.items():
            theta[parameters] += offsets[alternative]
            offsets[alternative] = 0
        return replace(self, estimate=replace(self.estimate, theta=theta), offsets=offsets, offset_gradients=None)

    def _list_reported_values(self, theta: Floats) -> dict[str, float]:
        """Return the rows of `parameters` at `theta`."""
        if self.offsets is None:
            return dict(zip(self.names, self.reported(theta).tolist(), strict=True))
        fit = self.at(theta).absorb_offsets()
        base, constants = self._offset_layout
        unabsorbed = [index for index in range(len(self.alternatives)) if index != base and index not in constants]
        return dict(zip(self.names, fit.reported(fit.estimate.theta), strict=True)) | fit._list_offsets(unabsorbed)

    def jacobian(self, function: Callable[[Floats], Floats]) -> Floats:
        """The derivatives of a function of the estimated parameters, for the delta method."""
        theta, errors = self.estimate.theta, self.estimate.covariances
        steps = np.zeros(len(theta)) if errors is None else 1e-3 * np.sqrt(errors.classical.diagonal())
        centre = function(theta)
        columns = [
            (function(theta + move) - centre) / move.sum() if move.any() else 0 * centre for move in np.diag(steps)
        ]
        return np.array(columns).reshape(len(theta), len(centre)).T

    def list_inputs(self) -> list[ModelInput]:
        return [each for specification in self._specifications for each in specification.list_inputs()]

    def list_training_ranges(self) -> list[TrainingRange]:
        return [each for specification in self._specifications for each in specification.list_training_ranges()]

    @property
    @abstractmethod
    def _specifications(self) -> Sequence[Specification]: ...

    def value_of(self, variable: str, per: str, scale: float = 1.0) -> Frame:
        """What a unit of one variable is worth in another, such as time in money, with a 95% interval.

        The two may be variables or parameters. Where tastes are random, quantiles describe their spread.
        """
        return value_of(self, variable, per, scale)

    @property
    def values(self) -> Frame:
        """The ratios that [behaviour] asks for, where the utility has both variables."""
        frames = []
        for variable, ratio in self.schema.behaviour.value_of.items():
            with suppress(InputError):
                frames.append(self.value_of(variable, ratio.per, ratio.scale))
        return Frame(pl.concat(frames, how="diagonal_relaxed")) if frames else Frame()

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"value_of": self.values.to_dicts()}

    @property
    def converged(self) -> bool:
        return self.estimate.converged

    @cached_property
    def _jacobian(self) -> Floats:
        theta = self.estimate.theta
        if self.offsets is not None:
            return self.jacobian(lambda theta: np.array(list(self._list_reported_values(theta).values())))
        return np.diag(self.estimate.free * 1.0) if self.reported(theta) is theta else self.jacobian(self.reported)

    @property
    def covariance(self) -> Floats:
        """Of the reported parameters: clustered if there are groups, else robust."""
        if self.estimate.covariances is None:
            raise InputError("this fit was made for validation and has no covariance. Make one with model.fit().")
        return self._jacobian @ self.estimate.covariances.preferred @ self._jacobian.T

    @property
    def parameters(self) -> Frame:
        """`se` is clustered if there are groups, else robust. A parameter that is not free has no errors."""
        reported_values = self._list_reported_values(self.estimate.theta)
        values = np.array(list(reported_values.values()), float)
        errors = self.estimate.covariances
        columns = dict.fromkeys(list(PARAMETER_COLUMNS)[2:], np.full(len(values), np.nan))
        if errors is not None:
            matrices = zip(columns, (errors.preferred, errors.classical, errors.robust), strict=True)
            columns = {name: delta_errors(self._jacobian, matrix) for name, matrix in matrices}
        columns = {name: np.where(column > 0, column, np.nan) for name, column in columns.items()}
        z = values / columns["se"]
        margin = columns["se"] * (np.nan if errors is None else errors.critical_value)
        columns |= {
            "z": z,
            "p_value": z if errors is None else errors.compute_p_values(z),
            "low": values - margin,
            "high": values + margin,
        }
        if self.simulation_errors is not None:
            columns["simulation_error"] = np.sqrt(((self.simulation_errors @ self._jacobian.T) ** 2).mean(axis=0))
        return Frame({"name": list(reported_values), "estimate": values, **columns}, nan_to_null=True)

    @property
    def statistics(self) -> dict[str, Any]:
        statistics, count, errors = super().statistics, int(self.estimate.free.sum()), self.estimate.covariances
        value, null = statistics["log_likelihood"], statistics["null_log_likelihood"] or np.nan
        statistics |= {
            "adjusted_rho_squared": 1 - (value - count) / null,
            "free_parameters": count,
            "aic": 2 * count - 2 * value,
            "bic": count * float(np.log(statistics["choices"])) - 2 * value,
            "iterations": self.estimate.iterations,
        }
        if errors is not None and errors.clustered is not None:
            statistics["clusters"] = errors.clusters
        return statistics | (self.details or {})


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LogitFit(ChoiceFit):
    """The utility's coefficients come first in theta, here and in the families that build on it."""

    specification: Specification

    def _log_probabilities(self, choices: Choices) -> Floats:
        return self._errors.compute_log_probabilities(self._compute_utilities(choices))

    @property
    def _errors(self) -> ErrorTerms:
        return GUMBEL_ERRORS

    def _compute_utilities(self, choices: Choices) -> Floats:
        return self._shifted(self.specification.utilities(choices, self.estimate.theta))

    def _trace_utilities(self, choices: Choices, available: Sequence[Any]) -> TracedStage:
        offsets = np.zeros(len(available)) if self.offsets is None else self.offsets
        return TracedStage(self.specification.trace_utilities(choices, self.estimate.theta, offsets, available))

    def select_fast_paths(self) -> FastPaths:
        errors = self._errors
        return FastPaths(errors, self._compute_utilities, None, self._trace_utilities, errors is GUMBEL_ERRORS)

    @property
    def _specifications(self) -> Sequence[Specification]:
        return [self.specification]

    def _find_constants(self) -> dict[int, list[int]]:
        return {alternative: [parameter] for alternative, parameter in self.specification.find_constants().items()}

    @property
    def _own(self) -> Floats:
        return self.estimate.theta[len(self.specification.names) :]

    def tastes(self) -> list[Tastes]:
        return [Tastes("", self.specification, self.estimate.theta[: len(self.specification.names), None])]
