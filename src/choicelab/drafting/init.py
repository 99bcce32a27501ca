"""From a table and its choice column to the text of a study file."""

import os
from pathlib import Path

from choicelab.data.table import Table
from choicelab.drafting import alternatives, codes, model, shape
from choicelab.drafting.draft import Draft
from choicelab.messages import InputError, suppress_notes
from choicelab.spec.column import Column


def draft_study(path: str | os.PathLike[str], choice: str) -> str:
    """A commented study that runs as it is. It names the table by its full path, so it can be saved anywhere."""
    draft = Draft(Table.read(path))
    draft.table.categories(choice)
    with suppress_notes():
        draft.set("data", "file", Path(path).expanduser().absolute().as_posix(), "A path may be relative to this file.")
        draft.set("data", "choice", choice)
        alternative = shape.find_long(draft, choice)
        columns = _usable_columns(draft, choice, alternative)
        declared = codes.find_missing_codes(draft, columns)
        if alternative is None:
            codes.find_unknown_choices(draft, choice, declared)
        choices = draft.choices()
        shape.find_owner(draft, choices)
        shape.find_weight(draft, choices, columns)
        describe = alternatives.describe_wide if alternative is None else alternatives.describe_long
        describe(draft, choices, [name for name in columns if "`" not in name and columns[name].kind != "date"])
        choices = draft.choices()
        model.propose_utility(draft, choices, model.propose_behaviour(draft, choices))
        model.advise_on_features(draft, choices)
    return draft.text()


def _usable_columns(draft: Draft, *taken: str | None) -> dict[str, Column]:
    """Those that cannot be read are ignored, each with the reason."""
    columns, reasons = {}, {}
    for name in draft.table.names:
        try:
            if name not in taken:
                columns[name] = draft.table.column(name)
        except InputError as error:
            reasons[name] = f"CHECK: ignored for now. {error}"
    if reasons:
        draft.set("data", "ignore", list(reasons), "\n".join(reasons.values()))
    return columns
