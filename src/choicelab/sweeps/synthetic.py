"""The synthetic data of Barthelemy, Dumont and Carletti (2018), and the best that any model could do on them."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from choicelab.arrays import Floats
from choicelab.data.choices import Choices
from choicelab.frame import Frame
from choicelab.kernels.softmax import softmax
from choicelab.messages import InputError
from choicelab.models.base import Fit, Model
from choicelab.parallel import derive_seed
from choicelab.spec.settings import Settings
from choicelab.sweeps import grids

_FLIPPED = 0.01  # the share of labels that are drawn anew, as scikit-learn's flip_y does
_EXTRA = 40_000  # rows of each class from which its mean and covariance are taken


class Recipe(Settings):
    """Each class is one Gaussian cluster of `make_classification`, with every variable informative."""

    rows: int = Field(default=5000, ge=20, le=10_000_000)
    variables: int = Field(default=100, ge=1, le=1000)
    classes: int = Field(default=2, ge=2, le=100)
    seed: int = 0

    @model_validator(mode="after")
    def _check_corners(self) -> Recipe:
        if self.classes > 2**self.variables:
            raise InputError(
                f"{self.variables} variables give room for {2**self.variables} classes. Use more variables."
            )
        return self

    def clusters(self, extra: int = 0) -> Floats:
        """(classes, rows + extra, variables). The clusters depend on how many rows are drawn."""
        from sklearn.datasets import make_classification

        size, count = self.rows + extra, self.variables
        options = {"n_informative": count, "n_redundant": 0, "n_clusters_per_class": 1, "flip_y": 0, "shuffle": False}
        seed = derive_seed(self.seed, "clusters")
        values, _ = make_classification(
            size * self.classes, count, n_classes=self.classes, random_state=seed, **options
        )
        return values.reshape(self.classes, size, count)

    def priors(self, share: float | None) -> Floats:
        """The first class has the `share`, and the others split the rest."""
        (share,) = grids.shares([1 / self.classes if share is None else share], self.classes)
        return np.append(share, np.full(self.classes - 1, (1 - share) / (self.classes - 1)))

    def table(self, clusters: Floats, share: float | None, discrete: bool) -> dict[str, np.ndarray]:
        generator = np.random.default_rng(derive_seed(self.seed, "rows", share))
        labels = generator.permutation(
            np.searchsorted(np.cumsum(self.priors(share)), (np.arange(self.rows) + 0.5) / self.rows)
        )
        values = clusters[labels, np.arange(self.rows)]
        labels = np.where(
            generator.random(self.rows) < _FLIPPED, generator.integers(self.classes, size=self.rows), labels
        )
        columns = np.ascontiguousarray((np.floor(5 * values + 0.5) if discrete else values).T)
        return {f"x{number}": column for number, column in enumerate(columns, 1)} | {"choice": labels}


def synthetic(
    rows: int = 5000,
    variables: int = 100,
    classes: int = 2,
    share: float | None = None,
    discrete: bool = False,
    seed: int = 0,
) -> Frame:
    """The paper's kind of table: columns x1, x2 and so on, and `choice`, which is 0 for the majority.

    `share` is the majority's, and by default the classes are even. `discrete` gives floor(5x + 0.5).
    """
    recipe = Recipe(rows=rows, variables=variables, classes=classes, seed=seed)
    return Frame(recipe.table(recipe.clusters(), share, discrete))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _CeilingFit(Fit):
    features: tuple[str, ...]
    ceiling: Ceiling

    def _log_probabilities(self, choices: Choices) -> Floats:
        known, columns = self.ceiling, [int(name[1:]) - 1 for name in self.features]
        values = np.array([choices.values(name) for name in self.features])
        factors = np.linalg.cholesky(known.covariances[:, columns][:, :, columns])
        whitened = np.linalg.inv(factors) @ (values - known.means[:, columns, None])
        sizes = np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
        probabilities = softmax((np.log(known.priors) - sizes)[:, None] - (whitened**2).sum(axis=1) / 2)[0]
        return np.log((1 - _FLIPPED) * probabilities + _FLIPPED / len(known.priors))


class Ceiling(Model):
    """A quadratic discriminant that knows each class's Gaussian from a large extra sample.

    It learns nothing from the training choices but which variables they have, so it shows what hiding costs by itself.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)
    kind: ClassVar[str] = "ceiling"
    complexity: ClassVar[float] = np.inf

    means: np.ndarray
    covariances: np.ndarray
    priors: np.ndarray

    @classmethod
    def of(cls, recipe: Recipe) -> tuple[Ceiling, Floats]:
        """For even classes, with the rows that are left for tables."""
        most = 10**7 // recipe.classes // recipe.variables + 5 * recipe.variables
        rows, extra = np.split(recipe.clusters(min(_EXTRA, most)), [recipe.rows], axis=1)
        covariances = np.array([np.atleast_2d(np.cov(own.T)) for own in extra])
        return cls(means=extra.mean(axis=1), covariances=covariances, priors=recipe.priors(None)), rows.copy()

    def discretised(self) -> Ceiling:
        """Rounding to whole numbers adds a variance of 1/12."""
        return self.replace(means=5 * self.means, covariances=25 * self.covariances + np.eye(self.means.shape[1]) / 12)

    def train(self, choices: Choices, seed: int) -> _CeilingFit:
        return _CeilingFit(schema=choices.schema, features=choices.features, ceiling=self)
