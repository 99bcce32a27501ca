"""The stated limits on input, each set above what users really bring."""

from choicelab.messages import InputError

EXPRESSION_LENGTH = 50_000
EXPRESSION_DEPTH = 50
VARIABLE_DEPTH = 20
ALTERNATIVES = 2_000
CATEGORY_LEVELS = 1_000
PARAMETERS = 2_000
FEATURE_COLUMNS = 20_000  # what a classifier sees, once categories and alternatives are spread out
CELLS = 500_000_000  # choices times alternatives, or times the columns of a model's data
MODELS = 500
DRAWS = 100_000
RANDOM_NUMBERS = 1_000_000  # draws times random coefficients
PROBIT_ALTERNATIVES = 20
STUDY_BYTES = 1_000_000
SAVED_BYTES = 2_000_000_000  # a saved model, unpacked
SAVED_JSON_BYTES = 50_000_000


def refuse_above(limit: int, count: int, what: str, remedy: str) -> None:
    """Stop if there are more than `limit` of `what`, before any work is spent on them."""
    if count > limit:
        raise InputError(f"{count:,} {what} are more than the limit of {limit:,}. {remedy}")
