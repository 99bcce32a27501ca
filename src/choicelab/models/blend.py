"""A blend of other models, weighted by how they do on choices held out inside the training data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, ClassVar

import numpy as np
from pydantic import InstanceOf

from choicelab.arrays import Floats
from choicelab.data.choices import Choices
from choicelab.data.model_inputs import ModelInput, TrainingRange
from choicelab.kernels.softmax import log_softmax
from choicelab.kernels.tape import NotTraceableError
from choicelab.messages import InputError, located
from choicelab.models.base import Fit, Model
from choicelab.models.tuning import pool_weights
from choicelab.parallel import thread_map
from choicelab.prediction.fast_paths import FastPaths, TracedStage
from choicelab.spec.schema import Names

_NEGLIGIBLE = 0.02
_PRIOR = 5.0


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BlendFit(Fit):
    """The weighted sum of the members' log-probabilities, normalised."""

    members: dict[str, Fit]
    weights: dict[str, float]

    def _log_probabilities(self, choices: Choices) -> Floats:
        return self._combine_members([fit.log_probabilities(choices).T for fit in self.members.values()])

    def _combine_members(self, predictions: list[Floats]) -> Floats:
        by_name = {name: own.T for name, own in zip(self.members, predictions, strict=True)}
        return log_softmax(self._shifted(combined(self.weights, by_name).T))

    def _trace_utilities(self, choices: Choices, available: Sequence[Any]) -> TracedStage:
        member_paths = [fit.select_fast_paths() or FastPaths() for fit in self.members.values()]
        stages = []
        for paths in member_paths:
            if paths.trace_utilities is None:
                raise NotTraceableError("a member of the blend cannot be traced")
            stages.append(paths.trace_utilities(choices, available))
        boundaries = list(accumulate(len(stage.outputs) for stage in stages[:-1]))

        def compute_utilities(outputs: Floats) -> Floats:
            predictions = []
            for paths, stage, member_outputs in zip(member_paths, stages, np.split(outputs, boundaries), strict=True):
                utilities = stage.compute_utilities(member_outputs) if stage.compute_utilities else member_outputs
                predictions.append(paths.errors.compute_log_probabilities(utilities))
            return self._combine_members(predictions)

        return TracedStage([output for stage in stages for output in stage.outputs], compute_utilities)

    def select_fast_paths(self) -> FastPaths | None:
        if any(fit.select_fast_paths() is None for fit in self.members.values()):
            return None
        return FastPaths(trace_utilities=self._trace_utilities, offsets_scale_odds=True)

    def list_inputs(self) -> list[ModelInput] | None:
        member_inputs = [fit.list_inputs() for fit in self.members.values()]
        return None if None in member_inputs else [each for inputs in member_inputs for each in inputs or ()]

    def list_training_ranges(self) -> list[TrainingRange]:
        return [each for fit in self.members.values() for each in fit.list_training_ranges()]

    @property
    def holds_rows(self) -> bool:
        return any(fit.holds_rows for fit in self.members.values())

    def _list_coefficients(self) -> dict[str, float]:
        return {f"weight[{name}]": weight for name, weight in self.weights.items()}


class Blend(Model):
    """`models` are the members: names of models beside it or of kinds, or from Python a mapping to models.

    In a comparison they are by default all the other models, whose fits are reused.
    """

    kind: ClassVar[str] = "blend"
    complexity: ClassVar[float] = 10

    models: Names | dict[str, InstanceOf[Model]] = ()

    @property
    def members(self) -> dict[str, Model]:
        if not isinstance(self.models, dict) or not self.models:
            raise InputError(
                'a blend on its own needs its members, as in Blend(models={"a": Logit(), "b": Network()}).'
            )
        return self.models

    def check(self, choices: Choices) -> None:
        for name, model in self.members.items():
            with located(f'member "{name}"'):
                model.check(choices)

    def variables(self, choices: Choices) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for model in self.members.values() for name in model.variables(choices)))

    def list_inputs(self, choices: Choices) -> list[ModelInput]:
        return [each for model in self.members.values() for each in model.list_inputs(choices)]

    def train(self, choices: Choices, seed: int) -> BlendFit:
        results = thread_map(lambda model: model.rehearse(choices, seed), self.members.values())
        rehearsals = dict(zip(self.members, results, strict=True))
        weights = blend_weights({name: held_out for name, (_, held_out) in rehearsals.items()}, choices)
        return BlendFit(schema=choices.schema, members={name: rehearsals[name][0] for name in weights}, weights=weights)


def blend_weights(held_out: Mapping[str, Floats], choices: Choices) -> dict[str, float]:
    """The weight of each member that earns one, from their predictions for the inner folds."""
    weights = pool_weights(held_out, choices, constants=False, prior=_PRIOR)
    weights = np.where(weights >= _NEGLIGIBLE * weights.max(), np.maximum(weights, 1e-9), 0)
    # The members were noisier on the inner folds than their full fits are, so only the weights' ratios carry over.
    return {name: weight for name, weight in zip(held_out, (weights / weights.sum()).tolist(), strict=True) if weight}


def combined(weights: Mapping[str, float], predictions: Mapping[str, Floats]) -> Floats:
    """The blend's log-probabilities from those of its members, (choices, alternatives) each."""
    return log_softmax(np.sum([weight * predictions[name].T for name, weight in weights.items()], axis=0)).T
