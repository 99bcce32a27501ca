"""The weights of a population's choices."""

import numpy as np

from choicelab.arrays import Floats
from choicelab.data import checks
from choicelab.data.choices import Choices
from choicelab.messages import InputError, suggestion
from choicelab.prediction.binding import Binding
from choicelab.spec.column import number_label


def resolve_weight(binding: Binding, weight: str | float | None, source_name: str) -> str | None:
    """Return the expression that weighs the conformed table: from `weight`, or else the one that the fit had.

    Raise `InputError` if the fit had one that the table `source_name` cannot give.
    """
    if not isinstance(weight, str | int | float | None) or isinstance(weight, bool):
        raise InputError(f'weight is {weight!r:.80}. Give the name of a column, an expression, or "1" for no weight.')
    if weight is not None:
        return binding.translate_expression(weight if isinstance(weight, str) else number_label(weight))
    expression = binding.schema.weight
    if expression is None:
        return None
    absent = sorted(name for name in binding.variables.list_dependencies(expression) if name not in binding.variables)
    if absent:
        raise InputError(
            f'{source_name} has no column "{absent[0]}", and the model was fitted with the weight {expression}. '
            f"{suggestion(absent[0], binding.column_names)}\n"
            'Name the table\'s own weight with --weight COLUMN, or in Python weight="COLUMN". If every row counts the '
            'same, give --weight 1, or weight="1".'
        )
    return expression


def compute_weights(choices: Choices, expression: str | None) -> Floats:
    """Return the weight of each of `choices`, from their present variables."""
    if expression is None:
        return np.ones(len(choices))
    return checks.evaluate_weights(expression, choices.variables, choices.source, choices.rows)


def require_positive_total(total_weight: float, source_name: str) -> None:
    if not total_weight:
        raise InputError(f"{source_name}: every weight is zero, so there are no shares.")
