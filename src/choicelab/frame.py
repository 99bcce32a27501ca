"""The tables that choicelab returns."""

from typing import Any

import polars as pl

from choicelab.forking import require_working_thread_pools

_FORMULA = r"^(?:\s*[=+\-@]|[\t\r])"


class Frame(pl.DataFrame):
    """A Polars frame whose conversion to pandas needs nothing but pandas."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        require_working_thread_pools()
        super().__init__(*arguments, **options)

    @classmethod
    def of(cls, rows: list[dict[str, Any]]) -> Frame:
        return cls(rows, infer_schema_length=None)

    def to_polars(self) -> pl.DataFrame:
        return pl.DataFrame(self.get_columns())

    def to_pandas(self, *_: Any, **__: Any) -> Any:
        import pandas as pd

        return pd.DataFrame({column.name: column.to_numpy() for column in self.get_columns()})


def spreadsheet_safe(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Numbers such as -1 stay as they are."""

    def guarded(text: pl.Series) -> pl.Series:
        if not (risky := text.str.contains(_FORMULA)).any():
            return text
        return ("'" + text).zip_with(risky & ~text.str.contains(r"^[+\-]?[0-9.]*$"), text).alias(text.name)

    def column(series: pl.Series) -> pl.Series:
        if isinstance(series.dtype, pl.Enum) and guarded(series.dtype.categories).equals(series.dtype.categories):
            return series
        return guarded(series.cast(pl.String)) if series.dtype in (pl.String, pl.Enum, pl.Categorical) else series

    names = guarded(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame([column(series).alias(name) for series, name in zip(frame.get_columns(), names, strict=True)])
