"""The matrix that a classifier sees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from choicelab import limits
from choicelab.arrays import Flags, Floats, Integers, Singles
from choicelab.data.choices import Choices
from choicelab.data.model_inputs import ModelInput, TrainingRange
from choicelab.data.treatment import Treatment, feature_treatments
from choicelab.kernels.columns import Summary, locate, read, summarise
from choicelab.kernels.compile import kernel
from choicelab.kernels.sparse import sparse_columns, sparse_pays
from choicelab.spec.syntax import quoted

_BLOCK = 2048
_LIMIT = 1e15  # of a scaled value, so that the product of two stays finite in single precision


@dataclass(frozen=True)
class Encoding:
    """Each feature's columns, for each alternative where it varies, and then a flag of availability for each.

    Only those columns are `kept` that varied in training. A column whose `owner` is unavailable takes its mean.
    """

    treatments: tuple[Treatment, ...]
    names: tuple[str, ...]
    kept: Integers
    owners: Integers
    summary: Summary
    standardised: bool

    @classmethod
    def learn(cls, choices: Choices, features: Sequence[str] | None = None, availability: bool = True) -> Encoding:
        treatments = feature_treatments(choices, choices.features if features is None else features)
        _check_size(treatments, choices)
        names, owners = [], []
        for treatment in treatments:
            for owner in range(len(choices.alternatives)) if treatment.varies else [-1]:
                for label in treatment.labels(_every_level(treatment)):
                    parts = [choices.alternatives[owner]] * treatment.varies + [label] * bool(label)
                    names.append(f"{treatment.variable}[{', '.join(parts)}]" if parts else treatment.variable)
                    owners.append(owner)
        names += [f"available[{name}]" for name in choices.alternatives]
        all_owners = np.array(owners + [-1] * len(choices.alternatives), np.int64)
        columns = [*_columns(treatments, choices), *choices.available.T]
        summary = summarise(columns, all_owners, choices.available, choices.weights)
        kept = np.flatnonzero(summary.deviation[: None if availability else len(owners)] > 0)
        return cls(
            treatments,
            tuple(names[position] for position in kept),
            kept,
            all_owners[kept],
            summary.take(kept),
            choices.schema.scaling == "standard",
        )

    @property
    def scaling(self) -> tuple[Floats, Floats]:
        """What is subtracted from each column, and what it is then divided by."""
        mean = self.summary.mean
        return (mean, self.summary.deviation) if self.standardised else (0 * mean, np.ones(len(mean)))

    def matrix(self, choices: Choices) -> Singles:
        """(choices, columns), stored column by column. With no feature left there is one column of zeros."""
        columns = self._kept(choices, choices.available.T)
        mean, (centre, scale) = self.summary.mean, self.scaling
        matrix = np.empty((len(self.kept), len(choices)), np.float32)
        places = locate(columns)
        _fill(places, self.owners, np.ascontiguousarray(choices.available.T), mean, centre, 1 / scale, matrix)
        return matrix.T if len(matrix) else np.zeros((len(choices), 1), np.float32)

    def compact(self, choices: Choices) -> tuple[Any, Floats]:
        """The matrix less an origin for each column, and the origins. If most columns are rare flags, it is sparse."""
        summary, flags, (centre, scale) = self.summary, self.summary.flags, self.scaling
        if not sparse_pays(len(flags), lambda: np.where(flags, summary.mean, 1).sum()):
            return self.matrix(choices), np.zeros(max(len(flags), 1))
        rows, values = [], []
        for place, column in enumerate(self.offered_columns(choices, choices.available.T)):
            column = column if flags[place] else column - centre[place]
            rows.append(np.flatnonzero(column))
            values.append((column[rows[-1]] / scale[place]).astype(np.float32))
        return sparse_columns(rows, values, len(choices)), -centre * flags / scale

    def offered_columns(self, choices: Choices, offered: Any) -> Iterator[Floats]:
        """The columns of the matrix, unscaled. `offered` has each alternative's availability."""
        for column, owner, mean in zip(self._kept(choices, offered), self.owners, self.summary.mean, strict=True):
            yield column if owner < 0 else np.where(offered[owner], column, mean)

    def held_out(self, choices: Choices, folds: list[Flags]) -> list[Singles]:
        return [self.matrix(choices.take(np.flatnonzero(held))) for held in folds]

    def _kept(self, choices: Choices, offered: Any) -> list[Floats]:
        columns = [*_columns(self.treatments, choices), *offered]
        return [columns[position] for position in self.kept]

    def trace_matrix(self, choices: Choices, available: Sequence[Any]) -> list[Any]:
        """Return the columns of `matrix` element by element, as a tape can record them."""
        columns = zip(self.offered_columns(choices, available), *self.scaling, strict=True)
        scaled_columns = [(column - centre) * (1 / scale) for column, centre, scale in columns]
        return [np.minimum(np.maximum(column, -_LIMIT), _LIMIT) for column in scaled_columns] or [0.0]

    def list_inputs(self, alternative_count: int) -> list[ModelInput]:
        alternatives = tuple(range(alternative_count))
        return [ModelInput(quoted(treatment.variable), alternatives, treatment) for treatment in self.treatments]

    def list_training_ranges(self, alternative_count: int) -> list[TrainingRange]:
        """Return the range of each numeric feature that varied in training, over all alternatives."""
        training_ranges = []
        start = 0
        for treatment in self.treatments:
            width = len(treatment.labels(_every_level(treatment)))
            stop = start + width * (alternative_count if treatment.varies else 1)
            indices = np.flatnonzero(np.isin(self.kept, range(start, stop, max(width, 1))))
            if treatment.levels is None and len(indices):
                alternatives = self.owners[indices].tolist() if treatment.varies else range(alternative_count)
                low = self.summary.low[indices].min()
                high = self.summary.high[indices].max()
                training_ranges.append(TrainingRange(quoted(treatment.variable), tuple(alternatives), low, high))
            start = stop
        return training_ranges


def rows_of(matrix: Any, rows: Flags) -> Any:
    """`matrix[rows]` for a sparse matrix, or for one that is and stays stored column by column."""
    return matrix.T.compress(rows, axis=1).T if isinstance(matrix, np.ndarray) else matrix[np.flatnonzero(rows)]


def _check_size(treatments: tuple[Treatment, ...], choices: Choices) -> None:
    widths = {
        treatment.variable: len(treatment.labels(_every_level(treatment)))
        * len(choices.alternatives) ** treatment.varies
        for treatment in treatments
    }
    widest, total = max(widths, key=lambda name: widths[name], default=""), sum(widths.values())
    remedy = f'"{widest}" makes {widths.get(widest, 0):,} columns. Merge its categories, or use fewer features.'
    limits.refuse_above(limits.FEATURE_COLUMNS, total, "columns of features", remedy)
    limits.refuse_above(limits.CELLS, total * len(choices), "choices times columns of features", remedy)


def _every_level(treatment: Treatment) -> bool:
    """Two levels need only one column."""
    return len(treatment.levels or ()) != 2


def _columns(treatments: tuple[Treatment, ...], choices: Choices) -> list[Floats]:
    return [
        column
        for treatment in treatments
        for alternative in range(len(choices.alternatives) if treatment.varies else 1)
        for column in treatment.columns(choices, alternative, _every_level(treatment))
    ]


@kernel
def _fill(
    places: Integers, owners: Integers, masks: Flags, mean: Floats, centre: Floats, factor: Floats, matrix: Singles
) -> None:
    buffer = np.empty(_BLOCK)
    for start in range(0, masks.shape[1], _BLOCK):
        values = buffer[: min(_BLOCK, masks.shape[1] - start)]
        for column in range(len(places)):
            read(places, column, start, values)
            everywhere, mask, line = owners[column] < 0, masks[max(owners[column], 0), start:], matrix[column, start:]
            usual, origin, unit = mean[column], centre[column], factor[column]
            for row in range(len(values)):
                value = ((values[row] if everywhere | mask[row] else usual) - origin) * unit
                line[row] = -_LIMIT if value < -_LIMIT else _LIMIT if value > _LIMIT else value
