"""Logistic regression with a penalty: ridge (L2) and lasso (L1)."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field

from choicelab.arrays import Flags, Floats, Integers, Singles
from choicelab.data.choices import Choices
from choicelab.data.encoding import Encoding, rows_of
from choicelab.data.splits import inner_folds, split
from choicelab.estimation.penalised import Regression
from choicelab.models.base import gathered, loss
from choicelab.models.tuning import Classifier, ClassifierFit, masked, untuned
from choicelab.parallel import thread_map


def linear_scores(matrix: Any, coefficients: Floats, origin: Floats | float = 0) -> Floats:
    """(choices, alternatives). A single row of coefficients is for the second of two alternatives."""
    pieces = [coefficients[:, :-1] @ matrix[start : start + 2048].T for start in range(0, matrix.shape[0], 2048)]
    scores = np.hstack(pieces) + (coefficients[:, -1] + (coefficients[:, :-1] * origin).sum(axis=1))[:, None]
    return (np.vstack([np.zeros(scores.shape[1]), scores]) if len(scores) == 1 else scores).T


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RegressionFit(ClassifierFit):
    coefficients: Floats

    def _scores(self, matrix: Singles) -> Floats:
        return linear_scores(matrix, self.coefficients)

    def absorb_offsets(self) -> Self:
        if self.offsets is None:
            return self
        coefficients = self.coefficients.copy()
        coefficients[:, -1] += (self.offsets - self.offsets[0])[-len(coefficients) :]
        return replace(self, coefficients=coefficients, offsets=None)

    def _list_coefficients(self) -> dict[str, float]:
        """In the units of the data."""
        centre, scale = self.encoding.scaling
        slopes = self.coefficients[:, : len(scale)] / scale
        values = np.column_stack([self.coefficients[:, -1] - slopes @ centre, slopes])
        columns = ["asc", *(f"b_{name}" for name in self.encoding.names)]
        names = [f"{column}[{name}]" for column in columns for name in self.alternatives[-len(values) :]]
        return dict(zip(names, values.T.ravel().tolist(), strict=True))


class _Penalised(Classifier):
    """`penalty` multiplies the coefficients' norm against the summed log-likelihood: scikit-learn's 1 / C."""

    _solve: ClassVar[Any]
    _ratio: ClassVar[float]  # between one penalty that is tried and the next
    complexity: ClassVar[float] = 2.5

    penalty: float | None = Field(default=None, ge=0)

    def _arranged(self, choices: Choices) -> Integers | slice:
        return slice(None)  # the optimum is the same in any order

    @abstractmethod
    def _strongest(self, count: int) -> float:
        """A penalty that leaves next to nothing of the coefficients."""

    def _learn(self, choices: Choices, seed: int) -> tuple[RegressionFit, Floats]:
        encoding = Encoding.learn(choices)
        # Unscaled columns are centred too: a year would need a constant too large for single precision.
        (centre, scale), summary = encoding.scaling, encoding.summary
        centred = replace(encoding, standardised=True, summary=replace(summary, deviation=scale))
        matrix, origin = centred.compact(choices)
        whole = Regression(matrix, origin, choices)
        penalty, start, held_out = self.penalty, whole.start, untuned(choices)
        if penalty is None:
            folds = inner_folds(choices, seed, self._rows_wanted)
            penalty, start, held_out = self._tune(folds, matrix, origin, choices)
        coefficients = self._solve(whole, penalty, start, 1e-3)
        coefficients[:, -1] -= coefficients[:, : len(scale)] @ (summary.mean - centre)
        tuned = {"penalty": penalty} if self.penalty is None else {}
        return RegressionFit(schema=choices.schema, encoding=encoding, coefficients=coefficients, tuned=tuned), held_out

    def _tune(self, folds: list[Flags], matrix: Any, origin: Floats, choices: Choices) -> tuple[float, Floats, Floats]:
        """Ease the penalty step by step, each fit starting from the last, until that stops helping."""
        regressions = [Regression(rows_of(matrix, ~held), origin, split(choices, held)[0]) for held in folds]
        points = [regression.start for regression in regressions]
        parts = [(rows_of(matrix, held), choices.available[held]) for held in folds]
        penalty, ratio = self._strongest(len(choices)), self._ratio ** (1 / self.budget)
        best, least, failures = (penalty, points[0], untuned(choices)), np.inf, 0
        while failures < 2 * self.budget and penalty > 1e-3:
            jobs = [(regression, penalty, point, 0.02) for regression, point in zip(regressions, points, strict=True)]
            points = thread_map(lambda job: self._solve(*job), jobs)
            scores = [
                masked(linear_scores(data, point, origin), offered)
                for (data, offered), point in zip(parts, points, strict=True)
            ]
            value = loss(held_out := gathered(choices, folds, scores), choices)
            failures = 0 if value < least - 2e-5 else failures + 1
            if value < least:
                best, least = (penalty, points[0], held_out), value
            penalty /= ratio
        return best


class Ridge(_Penalised):
    """Logistic regression with an L2 penalty."""

    kind: ClassVar[str] = "ridge"
    _ratio: ClassVar[float] = 3.0
    _solve: ClassVar[Any] = staticmethod(Regression.ridge)

    def _strongest(self, count: int) -> float:
        return min(count, 3000)


class Lasso(_Penalised):
    """Logistic regression with an L1 penalty, which sets weak coefficients to exactly zero."""

    kind: ClassVar[str] = "lasso"
    _ratio: ClassVar[float] = 2.0
    _solve: ClassVar[Any] = staticmethod(Regression.lasso)

    def _strongest(self, count: int) -> float:
        return float(np.sqrt(count))
