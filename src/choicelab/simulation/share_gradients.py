"""How the shares of a chunk respond to a fit's parameters. A sample of its choices is enough for an interval."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from choicelab.arrays import Floats, Integers
from choicelab.data.choices import Choices
from choicelab.data.segments import segment_shares
from choicelab.models.base import Fit
from choicelab.models.estimates import ChoiceFit

_FIRST_SAMPLE_SIZE = 5000
_MIN_SAMPLE_SIZE = 500
_MIN_SEGMENT_SAMPLE_SIZE = 50


class WeightedSample(NamedTuple):
    """Sampled `choices`, their `weights`, and the index of each one's segment among `segment_count`."""

    choices: Choices
    weights: Floats
    segment_indices: Integers
    segment_count: int

    def compute_shares(self, fit: Fit) -> Floats:
        """Return (segments, alternatives)."""
        probabilities = np.exp(fit.log_probabilities(self.choices))
        return segment_shares(self.segment_indices, self.segment_count, probabilities, self.weights)


def sample_choices(
    base: Choices, weights: Floats, segment_indices: Integers, segment_count: int, chunk_index: int
) -> tuple[Choices, Integers]:
    """Return a sample of each segment's choices of positive weight, and their indices. Later chunks give fewer."""
    sample_size = max(_FIRST_SAMPLE_SIZE // (chunk_index + 1), _MIN_SAMPLE_SIZE)
    generator = np.random.default_rng(0)
    if segment_count == 1 and weights.all():
        indices = np.sort(generator.choice(len(base), min(sample_size, len(base)), replace=False))
    else:
        is_counted = (weights > 0) | ~weights.any()
        segment_sizes = np.maximum(np.bincount(segment_indices, is_counted, segment_count), 1)
        chances = max(sample_size / segment_count, _MIN_SEGMENT_SAMPLE_SIZE) / segment_sizes
        indices = np.flatnonzero(is_counted & (generator.random(len(base)) < chances[segment_indices]))
    return Choices.to_predict(base.take(indices).table.detach(), base.schema), indices


def compute_share_gradients(fit: ChoiceFit, samples: Sequence[WeightedSample]) -> Floats:
    """Return the derivatives of the shares by the parameters, as (segments, samples, alternatives, parameters)."""

    def compute_shares(theta: Floats) -> Floats:
        perturbed_fit = fit.at(theta)
        return np.stack([sample.compute_shares(perturbed_fit) for sample in samples], axis=1).ravel()

    shape = (samples[0].segment_count, len(samples), len(fit.alternatives), len(fit.estimate.theta))
    return fit.jacobian(compute_shares).reshape(shape)
