"""One model of the `fit` command, with the options that change it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from choicelab.data.choices import Choices
from choicelab.messages import InputError, listed, located, say
from choicelab.models.base import Fit, Model
from choicelab.sweeps.losses import loss_of


def penalised(recipe: Model, penalty: float | None) -> Model:
    if penalty is None:
        return recipe
    if "penalty" not in type(recipe).model_fields:
        raise InputError(f"a {recipe.kind} has no penalty. Leave --penalty out.")
    return recipe.replace(penalty=penalty)


def lost_variables(
    recipes: Sequence[Model], choices: Choices, without: Sequence[str], population: Path | None
) -> tuple[str, ...]:
    """The variables that `stress` would hide from these models."""
    if not without and population is None:
        return ()
    used = tuple(dict.fromkeys(name for recipe in recipes for name in recipe.variables(choices)))
    lost, notes = loss_of(choices, used, without, population)
    say(*notes)
    return lost


def fit_without(recipe: Model, choices: Choices, lost: Sequence[str], seed: int, jobs: int | None) -> Fit:
    """The fit's notes name what it lost, so that its report and its file do too."""
    if not lost:
        whole: Fit = recipe.fit(choices, seed, jobs)
        return whole
    with located(f"without {listed(lost)}"):
        fit: Fit = recipe.fit(choices.hide(lost), seed, jobs)
    return replace(fit, notes=(f"Fitted without {listed(lost, 200)}.", *fit.notes))
