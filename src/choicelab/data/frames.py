"""From a frame in memory to Polars columns, sharing its float64 arrays."""

from collections.abc import Collection, Iterator, Mapping, Set
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from choicelab.data.sheet import Sheet, named
from choicelab.messages import InputError, counted


def read_frame(source: Any, names: Collection[str] | None, size: int | None, first_row: int = 0) -> Iterator[Sheet]:
    """At least one part. Only a lazy frame comes in several, of `size` rows. For a size of 0, one row is enough."""
    if isinstance(source, pl.LazyFrame):
        present = source.collect_schema().names()
        source = source.select(pl.nth([place for place, name in enumerate(present) if _wanted(name, names)] or [0]))
        whole = [] if size else [(source if size is None else source.head(1)).collect()]
        for frame in whole or chain([source.clear().collect()], source.collect_batches(chunk_size=size)):
            yield from read_frame(frame, None, None, first_row)
            first_row += len(frame)
        return
    if isinstance(source, pl.DataFrame):
        items = [(series.name, series) for series in source]
    elif isinstance(source, Mapping):
        items = _list_mapping_columns(source)
    elif hasattr(source, "iloc") and hasattr(source, "columns"):
        levels = [name for name in source.index.names if name is not None and name not in source.columns]
        items = [(name, source.index.get_level_values(name)) for name in levels] + list(source.items())
    else:
        raise InputError(
            f"A {type(source).__name__} is not a table. "
            "Give a path, a pandas or Polars frame, or a mapping of column names to arrays."
        )
    items = [item for item in items if _wanted(str(item[0]), names)] or items[:1]
    columns = [_series(str(name), values) for name, values in items]
    for (name, _), series in zip(items, columns, strict=True):
        if len(series) != len(columns[0]):
            raise InputError(
                f'Column "{name}" has {counted(len(series), "value")} and "{items[0][0]}" has {len(columns[0]):,}. '
                "Give every column one value for each row."
            )
    frame = pl.DataFrame([series.alias(str(place)) for place, series in enumerate(columns)])
    yield named(Sheet(frame, np.arange(len(frame)) + first_row), [str(name) for name, _ in items])


def _list_mapping_columns(source: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
    """Return (name, values) pairs. Columns that map row labels to values, as pandas' `to_dict` gives, are aligned."""
    nested = [values for values in source.values() if isinstance(values, dict)]
    if not nested:
        return list(source.items())
    row_labels = nested[0].keys()
    for name, values in source.items():
        if not isinstance(values, dict) or values.keys() != row_labels:
            raise InputError(f'Column "{name}" lacks the row labels of the others. Give a list for each column.')
    return [(name, [values[label] for label in row_labels]) for name, values in source.items()]


def _wanted(name: str, names: Collection[str] | None) -> bool:
    return names is None or " ".join(name.split()) in names


def _series(name: str, values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if hasattr(values, "isna"):
        values = values.array
        if getattr(values.dtype, "tz", None):
            values = values.tz_localize(None)
        plain = values.dtype.kind in "fmM" or (values.dtype.kind in "iub" and not values.isna().any())
        values = np.asarray(values) if plain else np.where(values.isna(), None, values.astype(object))
    if (
        isinstance(values, str | bytes | Set | Mapping)
        or not hasattr(values, "__len__")
        or getattr(values, "ndim", 1) != 1
    ):
        raise InputError(f'Column "{name}" is not a list or a one-dimensional array. Give one value for each row.')
    if isinstance(values, np.ma.MaskedArray) or (isinstance(values, np.ndarray) and not values.dtype.isnative):
        values = values.tolist()
    if isinstance(values, np.ndarray) and values.dtype.kind != "O":
        return pl.Series(values.astype(f"{values.dtype.kind}8[us]") if values.dtype.kind in "mM" else values)
    try:
        return pl.Series(list(values))
    except TypeError, ValueError, OverflowError, pl.exceptions.PolarsError:
        # Values of mixed types are read as the same cells in a CSV file would be.
        return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
