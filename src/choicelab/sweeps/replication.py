"""The experiment of Barthelemy, Dumont and Carletti (arXiv:1811.02284), run again."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from choicelab.data.choices import Choices
from choicelab.frame import Frame
from choicelab.messages import say
from choicelab.models.base import Model
from choicelab.models.logit import Logit
from choicelab.models.network import Network
from choicelab.models.registry import Models, by_name, line_up
from choicelab.parallel import using_jobs
from choicelab.presentable import Presentable
from choicelab.sweeps import grids
from choicelab.sweeps.claims import claims_of
from choicelab.sweeps.conditions import Condition
from choicelab.sweeps.engine import Source, Sweep, Task, cells_of, failure_notes
from choicelab.sweeps.synthetic import Ceiling, Recipe
from choicelab.tasks import Progress, Workers
from choicelab.validation.plan import Validation
from choicelab.validation.trials import LineUp

_SHARES = (0.5, 0.6, 0.7, 0.8, 0.9)
_QUICK_SIZES = (1, 5, 9, 20, 35, 50, 75, 100)


def paper_models() -> dict[str, Model]:
    """The paper names no solver, so its network has scikit-learn's defaults, and sees the variables unscaled."""
    plain = Network(hidden=(15, 5), members=1, early_stopping=False, tolerance=1e-4, standardise=False)
    return {"logit": Logit(), "plain_network": plain}


@dataclass(frozen=True, repr=False)
class Replication(Presentable):
    """`runs` has a row for each model, condition and repeat, `cells` their means, and `claims` what they show."""

    runs: Frame
    recipe: Recipe
    notes: tuple[str, ...]
    _page_builder = "replication.replication_page"

    @cached_property
    def cells(self) -> Frame:
        return cells_of(self.runs)

    @cached_property
    def claims(self) -> Frame:
        return claims_of(self.runs, self.recipe.variables, self.recipe.classes)

    def to_dict(self) -> dict[str, Any]:
        return {
            **dict(self.recipe),
            "notes": self.notes,
            "claims": self.claims.to_dicts(),
            "cells": self.cells.to_dicts(),
        }


def replicate(
    models: Models = None,
    *,
    quick: bool = False,
    variables: Sequence[int] | None = None,
    shares: Sequence[float] | None = None,
    repeats: int | None = None,
    rows: int = 5000,
    total_variables: int = 100,
    classes: int = 2,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    progress: Progress | None = None,
) -> Replication:
    """Every number of variables, share and kind of variable, 20 times each; or with `quick` a coarse grid, 4 times.

    `models` are added to the paper's two and the ceiling. With `out`, a stopped run resumes, and a report is written.
    """
    recipe, known = Recipe(rows=rows, variables=total_variables, classes=classes, seed=seed), paper_models()
    added = {name: item for name, item in by_name(models).items() if name != "ceiling"}
    chosen = line_up(known | added, known)
    coarse = sorted({max(round(size * total_variables / 100), 1) for size in _QUICK_SIZES})
    sizes = grids.counts(variables, total_variables) or (coarse if quick else range(1, total_variables + 1))
    usual = _SHARES[::2] if quick else _SHARES
    majorities = grids.shares(shares, classes) or sorted({1 / classes, *usual})
    with using_jobs(jobs):
        sources = _sources(recipe, majorities, chosen)
    count = grids.repeats(repeats) or (4 if quick else 20)
    tasks = [Task(Condition(size, *key), repeat) for key in sources for size in sizes for repeat in range(count)]
    runs = Sweep(sources, seed, detailed=False).run(tasks, Workers(jobs, scheduler), out, progress)
    result = Replication(Frame(runs.drop("without")), recipe, tuple(failure_notes(runs)))
    say(*result.notes)
    if out is not None:
        result.write(out)
    return result


def _sources(
    recipe: Recipe, shares: Sequence[float], models: dict[str, Model]
) -> dict[tuple[float | None, bool], Source]:
    """A table for each share and kind of variable, all from the same clusters."""
    even, clusters = Ceiling.of(recipe)
    names = tuple(f"x{number + 1}" for number in range(recipe.variables))
    sources: dict[tuple[float | None, bool], Source] = {}
    for share, discrete in product(shares, (False, True)):
        # Each row is its own group, so that the continuous and the discrete table are split alike.
        table = recipe.table(clusters, share, discrete) | {"row": np.arange(recipe.rows)}
        choices = Choices(table, choice="choice", group="row", features=names, alternatives=[*range(recipe.classes)])
        ceiling = even.replace(priors=recipe.priors(share))
        everyone = LineUp(models | {"ceiling": ceiling.discretised() if discrete else ceiling})
        if not sources:
            everyone.check(choices)
        sources[share, discrete] = Source(choices, Validation(folds=4).splits(choices, recipe.seed), names, everyone)
    return sources
