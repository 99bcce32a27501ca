"""A neural network, and the hybrid that puts one beside a utility with the right signs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from numbers import Integral
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from choicelab.arrays import Flags, Floats, Singles
from choicelab.data.choices import Choices
from choicelab.data.encoding import Encoding
from choicelab.data.model_inputs import ModelInput, TrainingRange
from choicelab.data.splits import inner_folds
from choicelab.estimation import network
from choicelab.kernels.softmax import log_softmax
from choicelab.messages import InputError
from choicelab.models.base import Fit
from choicelab.models.network_inputs import Inputs, ramps_along
from choicelab.models.tuning import Classifier, Ensemble, Member, mean_of
from choicelab.prediction.fast_paths import FastPaths, TracedStage
from choicelab.spec.syntax import quoted

_Layers = tuple[Singles, ...]
_Widths = Annotated[
    tuple[Annotated[int, Field(ge=1, le=4096)], ...],
    Field(max_length=20),
    BeforeValidator(lambda value: (value,) if isinstance(value, Integral) else value),
]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NetworkFit(Fit):
    """Each member is a tuple of layers, (outputs, inputs + 1) each. Their probabilities are averaged."""

    inputs: Inputs
    members: tuple[_Layers, ...]

    def _log_probabilities(self, choices: Choices) -> Floats:
        return self._evaluate_members(
            self.inputs.encoding.matrix(choices), choices.available, self.inputs.levers(choices)
        )

    def _evaluate_members(self, matrix: Singles, available: Flags, response_values: Sequence[Floats]) -> Floats:
        batch = self.inputs.batch(matrix, available, response_values)
        each = self._packed.utilities(batch, batch.records(), np.arange(len(batch.inputs)))
        return mean_of([log_softmax(self._shifted(own)) for own in each])

    @cached_property
    def _packed(self) -> network.Members:
        return network.Members.of(self.members)

    def _trace_utilities(self, choices: Choices, available: Sequence[Any]) -> TracedStage:
        features = self.inputs.encoding.trace_matrix(choices, available)
        start = len(available)
        stop = start + len(features)

        def compute_utilities(outputs: Floats) -> Floats:
            matrix = outputs[start:stop].astype(np.float32).T
            return self._evaluate_members(matrix, outputs[:start].T > 0, list(outputs[stop:]))

        return TracedStage([*available, *features, *self.inputs.levers(choices)], compute_utilities)

    def select_fast_paths(self) -> FastPaths:
        return FastPaths(trace_utilities=self._trace_utilities)

    def list_inputs(self) -> list[ModelInput]:
        response_inputs = [
            ModelInput(quoted(response.treatment.variable), (response.alternative,), response.treatment)
            for response in self.inputs.responses
        ]
        return self.inputs.encoding.list_inputs(len(self.alternatives)) + response_inputs

    def list_training_ranges(self) -> list[TrainingRange]:
        """The outer knots of a response are about the 1st and the 97th percentile."""
        ranges = self.inputs.encoding.list_training_ranges(len(self.alternatives))
        for variable in dict.fromkeys(response.treatment.variable for response in self.inputs.responses):
            responses = [response for response in self.inputs.responses if response.treatment.variable == variable]
            knots = np.concatenate([response.knots for response in responses])
            alternatives = tuple(response.alternative for response in responses)
            ranges.append(TrainingRange(quoted(variable), alternatives, knots.min(), knots.max()))
        return ranges


class _Setting(NamedTuple):
    schedule: network.Schedule
    ramps: int


class Network(Classifier):
    """ReLU layers of the `hidden` widths and a softmax, trained by Adam.

    By default each of several members stops early on its own held-out groups, with dropout, and with the weight
    `decay` and the `ramps` on each feature that suit the data. With `early_stopping=False` nothing adapts: what is not
    given is as in scikit-learn's MLPClassifier, and every epoch is run unless a `tolerance` asks for its stopping rule.
    """

    kind: ClassVar[str] = "network"
    complexity: ClassVar[float] = 8.5

    hidden: _Widths = (64, 32)
    members: int | None = Field(default=None, ge=1, le=1000)
    early_stopping: bool = True
    epochs: int | None = Field(default=None, ge=1, le=1_000_000)
    batch: int | None = Field(default=None, ge=1)
    rate: float | None = Field(default=None, gt=0)
    penalty: float = Field(default=1e-4, ge=0)
    decay: float | None = Field(default=None, ge=0)
    dropout: float | None = Field(default=None, ge=0, lt=1)
    tolerance: float = Field(default=0.0, ge=0)
    ramps: int | None = Field(default=None, ge=0, le=100)
    standardise: bool = True

    def _inputs(self, choices: Choices) -> Inputs:
        return Inputs.learn(choices, self._encoding(choices, choices.features), self.early_stopping, {}, 0)

    def _encoding(self, choices: Choices, features: Sequence[str]) -> Encoding:
        encoding = Encoding.learn(choices, features)
        return encoding if self.standardise else replace(encoding, standardised=False)

    def _schedule(self, count: int) -> network.Schedule:
        """The given settings, over those that suit so many choices."""
        usual = network.Schedule(200, 200, 1e-3, self.penalty, 0.0, 0.0, 1.0, 10, self.tolerance)
        if self.early_stopping:
            batch = self.batch or int(np.clip(16 * round(count**0.5 / 12), 32, 256))
            steps = count / batch
            averaging, patience = float(np.clip(4 * steps, 20, 1000)), int(np.clip(800 / steps, 3, 25))
            epochs = int(np.clip(8e6 * self.budget / count, 10, 300))  # so that time grows no faster than the table
            usual = network.Schedule(epochs, batch, 3e-3, self.penalty, 80 / count**0.5, 0.1, averaging, patience)
        given = {key: getattr(self, key) for key in ("epochs", "batch", "rate", "decay", "dropout")}
        return usual._replace(**{key: value for key, value in given.items() if value is not None})

    def _learn(self, choices: Choices, seed: int) -> tuple[NetworkFit, Floats]:
        inputs, setting = self._inputs(choices), _Setting(self._schedule(len(choices)), self.ramps or 0)
        count = self.members or (5 if len(choices) < 300_000 else 2) * self.budget
        folds = [np.zeros(len(choices), bool)]
        if self.early_stopping:
            folds = inner_folds(choices, seed, len(choices))[:count]
        plain = inputs.batch(inputs.encoding.matrix(choices), choices.available, inputs.levers(choices))
        records = plain.records(choices.chosen, choices.weights)
        with_ramps = cache(lambda pieces: replace(plain, ramps=ramps_along(plain.inputs, pieces)) if pieces else plain)

        def train(setting: _Setting, held: Flags, seed: int) -> Member[_Layers]:
            batch, learning, stopping = with_ramps(setting.ramps), np.flatnonzero(~held), np.flatnonzero(held)
            start = network.initial_weights(batch, self.hidden, seed)
            layers, epoch = network.train(batch, records, start, learning, stopping, setting.schedule, seed)
            if not all(np.isfinite(layer).all() for layer in layers):
                raise InputError("the network's training diverged. Lower its rate, or let the features be scaled.")
            (utilities,) = network.Members.of([layers]).utilities(batch, records, stopping)
            return Member(tuple(layers), epoch, log_softmax(utilities).T)

        ensemble = Ensemble(choices, folds, seed, train)
        setting = self._tuned(ensemble, setting, len(choices)) if self.early_stopping else setting
        members = ensemble.members(setting, count)
        epochs = sum(member.steps for member in members) // count
        tuned = {"epochs": epochs, "decay": setting.schedule.decay, "ramps": setting.ramps}
        fit = NetworkFit(
            schema=choices.schema,
            inputs=replace(inputs, ramps=with_ramps(setting.ramps).ramps),
            members=tuple(member.learnt for member in members),
            tuned=tuned if self.early_stopping else {},
        )
        return fit, ensemble.held_out(members)

    def _tuned(self, ensemble: Ensemble[_Setting, _Layers], setting: _Setting, count: int) -> _Setting:
        """First whether ramps help, and then the decay, for as long as more or less of it does."""

        def best(*settings: _Setting) -> _Setting:
            return ensemble.best(settings, 1500 * self.budget)

        def decayed(factor: float) -> _Setting:
            return setting._replace(schedule=setting.schedule._replace(decay=setting.schedule.decay * factor))

        if self.ramps is None:
            setting = best(setting, setting._replace(ramps=int(np.clip(count**0.25 / 1.7, 3, 10))))
        if self.decay is None and count < 20_000 * self.budget**2:
            for factor in (4.0, 0.25, 2.0, 0.5)[: 2 * self.budget]:
                before, setting = setting, best(setting, decayed(factor))
                if setting != before and self.budget == 1:
                    return best(setting, decayed(factor)) if count < 2000 else setting
        return setting


class Hybrid(Network):
    """A utility that responds to each variable of [behaviour] with the declared sign, plus a network for the rest.

    Each response is piecewise linear with up to `pieces` slopes. The network never sees those variables. It sets the
    size of each slope for each chooser, but cannot change its sign.
    """

    kind: ClassVar[str] = "hybrid"
    complexity: ClassVar[float] = 6.5

    pieces: int = Field(default=6, ge=1, le=50)

    def check(self, choices: Choices) -> None:
        if not choices.schema.behaviour.signs:
            raise InputError('a hybrid needs signs to keep. Add, for example, decreasing = ["cost"] under [behaviour].')

    def variables(self, choices: Choices) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*choices.features, *choices.schema.behaviour.signs]))

    def _inputs(self, choices: Choices) -> Inputs:
        signs = {name: sign for name, sign in choices.schema.behaviour.signs.items() if name not in choices.hidden}
        rest = [name for name in choices.features if not choices.variables.sources(name) & set(signs)]
        return Inputs.learn(choices, self._encoding(choices, rest), self.early_stopping, signs, self.pieces)
