"""What prediction needs from a fit, and the faster ways that a fit can opt in to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from choicelab.arrays import Floats
from choicelab.data.choices import Choices
from choicelab.data.contract import InputContract
from choicelab.estimation.error_terms import GUMBEL_ERRORS, ErrorTerms
from choicelab.spec.schema import Schema


class TracedStage(NamedTuple):
    """The `outputs` for a tape to record, and the function from their values to utilities, unless they are those.

    Both have a column for each choice.
    """

    outputs: list[Any]
    compute_utilities: Callable[[Floats], Floats] | None = None


@dataclass(frozen=True)
class FastPaths:
    """A fit's probabilities as (alternatives, choices) utilities plus `errors`.

    `compute_utilities` gives them for choices; without it they are the log-probabilities. `draw_utilities` gives those
    of one draw of the random coefficients, from a uniform number for each choice. `trace_utilities` runs the fit's
    element-wise code on traced choices and availabilities, and may raise `NotTraceableError`. `offsets_scale_odds` says
    that a calibration constant multiplies its alternative's odds and does nothing else.
    """

    errors: ErrorTerms = GUMBEL_ERRORS
    compute_utilities: Callable[[Choices], Floats] | None = None
    draw_utilities: Callable[[Choices, Floats], Floats] | None = None
    trace_utilities: Callable[[Choices, Sequence[Any]], TracedStage] | None = None
    offsets_scale_odds: bool = False


class Predictable(Protocol):
    """The part of `Fit` that this package uses."""

    @property
    def schema(self) -> Schema: ...

    def log_probabilities(self, choices: Choices) -> Floats: ...

    def get_contract(self, column_names: Sequence[str]) -> InputContract: ...

    def select_fast_paths(self) -> FastPaths | None: ...
