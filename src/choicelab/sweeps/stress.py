"""The missing-variables experiment on the user's own data."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from choicelab.data.choices import Choices
from choicelab.messages import InputError, say
from choicelab.models.base import Model
from choicelab.models.registry import Models, line_up
from choicelab.sweeps import grids
from choicelab.sweeps.conditions import Condition
from choicelab.sweeps.engine import Source, Sweep, Task, failure_notes
from choicelab.sweeps.findings import Stress
from choicelab.sweeps.losses import loss_of
from choicelab.tasks import Progress, Workers
from choicelab.validation.compare import prepared, remarks
from choicelab.validation.plan import Validation
from choicelab.validation.trials import LineUp

_FOLDS = 4
_MOST_RANKED = 30  # variables; beyond that a ranking has to be asked for


def stress(
    choices: Choices,
    models: Models = None,
    *,
    variables: Sequence[int] | None = None,
    shares: Sequence[float] | None = None,
    sizes: Sequence[float] | None = None,
    discrete: bool | None = None,
    repeats: int | None = None,
    without: str | Sequence[str] = (),
    population: Any = None,
    ranking: bool | None = None,
    validation: Validation | None = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    progress: Progress | None = None,
    **options: Any,
) -> Stress:
    """How each model does as variables go missing and the choices grow unbalanced. By default: logit and network.

    The axes that are given are crossed: numbers of `variables`, `shares` of the majority, `sizes` of the training data
    and, with `discrete`, banded variables too. With none, a grid suits the data and the variables are ranked.
    `without` and `population` ask instead what one exact loss costs. With `out`, a stopped run resumes, and a report
    is written. The other `options` are the keys of [validation].
    """
    choices, validation = prepared(choices, validation, options)
    chosen = LineUp(line_up(["logit", "network"] if models is None else models))
    chosen.check(choices, jobs)
    splits = validation.splits(choices, seed, _FOLDS, chosen.models.values())
    source = Source(choices, splits, _variables(choices, chosen.models), chosen)
    notes = remarks(choices, source.splits, chosen.models)

    lost = None
    if without or population is not None:
        named = [without] if isinstance(without, str) else without
        lost, said = loss_of(choices, source.variables, named, population)
        notes += said
    total, size = len(source.variables), 1.0
    grid = grids.crossed(choices, total, variables, shares, sizes, discrete)
    if not grid and lost is None:
        size = grids.usual_size(len(source.splits.pairs[0][0]))
        grid = grids.usual_grid(choices, total, size)
        if size < 1:
            notes.append(f"The sweep trains on {size:.1%} of the training groups, to be quick. For all: --sizes 1")
        if ranking is None and not (ranking := total <= _MOST_RANKED):
            notes.append(f"There are {total} variables, so they are ranked only on request: --ranking")
    tasks = [Task(condition, repeat) for condition in grid for repeat in range(grids.repeats(repeats) or _FOLDS)]
    losses = ([] if lost is None else [lost]) + [(name,) for name in source.variables if ranking]
    for hidden in dict.fromkeys([(), *losses] if losses else []):  # each on every split, beside losing nothing
        tasks += [Task(Condition(size=size, without=hidden), fold) for fold in range(len(source.splits.pairs))]
    say(*notes)
    runs = Sweep({(None, False): source}, seed, detailed=True).run(tasks, Workers(jobs, scheduler), out, progress)
    say(*(failures := failure_notes(runs)))
    notes = [*choices.notes, *notes, *failures]
    result = Stress(runs, choices, chosen.models, source.splits, source.variables, lost, bool(ranking), seed, (*notes,))
    if out is not None:
        result.write(out)
    return result


def _variables(choices: Choices, models: Mapping[str, Model]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(name for model in models.values() for name in model.variables(choices)))
    if not names:
        raise InputError("these models use no variables, so there is nothing to hide. Add a model that does.")
    return names
