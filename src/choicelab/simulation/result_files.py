"""Writing probabilities or drawn choices, chunk by chunk, to CSV or Parquet."""

import os
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from choicelab.data.cells import EXACT_INTEGERS, POINT
from choicelab.data.streaming import read_chunks
from choicelab.data.table import Table
from choicelab.frame import Frame, spreadsheet_safe
from choicelab.messages import InputError
from choicelab.output import PathLike, replace_atomically, require_not_input, require_replaceable
from choicelab.simulation.keys import NUMBER_LIKE_LABEL
from choicelab.simulation.population import CHUNK_CELLS

_PARQUET_SUFFIXES = (".parquet", ".pq")
_ID_TYPES = (pl.Int64(), pl.Float64(), pl.String())  # each holds all that those before it do


def is_delimited_text(file: Any) -> bool:
    return isinstance(file, str | os.PathLike) and Path(file).name.lower().endswith((".csv", ".tsv"))


def check_destination(output_path: PathLike | None, source: Any, agent_names: Sequence[str] = ()) -> None:
    """Raise `InputError` if `output_path` has no known format, or is `source` or any table that is not a result."""
    if output_path is None:
        return
    if not is_delimited_text(output_path) and Path(output_path).suffix.lower() not in _PARQUET_SUFFIXES:
        raise InputError(f"{Path(output_path).name}: the name should end in .csv or .parquet, which picks the format.")
    require_not_input(output_path, source)

    def is_result(path: Path) -> bool:
        try:
            header = Table.head(path)
        except InputError:
            return False
        if not len(header):
            return True
        *id_names, last_name = header.names or [""]
        if all(name.startswith("p_") for name in header.names):
            total = header.frame.cast(pl.Float64, strict=False).sum_horizontal().item()
            return bool(abs(total - 1) < 1e-6)
        if last_name != "choice" or not id_names:
            return False
        return len(id_names) == 1 or set(id_names) <= set(agent_names)  # other columns may be a survey's

    require_replaceable(output_path, "a table of probabilities or of these agents' drawn choices", is_result)


def infer_id_types(source: Any, names: Sequence[str]) -> dict[str, pl.DataType]:
    """Return the narrowest type that holds all of each id column, for a file whose chunks need not agree on one."""
    if not isinstance(source, str | os.PathLike) or Path(source).suffix.lower() in _PARQUET_SUFFIXES:
        return {}
    ranks: dict[str, int] = {}
    for chunk in read_chunks(source, CHUNK_CELLS, names, names, infers_forms=False):
        label_pattern = r"^[-+]?0\d|" + (NUMBER_LIKE_LABEL if chunk.sheet.usual_numbers == POINT else r"\.")
        for ids in chunk.frame.select(pl.col(pl.String, pl.Float64)):
            numbers = ids.cast(pl.Float64, strict=False)
            is_text = not (numbers.abs() < EXACT_INTEGERS).fill_null(False).all()
            is_text = is_text or (ids.dtype == pl.String and ids.str.contains(label_pattern).any())
            rank = 2 if is_text else int((numbers.floor() != numbers).any())
            ranks[ids.name] = max(rank, ranks.get(ids.name, 0))
    return {name: _ID_TYPES[rank] for name, rank in ranks.items()}


def cast_ids(ids: pl.Series, dtype: pl.DataType | None) -> pl.Series:
    return ids if dtype in (None, pl.String) else ids.cast(pl.Float64).cast(dtype)


def write_or_concatenate_frames(frames: Iterator[pl.DataFrame], output_path: PathLike | None) -> Frame | None:
    """Return the frames as one, or stream them to `output_path`, which appears only once they have all come."""
    if output_path is None:
        return Frame(pl.concat(frames))
    with replace_atomically(output_path) as temporary:
        if is_delimited_text(output_path):
            _write_delimited(frames, temporary, "\t" if Path(output_path).suffix.lower() == ".tsv" else ",")
        else:
            _write_parquet(frames, temporary)
    return None


def _write_delimited(frames: Iterator[pl.DataFrame], path: Path, separator: str) -> None:
    with path.open("wb") as file:
        for index, frame in enumerate(frames):
            spreadsheet_safe(frame).write_csv(file, include_header=not index, separator=separator)


def _write_parquet(frames: Iterator[pl.DataFrame], path: Path) -> None:
    first_frame = next(frames)
    errors: list[Exception] = []

    def iterate_frames(*_: object) -> Iterator[pl.DataFrame]:
        try:
            yield from chain([first_frame], frames)
        except Exception as error:  # Polars would hide it inside one of its own
            errors.append(error)

    try:
        source = register_io_source(iterate_frames, schema=first_frame.schema)
        source.sink_parquet(path, compression="snappy", statistics=False)
    except pl.exceptions.PolarsError as error:
        raise OSError(str(error)) from None  # such as a full disk
    if errors:
        raise errors[0]
