"""What a model says about the data that it reads. An input contract is built from this."""

from typing import NamedTuple

from choicelab.data.treatment import Treatment


class ModelInput(NamedTuple):
    """An `expression` whose value matters in the choices where one of `alternatives` is available.

    With a `treatment`, the expression is a variable whose missing values are imputed.
    """

    expression: str
    alternatives: tuple[int, ...]
    treatment: Treatment | None = None


class TrainingRange(NamedTuple):
    """The least and the greatest training value of an `expression`, over the available `alternatives`."""

    expression: str
    alternatives: tuple[int, ...]
    low: float
    high: float
