"""A table of any size, read a chunk at a time with only the columns that a fit needs."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from choicelab.data.choices import Choices
from choicelab.data.layout import situation_columns
from choicelab.data.sheet import Sheet
from choicelab.data.streaming import read_chunks
from choicelab.data.table import Table
from choicelab.messages import InputError
from choicelab.prediction.predictor import Predictor
from choicelab.simulation.keys import count_repeated_keys, hash_ids

CHUNK_CELLS = 600_000  # choices times alternatives
_UNTRACED_CHUNK_CELLS = 300_000  # every intermediate column is allocated, and larger ones cost page faults


def read_header(source: Any) -> tuple[Any, Table]:
    """Return the source, with `Choices` replaced by their rows, and its first row. It must have one."""
    source = source.table if isinstance(source, Choices) else source
    header = Table.head(source)
    if not len(header):
        raise InputError(f"{header.name} has no rows.")
    return source, header


def read_population(
    predictor: Predictor,
    source: Any,
    chunk_size: int | None = None,
    expressions: Iterable[str] = (),
    agent_names: Sequence[str] = (),
) -> Iterator[Table]:
    """Return conformed chunks of whole choices, with the columns of `predictor`, `expressions` and `agent_names`."""
    if chunk_size is not None and not (isinstance(chunk_size, int | np.integer) and chunk_size >= 1):
        raise InputError(f"the chunk size is {chunk_size!r}. Give 1 or more.")
    binding = predictor.binding
    schema = binding.schema
    verbatim_names = binding.get_source_names(agent_names)

    def build_table(sheet: Sheet, name: str) -> Table:
        return binding.conform_table(Table(sheet, name, schema.missing_codes))

    read = partial(read_chunks, source, verbatim_names=verbatim_names, build_table=build_table)
    names = predictor.list_source_names([*expressions, *map(binding.translate_expression, verbatim_names)])
    if not schema.situation:
        cell_count = CHUNK_CELLS if predictor.fast_paths.trace_utilities else _UNTRACED_CHUNK_CELLS
        return read(chunk_size or max(cell_count // len(schema.alternatives), 1000), names)
    id_names = situation_columns(binding.variables, schema)
    id_chunks = read(CHUNK_CELLS, binding.get_source_names(id_names))
    return _split_between_choices(partial(read, names=names), chunk_size or CHUNK_CELLS, id_chunks, id_names)


def _split_between_choices(
    read: Callable[[int], Iterator[Table]], chunk_size: int, id_chunks: Iterator[Table], id_names: Sequence[str]
) -> Iterator[Table]:
    """Yield chunks of a long table that end between choices, or the whole table if a choice's rows are not adjacent."""
    boundaries = _find_choice_boundaries(id_chunks, id_names)
    if boundaries is None:
        yield from read(sys.maxsize)
        return
    yielded_count = 0
    remainder = None
    for chunk in read(chunk_size):
        table = chunk if remainder is None else remainder.followed_by(chunk)
        last_boundary = boundaries[np.searchsorted(boundaries, yielded_count + len(table), "right") - 1]
        ready_count = int(last_boundary) - yielded_count
        remainder = table.take(np.arange(ready_count, len(table)))
        if ready_count:
            yield replace(table.take(slice(ready_count)).detach(), forms=dict(table.forms))
        yielded_count += ready_count


def _find_choice_boundaries(id_chunks: Iterator[Table], id_names: Sequence[str]) -> np.ndarray | None:
    """Return the index of each choice's first row and then the row count, or None if choices are interleaved."""
    starts = []
    run_keys = []
    previous_key = None
    row_count = 0
    for chunk in id_chunks:
        if not all(name in chunk for name in id_names):
            return None  # reading the whole table reports the missing column
        keys = hash_ids(chunk, id_names)
        first_indices = np.flatnonzero(np.append(previous_key != keys[0], keys[1:] != keys[:-1]))
        starts.append(first_indices + row_count)
        run_keys.append(keys[first_indices])
        previous_key = keys[-1]
        row_count += len(chunk)
    return None if count_repeated_keys(run_keys) else np.append(np.concatenate(starts), row_count)
