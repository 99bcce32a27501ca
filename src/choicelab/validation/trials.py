"""One model on one split, with any failure kept as a result."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from choicelab.arrays import Floats
from choicelab.data.choices import Choices
from choicelab.messages import InputError, located
from choicelab.models.base import Model
from choicelab.models.blend import Blend, blend_weights, combined
from choicelab.models.estimates import LogitFit
from choicelab.parallel import using_jobs
from choicelab.validation.audit import Probes
from choicelab.validation.scores import Predictions


@dataclass(frozen=True)
class Trial:
    """Log-probabilities for the held-out choices, for the audit's probes, and for the inner folds; or an `error`."""

    held_out: Any = None
    probed: Any = None
    inner: Floats | None = None
    tuned: dict[str, float] = field(default_factory=dict)
    coefficients: dict[str, float] = field(default_factory=dict)
    seconds: float = 0.0
    error: str | None = None

    def predictions(self, test: Choices) -> Predictions:
        return Predictions(self.held_out, test.chosen, test.raw_weights)


@dataclass(frozen=True)
class LineUp:
    """The models of a comparison. A blend is not fitted: it is put together from the trials of its members."""

    models: Mapping[str, Model]

    def check(self, choices: Choices, jobs: int | None = None) -> None:
        for name, model in self.fitted.items():
            with using_jobs(jobs), located(f'model "{name}"'):
                model.check(choices)

    def _members(self, blend: str) -> dict[str, str]:
        """Each member's name in the blend and among the fitted models."""
        model = self.models[blend]
        members = model.members if isinstance(model, Blend) else {}
        return {
            name: name if self.models.get(name) == member else f"{name} in {blend}" for name, member in members.items()
        }

    @property
    def fitted(self) -> dict[str, Model]:
        """The models that need a trial of their own, the heaviest first."""
        found = {name: model for name, model in self.models.items() if not isinstance(model, Blend)}
        for blend, model in self.models.items():
            if isinstance(model, Blend):
                found |= {own: model.members[name] for name, own in self._members(blend).items()}
        return dict(sorted(found.items(), key=lambda item: -item[1].complexity))

    def trial(self, name: str, training: Choices, test: Choices, seed: int, probes: Probes | None = None) -> Trial:
        model, started = self.fitted[name], time.perf_counter()
        try:
            blended = any(name in self._members(blend).values() for blend in self.models)
            rehearsed = blended and np.ptp(training.groups) > 0  # a single group has no inner folds
            fit, inner = model.rehearse(training, seed) if rehearsed else (model.train(training, seed), None)
            held_out, probed = fit.log_probabilities(test), None if probes is None else probes.predict(fit)
            if not np.isfinite(held_out[test.available]).all():
                raise InputError("it gave probabilities that are zero or not numbers.")
        except Exception as error:  # whatever went wrong, the other models go on
            return Trial(error=str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}")
        coefficients = {}
        if isinstance(fit, LogitFit):
            coefficients = dict(zip(fit.names, fit.reported(fit.estimate.theta).tolist(), strict=True))
        return Trial(held_out, probed, inner, fit.tuned, coefficients, time.perf_counter() - started)

    def completed(self, trials: Mapping[str, Trial], training: Choices) -> dict[str, Trial]:
        """A trial for each of the models, from those of the fitted ones on one split."""

        def trial(name: str, model: Model) -> Trial:
            if not isinstance(model, Blend):
                return trials[name]
            return _blended({member: trials[own] for member, own in self._members(name).items()}, training)

        return {name: trial(name, model) for name, model in self.models.items()}


def _blended(members: Mapping[str, Trial], training: Choices) -> Trial:
    """Of the members that did not fail on this split."""
    inner = {name: trial.inner for name, trial in members.items() if trial.inner is not None}
    if not inner:
        errors = [trial.error for trial in members.values() if trial.error]
        return Trial(
            error=f"no member can be weighted: {errors[0] if errors else 'there is only one group to train on.'}"
        )
    weights = blend_weights(inner, training)
    held_out, probed = ({name: getattr(members[name], part) for name in weights} for part in ("held_out", "probed"))
    return Trial(
        combined(weights, held_out),
        None if next(iter(probed.values())) is None else combined(weights, probed),
        tuned=weights,
        seconds=sum(trial.seconds for trial in members.values()),
    )
