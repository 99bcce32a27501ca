"""The name of the decision that a model is about. Agents draw other errors for each name."""

from collections.abc import Iterable

from choicelab.data.roles import words_of
from choicelab.parallel import derive_seed
from choicelab.spec.column import label_key
from choicelab.spec.schema import Schema

_GENERIC_COLUMNS = frozenset(
    ("answer", "choice", "chosen", "class", "decision", "label", "outcome", "response", "selected", "target", "y")
)
_GENERIC_LABELS = frozenset(("a", "b", "c", "d", "false", "n", "no", "none", "true", "y", "yes"))


def derive_decision_name(schema: Schema, column_names: Iterable[str] = ()) -> str:
    """Return the name of the choice column, in lower case.

    A column such as `choice`, with alternatives such as 0 and 1, could stand for any decision. The name then also has
    a digest of the survey's `column_names`, if they are known.
    """
    name = schema.choice.casefold()
    keys = map(label_key, schema.alternatives)
    is_generic = words_of(name) in _GENERIC_COLUMNS and all(isinstance(k, float) or k in _GENERIC_LABELS for k in keys)
    folded_names = sorted(column.casefold() for column in column_names)
    return f"{name}-{derive_seed(*folded_names):08x}" if is_generic and folded_names else name
