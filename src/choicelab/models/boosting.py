"""Gradient-boosted trees, grown by LightGBM."""

import os
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from choicelab.arrays import Flags, Floats, Singles
from choicelab.data.choices import Choices
from choicelab.data.encoding import Encoding, rows_of
from choicelab.data.splits import inner_folds
from choicelab.estimation.trees import Trees
from choicelab.forking import build_fork_error
from choicelab.messages import InputError
from choicelab.models.shares import log_shares
from choicelab.models.tuning import Classifier, ClassifierFit, Ensemble, Member, masked
from choicelab.parallel import borrowed_threads

_UNAVAILABLE = -30.0
_BROAD = 700
_process_ids: set[int] = set()  # of the processes in which LightGBM has run: this one, or one that it was forked from


class _Effort(NamedTuple):
    """With a limit on the `boosters`, only one size of tree is tried."""

    rounds: int
    rate: float
    bins: int
    boosters: int | None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BoostingFit(ClassifierFit):
    constants: Floats
    trees: Trees

    def _scores(self, matrix: Singles) -> Floats:
        return self.constants + self.trees.sums(matrix, len(self.constants))


class Boosting(Classifier):
    """Each inner fold boosts until its held-out groups stop improving, and the fit averages them.

    With `rounds`, one booster runs that long on all the choices. `leaves` is for each tree, `leaf` the fewest choices
    in one, and `penalty` an L2 penalty on its value.
    """

    kind: ClassVar[str] = "boosting"
    complexity: ClassVar[float] = 8

    rounds: int | None = Field(default=None, ge=1, le=100_000)
    rate: float | None = Field(default=None, gt=0, le=1)
    leaves: int | None = Field(default=None, ge=2, le=10_000)
    depth: int | None = Field(default=None, ge=1)
    leaf: int | None = Field(default=None, ge=1)
    penalty: float = Field(default=5.0, ge=0)
    feature_share: float = Field(default=0.5, gt=0, le=1)

    def _learn(self, choices: Choices, seed: int) -> tuple[BoostingFit, Floats]:
        encoding = Encoding.learn(choices)
        matrix, origin = encoding.compact(choices)
        constants = log_shares(choices.chosen, choices.available, choices.weights)
        # Each round searches every measurement for every alternative. A flag costs little.
        breadth = np.where(encoding.summary.flags, 1 / 15, 1).sum() * (len(constants) if len(constants) > 2 else 1)
        effort = self._effort(choices, breadth / self.budget)
        folds = [np.zeros(len(choices), bool)] if self.rounds else inner_folds(choices, seed, 6 * self._rows_wanted)
        folds = folds[: effort.boosters]

        def boost(leaves: int, held: Flags, seed: int) -> Member[Trees]:
            with borrowed_threads() if self.rounds else nullcontext(1) as threads:  # folds have a thread each
                options = self._options(choices, effort, leaves, seed) | {"num_threads": threads}
                trees = _boost(matrix, choices, held, constants, options, effort.rounds).shifted(origin)
            scores = constants + trees.sums(encoding.held_out(choices, [held])[0], len(constants))
            return Member(trees, int((trees.outputs == 1).sum()), masked(scores, choices.available[held]))

        ensemble = Ensemble(choices, folds, seed, boost)
        leaves = ensemble.best(self._sizes(choices)[: effort.boosters and 1], 1500 * self.budget)
        members = ensemble.members(leaves, len(folds))
        trees = Trees.joined([member.learnt for member in members])
        trees = replace(trees, values=trees.values / np.float32(len(members)))
        tuned: dict[str, float] = {"leaves": leaves, "rounds": sum(member.steps for member in members) // len(members)}
        fit = BoostingFit(schema=choices.schema, encoding=encoding, constants=constants, trees=trees, tuned=tuned)
        return fit, ensemble.held_out(members)

    def _effort(self, choices: Choices, breadth: float) -> _Effort:
        """On a long or broad table the gains never quite end, so time would grow faster than the table does."""
        rate = 0.1 * (max(len(choices) / 150_000, 1) / self.budget) ** 0.5
        if self.rounds:
            return _Effort(self.rounds, rate, 255, None)
        rounds = int(np.clip(5e7 * self.budget / len(choices), 100, 3000))
        bins = int(np.clip(255 * (250 / max(breadth, 1)) ** 2, 31, 255))
        if breadth <= _BROAD:
            return _Effort(rounds, rate, bins, None)
        return _Effort(int(np.clip(3e9 / breadth / (len(choices) + 4000), 50, rounds)), max(rate, 0.2), bins, 2)

    def _sizes(self, choices: Choices) -> list[int]:
        """Trees suit the number of independent groups. Where trials are cheap, or paid for, others are tried."""
        usual = int(np.clip(np.sqrt(len(np.unique(choices.groups))) / 7, 4, 127))
        if self.leaves or self.rounds:
            return [self.leaves or usual]
        factors = [1, 3, 0.5, 2, 6, 0.25][: self.budget + (len(choices) < 10_000)]
        return list(dict.fromkeys(max(round(usual * factor), 2) for factor in factors))

    def _options(self, choices: Choices, effort: _Effort, leaves: int, seed: int) -> dict[str, Any]:
        count = len(choices.alternatives)
        return {
            "objective": "binary" if count == 2 else "multiclass",
            "num_class": 1 if count == 2 else count,
            "learning_rate": self.rate or effort.rate,
            "max_bin": effort.bins,
            "num_leaves": leaves,
            "max_depth": self.depth or -1,
            "min_data_in_leaf": self.leaf or int(np.clip(len(choices) ** 0.5 / 3, 3, 100)),
            "lambda_l2": self.penalty,
            "feature_fraction_bynode": self.feature_share,
            "max_delta_step": 3,
            "seed": seed,
            "deterministic": True,
            "force_row_wise": True,
            "verbosity": -1,
        }


def _boost(
    matrix: Any, choices: Choices, held: Flags, constants: Floats, options: dict[str, Any], rounds: int
) -> Trees:
    """Boosting starts from the shares, with the unavailable so far down that no tree is spent on them."""
    try:
        import lightgbm
    except OSError as error:
        raise InputError(
            f"LightGBM cannot start ({error}). It needs OpenMP: brew install libomp, or apt install libgomp1."
        ) from None
    if _process_ids - {os.getpid()}:
        raise build_fork_error("LightGBM")
    _process_ids.add(os.getpid())
    start = np.where(choices.available, constants, _UNAVAILABLE)
    start = start[:, 1] - start[:, 0] if len(constants) == 2 else start

    def dataset(rows: Flags, reference: Any = None) -> Any:
        weight = None if choices.schema.weight is None else choices.weights[rows]
        return lightgbm.Dataset(
            rows_of(matrix, rows), choices.chosen[rows], reference, weight, init_score=start[rows], params=options
        )

    training = dataset(~held)
    booster, best, kept, least = lightgbm.Booster(options, training), 1, 0, np.inf
    if stopping := held.any():
        booster.add_valid(dataset(held, training), "held out")
    for done in range(1, rounds + 1):
        booster.update()  # a round with no split is not the end: the next may draw other features
        if stopping and done % 2 == 0:
            if (value := booster.eval_valid()[0][2]) < least - 1e-5:
                best, kept, least = done, booster.current_iteration(), value
            elif done - best > max(1.5 / options["learning_rate"], best / 8):
                break
    outputs = [1] if len(constants) == 2 else range(len(constants))
    return Trees.from_lightgbm(booster.model_to_string(num_iteration=kept), outputs)
