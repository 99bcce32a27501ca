"""Finished tasks on disk, so that a run that was stopped goes on where it was."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pickle import PicklingError
from types import CodeType, FunctionType
from typing import Any, BinaryIO

import joblib
import numpy as np

from choicelab.data.choices import Choices
from choicelab.messages import InputError, counted, say
from choicelab.output import JOURNAL, REPORT, check_report_directory, expand_path, explain_write_errors
from choicelab.spec.settings import Settings

Rows = list[dict[str, Any]]


@dataclass
class Journal:
    """One line of JSON for the run's fingerprint, and then one for each task. A line cut short is ignored."""

    done: dict[int, Rows] = field(default_factory=dict)
    _file: BinaryIO | None = None

    @classmethod
    @contextmanager
    def open(cls, folder: str | os.PathLike[str] | None, run: Callable[[], str]) -> Iterator[Journal]:
        if folder is None:
            yield cls()
            return
        check_report_directory(folder, is_sweep=True)
        name = os.fspath(folder)
        path = expand_path(folder) / JOURNAL
        header = json.dumps({"run": run()}).encode()
        with explain_write_errors(folder):
            path.parent.mkdir(parents=True, exist_ok=True)
            *lines, unfinished = (path.read_bytes() if path.exists() else b"").split(b"\n")
        if lines:
            is_foreign = lines[0] != header
        else:
            is_foreign = not header.startswith(unfinished) or path.with_name(REPORT).exists()
        if is_foreign:
            raise InputError(f"{name} holds results of other settings or data. Give another folder, or delete it.")
        with explain_write_errors(folder):
            file = path.open("ab", buffering=0)
        with file:
            file.truncate(path.stat().st_size - len(unfinished))
            journal = cls(dict(filter(None, map(_entry, lines[1:]))), file)
            if not lines:
                journal._append_line(header)
            if journal.done:
                say(f"Resuming: {counted(len(journal.done), 'task')} in {name} had finished.")
            yield journal

    def add(self, number: int, rows: Rows) -> None:
        self.done[number] = rows
        self._append_line(json.dumps([number, rows]).encode())

    def _append_line(self, line: bytes) -> None:
        if self._file is None:
            return
        unwritten = line + b"\n"
        with explain_write_errors(self._file.name):
            while unwritten:  # a nearly full disk accepts a part before it reports an error
                unwritten = unwritten[self._file.write(unwritten) :]


def _entry(line: bytes) -> tuple[int, Rows] | None:
    try:
        number, rows = json.loads(line)
    except ValueError, TypeError:
        return None
    return number, rows


def data_digest(choices: Choices, variables: tuple[str, ...]) -> bytes:
    columns = [column for name in variables for column in choices.variables.get(name)]
    digest = hashlib.sha256(repr([column.levels for column in columns]).encode())
    roles = (choices.chosen, choices.available, choices.weights, choices.groups, choices.persons)
    for array in (*roles, *(column.values for column in columns)):
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()


def describe_option(value: Any) -> Any:
    """Return a model or one of its options in a form whose `repr` holds all its content, alike in every process."""
    match value:
        case None | str() | bytes() | bool() | int() | float():
            return value
        case type():
            return value.__module__, value.__qualname__
        case Settings():
            return type(value).__name__, describe_option(dict(value))
        case Mapping():
            return {key: describe_option(item) for key, item in value.items()}
        case list() | tuple():
            return [describe_option(item) for item in value]
        case set() | frozenset():
            return sorted(repr(describe_option(item)) for item in value)
        case partial():
            return describe_option((value.func, value.args, value.keywords))
        case FunctionType():
            captured = [cell.cell_contents for cell in value.__closure__ or () if cell.cell_contents is not value]
            return value.__qualname__, describe_option((value.__code__, value.__defaults__, captured))
        case CodeType():
            return describe_option((value.co_code, value.co_names, value.co_consts))
    if hasattr(value, "get_params"):
        return type(value).__name__, describe_option(value.get_params())
    try:
        return joblib.hash(value)
    except PicklingError, TypeError, AttributeError:
        return repr(value)  # it holds an address, so the sweep starts afresh rather than resume stale results
