"""Reading a new table as the training table was read: its column names, types, codes and units."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from choicelab.data import cells
from choicelab.data.contract import InputContract, VariableContract
from choicelab.data.table import Table, holds_numbers
from choicelab.data.variables import Variables
from choicelab.messages import InputError, joined, located
from choicelab.spec.column import Column, label_key
from choicelab.spec.schema import Schema

# By the name of a column that names alternatives: the code for the `label_key` of each label.
type AlternativeCodes = Mapping[str, Mapping[str | float, float]]

_UNIT_SYNONYMS = (
    ("s", "sec", "second"),
    ("min", "minute"),
    ("h", "hr", "hour"),
    ("yr", "year"),
    ("mi", "mile"),
    ("eur", "\N{EURO SIGN}"),
    ("usd", "$"),
    ("gbp", "\N{POUND SIGN}"),
    ("chf", "fr"),
    ("kr", "sek", "nok", "dkk"),
)
_CANONICAL_UNITS = {unit: synonyms[0] for synonyms in _UNIT_SYNONYMS for unit in synonyms}


@dataclass(frozen=True)
class ConformedTable(Table):
    """A table whose columns have the types and codes of their `contracts`, whichever rows it holds."""

    contracts: Mapping[str, VariableContract] = field(default_factory=dict, repr=False)
    alternative_codes: AlternativeCodes = field(default_factory=dict, repr=False)

    @classmethod
    def from_table(
        cls, table: Table, contract: InputContract, renames: Mapping[str, str], alternative_codes: AlternativeCodes
    ) -> ConformedTable:
        """`renames` maps the table's column names to those of the training data."""
        if isinstance(table, cls) and table.contracts is contract.columns:
            return table
        whole = table.whole.sheet.rename_columns(renames) if table.whole is not table else None
        forms = {renames.get(name, name): forms for name, forms in table.forms.items()}
        sheet = table.sheet.rename_columns(renames)
        return cls(sheet, table.name, table.missing_codes, whole, forms, contract.columns, alternative_codes)

    def holds_plain_integers(self, name: str) -> bool:
        """Return whether a column holds only integers that mean what they are."""
        contract = self.contracts.get(name)
        is_plain = contract is None or (contract.kind in ("number", None) and not contract.value_labels)
        if not is_plain or self.missing_codes or name in self.sheet.value_labels:
            return False
        series = self.series(name)
        return series.dtype == pl.Int64 and not series.null_count()

    def _convert_column(self, name: str) -> Column:
        contract = self.contracts.get(name)
        if contract is None:
            return _recode_alternatives(super()._convert_column(name), self.alternative_codes.get(name, {}))
        column = cells.labels(self._text(name)) if self._holds_labels(name) else super()._convert_column(name)
        with located(self.name):
            for unit in self.list_units(name) if contract.unit else ():
                _require_same_unit(contract, unit)
            conformed = contract.conform_column(column)
        if contract.value_labels and conformed is not column:
            return self._apply_codes(name, conformed.values, dict(contract.value_labels + conformed.value_labels))
        return conformed

    def categories(self, name: str) -> Column:
        contract = self.contracts.get(name)
        if contract is None or not (contract.value_labels or contract.kind == "text"):
            return super().categories(name)
        return self.column(name)

    def _holds_labels(self, name: str) -> bool:
        """Return whether the cells are matched against known labels, whatever most of them look like."""
        contract = self.contracts.get(name)
        if contract is None or not (contract.kind == "text" or (contract.value_labels and not contract.value_range)):
            return False
        series = self.frame[name]
        return not holds_numbers(series) and not series.dtype.is_temporal()

    def infer_forms(self, name: str, default_form: cells.Form | None) -> tuple[cells.Form, ...]:
        return (cells.TEXT,) if self._holds_labels(name) else super().infer_forms(name, default_form)

    def _find_unit(self, name: str, text: pl.Series) -> str | None:
        """The training unit counts even in a column with too few values to show that it is one."""
        unit = self.contracts[name].unit if name in self.contracts else ""
        has_unit = unit and text.drop_nulls().head(1).str.to_lowercase().str.ends_with(unit).any()
        return super()._find_unit(name, text) or (unit if has_unit else None)


def _recode_alternatives(column: Column, codes: Mapping[str | float, float]) -> Column:
    """Return `column` with the training `codes` wherever its own value labels name an alternative."""
    new_codes = {code: codes.get(label_key(label), code) for code, label in column.value_labels}
    if all(code == new_code for code, new_code in new_codes.items()):
        return column
    values = np.select([column.values == code for code in new_codes], list(new_codes.values()), column.values)
    return Column(values, value_labels=tuple((new_codes[code], label) for code, label in column.value_labels))


def _require_same_unit(contract: VariableContract, unit: str) -> None:
    def normalise_unit(text: str) -> str:
        singular = text.removesuffix("s") or text
        return _CANONICAL_UNITS.get(singular, singular)

    if normalise_unit(unit) != normalise_unit(contract.unit):
        raise InputError(
            f'"{contract.name}" is in {unit}, but in the training data it was in {contract.unit} '
            f"({contract.describe_values()}).\nConvert it to {contract.unit}."
        )


def match_column_names(
    expected_names: Iterable[str], column_names: Collection[str], homonyms: Collection[str] = ()
) -> dict[str, str]:
    """Return a mapping from each of `column_names` to the one of `expected_names` that it spells in another case.

    A column that has an expected name itself, or is one of `homonyms`, is never taken for another.
    """
    expected = set(expected_names)
    absent = sorted(expected.difference(column_names))
    if not absent:
        return {}
    candidates: dict[str, list[str]] = {}
    for name in column_names:
        if name not in expected and name not in homonyms:
            candidates.setdefault(name.casefold(), []).append(name)
    renames: dict[str, str] = {}
    for name in absent:
        matches = candidates.get(name.casefold(), [])
        if len(matches) > 1:
            spellings = joined(f'"{match}"' for match in matches)
            raise InputError(f'the columns {spellings} could each be "{name}". Rename the right one to "{name}".')
        if matches and sum(other.casefold() == name.casefold() for other in absent) == 1:
            renames[matches[0]] = name
    return renames


def match_pattern_names(
    schema: Schema, patterns: Iterable[str], expected_names: Collection[str], column_names: Collection[str]
) -> dict[str, str]:
    """As `match_column_names`, for `patterns` such as `cost_{alt}`, which take an alternative's name or code."""
    training_variables = Variables(schema, expected_names)
    table_variables = Variables(schema, column_names)
    renames = {}
    for pattern in patterns:
        for alternative in range(len(schema.alternatives)):
            expected = training_variables.resolve(pattern, alternative)
            actual = table_variables.resolve(pattern, alternative)
            if expected in expected_names and expected not in column_names and actual in column_names:
                renames[actual] = expected
    return renames
