"""How a table is to be understood: the keys of [data], [alternatives], [variables] and [behaviour]."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StrictFloat, StrictInt, model_validator

from choicelab.messages import InputError
from choicelab.spec.column import number_label
from choicelab.spec.expression import parse
from choicelab.spec.settings import Settings


def _as_text(value: Any) -> Any:
    return number_label(value) if isinstance(value, int | float) and abs(value) < 1e300 else value


def _checked(text: str) -> str:
    parse(text)
    return text


def _as_alternatives(value: Any) -> Any:
    """Allow `["bus", "car"]` and `car = 1` beside `car = { code = 1 }`."""
    if isinstance(value, list | tuple):
        return {str(_as_text(name)): {} for name in value}
    if isinstance(value, Mapping):
        return {name: {"code": item} if isinstance(item, str | int | float) else item for name, item in value.items()}
    return value


Label = Annotated[str, BeforeValidator(_as_text)]
ExpressionText = Annotated[str, BeforeValidator(_as_text), AfterValidator(_checked)]
Names = Annotated[tuple[str, ...], BeforeValidator(lambda value: (value,) if isinstance(value, str) else value)]
MissingRule = Literal["mean", "median", "zero", "random", "drop_rows", "drop_columns"] | StrictInt | StrictFloat
CategoryRule = Literal["binary", "numerical", "remove"]


class Alternative(Settings):
    """`code` stands for the alternative in the data, and is its name by default."""

    code: Label | None = None
    available: ExpressionText | None = None


class Ratio(Settings):
    """How much of `per` one unit of a variable is worth, times `scale`."""

    per: str
    scale: float = 1.0


class Behaviour(Settings):
    """What more of a variable must do to its own alternative, and the ratios to report."""

    decreasing: Names = ()
    increasing: Names = ()
    value_of: dict[str, Ratio] = {}

    @model_validator(mode="after")
    def _check_signs(self) -> Behaviour:
        if both := set(self.decreasing) & set(self.increasing):
            raise InputError(f'"{min(both)}" is both decreasing and increasing. Keep one.')
        return self

    @property
    def signs(self) -> dict[str, int]:
        return dict.fromkeys(self.decreasing, -1) | dict.fromkeys(self.increasing, 1)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.signs, *self.value_of, *(ratio.per for ratio in self.value_of.values())]))


class Schema(Settings):
    """Declared once, honoured by every model, and kept with each fit so that it can read new tables."""

    choice: str
    keep: ExpressionText | None = None
    person: Names = ()
    group: Names | Literal[False] = ()
    weight: str | None = None
    situation: Names = ()
    alternative: str | None = None
    features: Names | None = None
    ignore: Names = ()
    categorical: Names = ()
    missing: MissingRule | dict[str, MissingRule] | None = None
    missing_codes: tuple[float | str, ...] | dict[str, tuple[float | str, ...]] = ()
    categories: CategoryRule | dict[str, CategoryRule] = "binary"
    scaling: Literal["standard", "none"] = "standard"
    alternatives: Annotated[dict[Label, Alternative], BeforeValidator(_as_alternatives)] = {}
    variables: dict[str, ExpressionText | dict[Label, ExpressionText]] = {}
    behaviour: Behaviour = Field(default_factory=Behaviour)

    @model_validator(mode="after")
    def _check_layout(self) -> Schema:
        if bool(self.situation) != bool(self.alternative):
            raise InputError('a long table needs both "situation" and "alternative", and any other table neither.')
        if "alternative" in self.variables:
            raise InputError('"alternative" stands for the name of the alternative. Give the variable another name.')
        return self

    @property
    def codes(self) -> tuple[str, ...]:
        return tuple(name if item.code is None else item.code for name, item in self.alternatives.items())

    @property
    def owners(self) -> tuple[str, ...]:
        """The columns that identify a person, who may be numbered within their group."""
        return tuple(dict.fromkeys([*(self.group or ()), *self.person]))

    @property
    def roles(self) -> set[str | None]:
        """The columns that say who chose what."""
        return {self.choice, self.alternative, *self.situation, *self.owners}

    @property
    def grouped_by(self) -> tuple[str, ...]:
        return () if self.group is False else self.group or self.person

    def reads_like(self, other: Schema) -> bool:
        """Return whether both schemas make the same alternatives and variables of a table."""
        keys = ("alternatives", "variables", "missing_codes", "situation", "alternative", "categorical")
        has_same_order = tuple(self.alternatives) == tuple(other.alternatives)
        return has_same_order and all(getattr(self, key) == getattr(other, key) for key in keys)

    def missing_rule(self, variable: str) -> MissingRule | None:
        return self.missing.get(variable) if isinstance(self.missing, dict) else self.missing

    def category_rule(self, variable: str) -> CategoryRule:
        return self.categories.get(variable, "binary") if isinstance(self.categories, dict) else self.categories
