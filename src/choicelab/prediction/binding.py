"""Matching the columns of one table to those of an input contract."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from choicelab.data.conformance import ConformedTable, match_column_names, match_pattern_names
from choicelab.data.contract import InputContract
from choicelab.data.table import Table
from choicelab.data.variables import Variables
from choicelab.messages import InputError, listed, located, suggestion
from choicelab.spec.column import label_key
from choicelab.spec.expression import parse
from choicelab.spec.schema import Schema
from choicelab.spec.syntax import quoted, substituted

_MISSING_COLUMN_HINT = (
    "If the table has no such variable:"
    "\n  to see what losing it costs: choicelab stress STUDY --population TABLE"
    "\n  to fit a model without it:   choicelab fit STUDY --population TABLE --save MODEL"
)


@dataclass(frozen=True)
class Binding:
    """`renames` maps those of a table's `column_names` that training spelt in another way to the training names."""

    schema: Schema
    contract: InputContract
    column_names: tuple[str, ...]
    renames: dict[str, str]

    @classmethod
    def from_header(
        cls, schema: Schema, contract: InputContract, column_names: tuple[str, ...], source_name: str
    ) -> Binding:
        """Raise `InputError` if the table `source_name` lacks a column of the `contract`."""
        expected_names = {*contract.columns, *_list_role_columns(schema)}
        with located(source_name):
            renames = match_column_names(expected_names, column_names, contract.homonyms)
        if not contract.columns.keys() <= {*column_names, *renames.values()}:
            renames |= match_pattern_names(schema, contract.patterns, contract.columns, column_names)
        if absent := [name for name in contract.columns if name not in column_names and name not in renames.values()]:
            unused_names = [name for name in column_names if name not in expected_names and name not in renames]
            others = f" It also lacks {listed(absent[1:], 20)}." if absent[1:] else ""
            hint = suggestion(absent[0], unused_names) if unused_names else ""
            raise InputError(
                f'{source_name} has no column "{absent[0]}", which the model needs.{others} {hint}'.rstrip()
                + f"\n{_MISSING_COLUMN_HINT}"
            )
        return cls(schema, contract, column_names, renames)

    @cached_property
    def variables(self) -> Variables:
        """The names of the conformed table and their definitions, without values."""
        return Variables(self.schema, [self.renames.get(name, name) for name in self.column_names])

    def conform_table(self, table: Table) -> ConformedTable:
        table = Table.read(table, self.schema.missing_codes)
        return ConformedTable.from_table(table, self.contract, self.renames, self._alternative_codes)

    @cached_property
    def _alternative_codes(self) -> dict[str, dict[str | float, float]]:
        """For the column that names the alternative, the training code of each alternative's name and value label."""
        pairs = zip(self.schema.alternatives, map(label_key, self.schema.codes), strict=True)
        codes = {label_key(name): code for name, code in pairs if isinstance(code, float)}
        codes |= {label_key(label): code for code, label in self.contract.alternative_labels}
        return {self.schema.alternative or self.schema.choice: codes}

    def translate_name(self, name: str) -> str:
        """Return the conformed name of a column or variable, given in the table's spelling or in any letter case."""
        if name in self.renames or name in self.variables or name == "available":
            return self.renames.get(name, name)
        names = {*self.schema.variables, *(self.renames.get(column, column) for column in self.column_names)}
        matches = [candidate for candidate in names if candidate.casefold() == str(name).casefold()]
        return matches[0] if len(matches) == 1 else name

    def translate_expression(self, text: str) -> str:
        """Return a column's name, or an expression, as an expression on the conformed table."""
        if (name := self.translate_name(text)) in self.variables:
            return quoted(name)
        return self.translate_names(text)

    def translate_names(self, expression: str) -> str:
        return substituted(expression, lambda name: quoted(self.translate_name(name)))

    def get_source_names(self, names: Iterable[str]) -> list[str]:
        """Return the table's own spelling of each of the conformed `names`."""
        source_names = {name: source_name for source_name, name in self.renames.items()}
        return [source_names.get(name, name) for name in names]

    def list_source_names(self, names: Iterable[str]) -> Collection[str] | None:
        """Return the table's columns behind the contract, the ids and `names`, or None if it lacks one of `names`."""
        names = set(names)
        if not all(name in self.variables for name in names):
            return None  # with every column read, the error can suggest the right one
        names |= {*self.contract.columns, *self.schema.situation, *self.schema.owners, self.schema.alternative or ""}
        return {name for name in self.column_names if self.renames.get(name, name) in names}


def _list_role_columns(schema: Schema) -> set[str]:
    """Return the columns that identify, weigh or filter choices."""
    variables = Variables(schema, ())
    names = {name for name in schema.roles if name is not None}
    for text in (schema.weight, schema.keep):
        for name in parse(text).names if text else ():
            names |= set(filter(variables.is_column, variables.sources(name)))
    return names
