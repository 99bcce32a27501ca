"""How choices are divided into those that a model learns from and those that it is judged on."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field, model_validator

from choicelab.arrays import Flags
from choicelab.data.choices import Choices
from choicelab.data.contract_learning import learn_contract
from choicelab.data.splits import fold_numbers, held_out, split
from choicelab.data.table import Table
from choicelab.messages import InputError, counted, listed, located
from choicelab.models.base import Model
from choicelab.parallel import derive_seed
from choicelab.prediction.binding import Binding
from choicelab.prediction.checker import InputChecker
from choicelab.prediction.review import Review
from choicelab.prediction.scenario import Scenario
from choicelab.spec.column import label_key
from choicelab.spec.operations import truth
from choicelab.spec.schema import ExpressionText, Names
from choicelab.spec.settings import Settings

Pair = tuple[Choices, Choices]

# The variance of a cross-validated gap is what its spread shows if the fits are stable, and up to twice that if the
# gap is nothing but the noise of fitting. This factor keeps false winners under 5% in benchmarks/verdict.py.
_OVERLAP = 1.4
_PLENTY = 200_000  # choices from which one fold is evidence enough


@dataclass(frozen=True)
class Splits:
    """`pairs` of training and held-out choices decide the verdict. A `final` pair only reports on it.

    Training parts that overlap make the held-out losses vary more than their spread shows, by `inflation`.
    """

    pairs: tuple[Pair, ...]
    description: str
    inflation: float = 1.0
    final: Pair | None = None
    notes: tuple[str, ...] = ()


class Validation(Settings):
    """The keys of [validation]. By default there are five folds, or on a large table just one of them.

    `test` marks the external test rows, `test_file` holds them, or `holdout` is a share of the groups to draw for
    them. With `validate_share`, that share of the rest picks the model, and the test rows only report on it.
    `extrapolate` names the variables in which `test_file` may differ from the training data, or is true for all.
    """

    folds: int | None = Field(default=None, ge=2)
    test: ExpressionText | None = None
    test_file: Any = None
    holdout: float | None = Field(default=None, gt=0, lt=1)
    validate_share: float | None = Field(default=None, gt=0, lt=1)
    shared_groups: bool = False
    segments: Names | None = None
    extrapolate: bool | Names = False

    @model_validator(mode="after")
    def _check_scheme(self) -> Validation:
        given = [key for key in ("test", "test_file", "holdout") if getattr(self, key) is not None]
        if len(given) > 1:
            raise InputError(f"{listed(given)} are different ways to set test rows aside. Keep one.")
        if self.validate_share and not given:
            raise InputError('"validate_share" needs test rows too. Add holdout = 0.2, or a test.')
        return self

    def overridden(self, **given: Any) -> Validation:
        """With the options that are not None. One way of splitting replaces another."""
        given = {key: value for key, value in given.items() if value is not None}
        ways = dict.fromkeys(["test", "test_file", "holdout", "validate_share"])
        return self.replace(**(ways if given.keys() & {"folds", "test", "test_file", "holdout"} else {}) | given)

    def prepare(self, choices: Choices) -> Choices:
        """Without the columns of `test` among the default features."""
        if self.test is None or choices.schema.features is not None:
            return choices
        return choices.ignoring(choices.variables.reads(self.test, 0))

    def splits(self, choices: Choices, seed: int, default_folds: int = 5, models: Iterable[Model] = ()) -> Splits:
        """Return the splits of `choices`. A `test_file` is checked against what the `models` read."""
        whole = "groups" if choices.clustered else "choices"
        kept = f", keeping each {listed(choices.schema.grouped_by)} whole" if choices.clustered else ""
        notes: list[str] = []
        if self.test is not None:
            pair, description = split(choices, self._marked(choices)), f"an external test where {self.test}"
        elif self.test_file is not None:
            other, notes = self._read_test_file(choices, models)
            pair, description = (choices, other), f"an external test on {other.source}"
        elif self.holdout is not None or (self.folds is None and len(choices) >= _PLENTY):
            share = self.holdout or 1 / default_folds
            pair = split(choices, held_out(choices, share, derive_seed(seed, "holdout")))
            description = f"a hold-out of {share:.0%} of the {whole}{kept}"
        else:
            count = self.folds or default_folds
            numbers = fold_numbers(choices, count, derive_seed(seed, "folds"))
            pairs = tuple(split(choices, numbers == fold) for fold in range(count))
            return Splits(pairs, f"{count}-fold cross-validation{kept}", inflation=_OVERLAP)
        external = self.test is not None or self.test_file is not None
        if external and choices.clustered and not self.shared_groups:
            pair = _apart(*pair, notes)
        if self.validate_share is None:
            return Splits((pair,), description, notes=tuple(notes))
        inner = split(pair[0], held_out(pair[0], self.validate_share, derive_seed(seed, "validate")))
        description = f"validation on {self.validate_share:.0%} of the training {whole}, and then {description}"
        return Splits((inner,), description, final=pair, notes=tuple(notes))

    def _read_test_file(self, choices: Choices, models: Iterable[Model]) -> tuple[Choices, list[str]]:
        """Return the test choices, read by the rules of `choices` and checked against their contract, and notes."""
        source = self.test_file
        schema = choices.schema
        if isinstance(source, Choices):
            is_alike = source.schema.reads_like(schema) and source.schema.grouped_by == schema.grouped_by
            table = source.source_table if is_alike else source.table
        else:
            is_alike = False
            table = Table.read(source, schema.missing_codes)
        contract = learn_contract(choices, [each for model in models for each in model.list_inputs(choices)])
        binding = Binding.from_header(schema, contract, table.names, table.name)
        table = binding.conform_table(table)
        test = source.read_as(table, schema, is_observed=True) if is_alike else choices.another(table)
        notes = Review.from_option(InputChecker(binding, Scenario()), self.extrapolate).check_choices(test)
        return test, [f"{test.source}: {note}" for note in notes]

    def _marked(self, choices: Choices) -> Flags:
        assert self.test is not None
        with located("test"):
            choices.check_expression(self.test)
            marked = np.broadcast_to(truth(choices.variables.evaluate_for_chooser(self.test)) == 1, len(choices))
            if marked.all() or not marked.any():
                found = "every" if marked.all() else "no"
                raise InputError(f'"{self.test}" holds in {found} row of {choices.source}. It must mark some of them.')
        return marked


def _ids(choices: Choices) -> dict[int, tuple[str | float, ...]]:
    """Each group's ids, in a form that does not depend on how its table spells them."""
    groups, first = np.unique(choices.groups, return_index=True)
    table = choices.take(first).ids()
    columns = [table.categories(name) for name in choices.schema.grouped_by]
    keys = [[label_key(column.label(value)) for value in column.values] for column in columns]
    return dict(zip(groups.tolist(), zip(*keys, strict=True), strict=True))


def _apart(training: Choices, test: Choices, notes: list[str]) -> Pair:
    """Leave out of training the groups that are also tested on."""
    names, tested = training.schema.grouped_by, set(_ids(test).values())
    shared = np.isin(training.groups, [group for group, ids in _ids(training).items() if ids in tested])
    if shared.mean() > 0.5:
        raise InputError(
            f"test: {counted(shared.sum(), 'training choice')} of {len(training):,} come from a {listed(names)} "
            "that is also among the test rows, which would flatter models that can recognise people.\n"
            "If that is what you want to test, or the ids are equal only by chance, add shared_groups = true to "
            "[validation]. Otherwise choose a test that keeps them apart."
        )
    if not shared.any():
        return training, test
    notes.append(f"Left out of training: {counted(shared.sum(), 'choice')} whose {listed(names)} is also tested on.")
    return split(training, shared)[0], test
