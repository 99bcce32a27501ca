"""Every model on the same splits, and what their held-out predictions say."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from choicelab.data.choices import Choices
from choicelab.messages import InputError, listed, located, say
from choicelab.models.base import Model, require_choices, whole_seed
from choicelab.models.registry import Models, default_kinds, line_up
from choicelab.parallel import derive_seed, using_jobs
from choicelab.tasks import Progress, Workers
from choicelab.validation.audit import Probes
from choicelab.validation.comparison import Comparison
from choicelab.validation.plan import Splits, Validation
from choicelab.validation.trials import LineUp, Trial

_THIN = 10  # choices of an alternative, below which little can be said about it


def compare(
    choices: Choices,
    models: Models = None,
    *,
    validation: Validation | None = None,
    seed: int = 0,
    budget: int | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    progress: Progress | None = None,
    **options: Any,
) -> Comparison:
    """Score models on held-out choices, and say which to use.

    `models` maps names to models or scikit-learn classifiers, or lists kinds; by default it is a line-up that suits
    the data. The other `options` are the keys of [validation]: `folds`, `test`, `test_file`, `holdout` and so on.
    `scheduler` is the address of a Dask scheduler, or a client.
    """
    choices, validation = prepared(choices, validation, options)
    seed = whole_seed(seed)
    chosen = LineUp(line_up(default_kinds(choices) if models is None else models, budget=budget))
    chosen.check(choices, jobs)
    splits = validation.splits(choices, seed, models=chosen.models.values())
    say(*(notes := remarks(choices, splits, chosen.models)))
    with located("segments"):
        for name in validation.segments or ():
            choices.variables.evaluate_for_chooser(f"`{name}`")
    audited = bool(choices.schema.behaviour.names)
    pairs = splits.pairs + ((splits.final,) if splits.final else ())
    probes = [Probes.of(test, 1 / len(splits.pairs)) if audited else None for _, test in splits.pairs]
    tasks = [(name, number) for name in chosen.fitted for number in range(len(pairs))]
    trials: list[dict[str, Trial]] = [{} for _ in pairs]

    def attempt(task: tuple[str, int]) -> Trial:
        name, number = task
        return chosen.trial(name, *pairs[number], derive_seed(seed, "split", number), [*probes, None][number])

    def receive(task: tuple[str, int], trial: Trial) -> None:
        trials[task[1]][task[0]] = trial
        if progress:
            progress(sum(map(len, trials)), len(tasks))

    Workers(jobs, scheduler).run(attempt, tasks, receive)
    with using_jobs(jobs):
        completed = [chosen.completed(own, training) for own, (training, _) in zip(trials, pairs, strict=True)]
    all_notes = (*choices.notes, *notes)
    result = Comparison(choices, chosen.models, splits, completed, probes, validation.segments, seed, all_notes)
    if len(result.failures) == len(chosen.models):
        name = next(iter(chosen.models))
        raise InputError(f'no model could be scored. For "{name}": {result.failures[name]}')
    return result


def prepared(choices: Choices, validation: Validation | None, options: dict[str, Any]) -> tuple[Choices, Validation]:
    require_choices(choices)
    if not isinstance(validation, Validation | None):
        raise InputError("validation takes a study's, as in study.validation. Give other options as in folds=3.")
    validation = (validation or Validation()).overridden(**options)
    return validation.prepare(choices), validation


def remarks(choices: Choices, splits: Splits, models: Mapping[str, Model]) -> list[str]:
    """What a reader should know about these choices before trusting any score."""
    counts = np.bincount(choices.chosen, minlength=len(choices.alternatives))
    thin = [f"{name} ({count})" for name, count in zip(choices.alternatives, counts, strict=True) if count < _THIN]
    notes = [f"Few chose {listed(thin)}, so no model can learn much about that."] if thin else []
    if not choices.features and any(model.uses_features for model in models.values()):
        notes.append(
            'No column is usable as a feature, so classifiers can only learn the shares. List some in "features".'
        )
    notes += [note for model in models.values() for note in model.remarks(choices)]
    return [*choices.feature_notes, *splits.notes, *notes]
