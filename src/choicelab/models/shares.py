"""The model that knows nothing but how popular each alternative is, and what is available."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from choicelab.arrays import Flags, Floats, Integers
from choicelab.data.choices import Choices
from choicelab.data.model_inputs import ModelInput
from choicelab.models.base import Fit, Model
from choicelab.prediction.fast_paths import FastPaths


def log_shares(chosen: Integers, available: Flags, weights: Floats) -> Floats:
    """The constants of a logit that reproduce the observed shares. One that nobody chose counts half a choice."""
    counts = np.bincount(chosen, weights, available.shape[1])
    counts[counts == 0] = 0.5
    odds = counts / counts.sum()
    if available.all():
        return np.log(odds)
    offered = available * 1.0
    for _ in range(200):
        exposure = (weights / (offered @ odds)) @ offered
        before, odds = odds, np.where(exposure > 0, counts / np.maximum(exposure, 1e-300), odds)
        odds /= odds.sum()
        if np.allclose(odds, before, rtol=1e-8, atol=0):
            break
    return np.log(odds)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SharesFit(Fit):
    constants: Floats

    def _log_probabilities(self, choices: Choices) -> Floats:
        return self._normalised(self.constants[:, None], choices.available)

    def select_fast_paths(self) -> FastPaths:
        return FastPaths(offsets_scale_odds=True)

    def list_inputs(self) -> list[ModelInput]:
        return []

    def absorb_offsets(self) -> Self:
        return self if self.offsets is None else replace(self, constants=self.constants + self.offsets, offsets=None)

    def _list_coefficients(self) -> dict[str, float]:
        constants = self.constants - self.constants[0]
        return {f"asc[{name}]": constant for name, constant in zip(self.alternatives[1:], constants[1:], strict=True)}


class Shares(Model):
    """The baseline that every other model must beat."""

    kind: ClassVar[str] = "shares"
    complexity: ClassVar[float] = 0
    uses_features: ClassVar[bool] = False

    def train(self, choices: Choices, seed: int) -> SharesFit:
        constants = log_shares(choices.chosen, choices.available, choices.weights)
        return SharesFit(schema=choices.schema, constants=constants)
