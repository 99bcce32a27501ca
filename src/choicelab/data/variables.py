"""Names to values: a table's columns, and the variables derived from them."""

from collections.abc import Callable, Collection
from functools import partial

from choicelab import limits
from choicelab.messages import InputError, located, suggestion
from choicelab.spec.column import Column, label_key
from choicelab.spec.expression import parse
from choicelab.spec.schema import Schema
from choicelab.spec.syntax import quoted, substituted
from choicelab.spec.writing import literal

# One column for a variable of the chooser, or one for each alternative.
Variable = tuple[Column, ...]

_ZERO = Column.constant(0)


def column_of(variable: Variable, alternative: int) -> Column:
    return variable[alternative if len(variable) > 1 else 0]


class Variables:
    """Computes each variable when it is first needed, so new data need only the columns that a model reads.

    Inside its own definition, a variable's name means the column of that name, as in `cost = "cost / 100"`.
    """

    def __init__(
        self,
        schema: Schema,
        columns: Collection[str],
        read: Callable[[str], Variable] = lambda name: (_ZERO,),
        given: dict[str, Variable] | None = None,
    ) -> None:
        self._schema, self._columns, self._read = schema, dict.fromkeys(columns), read
        self._alternatives, self._codes = tuple(schema.alternatives), schema.codes
        self._known = dict(given or {})
        self._definitions: dict[str, dict[int, str]] = {}
        self._positions = {name: position for position, name in enumerate(self._alternatives)}

    def __contains__(self, name: object) -> bool:
        return name in self._schema.variables or name in self._columns or name == "alternative"

    def get(self, name: str, within: tuple[str, ...] = ()) -> Variable:
        if within and name == within[-1] and name in self._columns:
            return self._read(name)
        if name not in self._known:
            self._known[name] = self._compute(name, within)
        return self._known[name]

    def evaluate(self, text: str, alternative: int, within: tuple[str, ...] = ()) -> Column:
        """An expression for one alternative."""
        expression = parse(text)
        # Fetched first, so that the depths of expressions and of variables add up on the stack and do not multiply.
        found = {name: self.get(self.resolve(name, alternative), within) for name in expression.names}
        return expression.evaluate(lambda name: column_of(found[name], alternative))

    def written_out(self, text: str, alternative: int) -> str:
        """An expression as it stands for one alternative of a wide table, in terms that `keep` can use."""

        def replacement(pattern: str, within: str = "") -> str:
            name = self.resolve(pattern, alternative)
            if name == within or len(self.get(name)) == 1:
                return quoted(name)
            if name == "alternative":
                return literal(self._alternatives[alternative])
            inner = substituted(self.definitions(name).get(alternative, "0"), partial(replacement, within=name))
            limits.refuse_above(limits.EXPRESSION_LENGTH, len(inner), "characters", "Simplify the availability rule.")
            return inner if parse(inner).is_name else f"({inner})"

        return substituted(text, replacement)

    def evaluate_all(self, text: str, within: tuple[str, ...] = ()) -> Variable:
        """An expression for the chooser, or for each alternative if it differs between them."""
        count = len(self._alternatives) if self.varies(text, within) else 1
        return tuple(self.evaluate(text, alternative, within) for alternative in range(count))

    def evaluate_for_chooser(self, text: str) -> Column:
        if self.varies(text):
            raise InputError(
                f'"{text}" differs between the alternatives of one choice, so it cannot be used here. '
                "Use columns and variables that have one value for each choice."
            )
        return self.evaluate(text, 0)

    def varies(self, text: str, within: tuple[str, ...] = ()) -> bool:
        return any("{alt}" in name or len(self.get(name, within)) > 1 for name in parse(text).names)

    def resolve(self, name: str, alternative: int) -> str:
        """A pattern such as `cost.{alt}` with the alternative's name in it, or else its code."""
        if "{alt}" not in name:
            return name
        spellings = [self._alternatives[alternative], self._codes[alternative]]
        wanted = [name.replace("{alt}", spelling) for spelling in spellings]
        found = [candidate for candidate in wanted if candidate in self]
        found = found or [column for column in self._columns if column.casefold() == wanted[0].casefold()]
        return (found or wanted)[0]

    def definitions(self, name: str) -> dict[int, str]:
        """The expression of a derived variable for each alternative that has one."""
        if name not in self._definitions:
            given = self._schema.variables.get(name, {})
            given = dict.fromkeys(self._alternatives, given) if isinstance(given, str) else given
            self._definitions[name] = {self.position(alternative): text for alternative, text in given.items()}
        return self._definitions[name]

    def reads(self, text: str, alternative: int) -> set[str]:
        """Every variable and column behind an expression, directly or through others."""
        found: set[str] = set()
        waiting = [text]
        while waiting:
            names = {self.resolve(name, alternative) for name in parse(waiting.pop()).names} - found
            found |= names
            waiting += [texts[alternative] for name in names if alternative in (texts := self.definitions(name))]
        return found

    def sources(self, name: str) -> set[str]:
        """A variable's own name, and those of all that it is derived from."""
        return {name}.union(*(self.reads(text, position) for position, text in self.definitions(name).items()))

    def is_column(self, name: str) -> bool:
        """Return whether `name` stands for a column of the table, at least inside its own definition."""
        if name not in self._schema.variables:
            return name != "alternative"
        return any(name in parse(text).names for text in self.definitions(name).values())

    def get_column(self, name: str) -> Variable:
        """Return the table's column `name`, even if a variable has that name too."""
        return self._read(name) if name in self._schema.variables else self.get(name)

    def list_dependencies(self, text: str) -> set[str]:
        """Return every variable and column that evaluating `text` for all alternatives computes."""
        alternatives = range(len(self._alternatives))
        names = {self.resolve(name, alternative) for name in parse(text).names for alternative in alternatives}
        return set().union(*map(self.sources, names))

    def position(self, alternative: str) -> int:
        """Where an alternative stands, given its name in any letter case, or else its code."""
        if alternative in self._positions:
            return self._positions[alternative]
        keys = [label_key(name) for name in (*self._alternatives, *self._codes)]
        if label_key(alternative) not in keys:
            raise InputError(f'"{alternative}" is not an alternative. {suggestion(alternative, self._alternatives)}')
        return keys.index(label_key(alternative)) % len(self._alternatives)

    def _compute(self, name: str, within: tuple[str, ...]) -> Variable:
        definition = self._schema.variables.get(name)
        if definition is None:
            if name == "alternative" and self._alternatives:
                return tuple(map(Column.constant, self._alternatives))
            return self._read(name)
        if name in within:
            raise InputError(f"it is defined in a circle: {' needs '.join([*within[within.index(name) :], name])}.")
        limits.refuse_above(limits.VARIABLE_DEPTH, len(within) + 1, "variables built on one another", "Merge some.")
        with located(f'variable "{name}"'):
            if isinstance(definition, str):
                return self.evaluate_all(definition, (*within, name))
            texts = self.definitions(name)
            return tuple(
                self.evaluate(texts[position], position, (*within, name)) if position in texts else _ZERO
                for position in range(len(self._alternatives))
            )
