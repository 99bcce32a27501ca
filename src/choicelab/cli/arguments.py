"""From the text of arguments to what the Python interface takes."""

import gc
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from typer import CallbackParam

import choicelab as cl
from choicelab.messages import InputError, listed
from choicelab.output import require_not_input

_SETTING = re.compile(r'\[(data|variables|alternatives)\]|\b[a-z_]+ = ["\[{\d]')
_PENALTY = re.compile(r"\bpenalty = (\d+(?:\.\d+)?)")


def names(text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def numbers(option: CallbackParam, text: str | None) -> list[float] | None:
    try:
        return list(map(float, names(text))) or None
    except ValueError:
        raise InputError(f'--{option.name} is "{text}". Give numbers, as in {option.metavar}.') from None


def split_targets(text: str) -> dict[str, str]:
    """Return each alternative's share in `car=0.5,pt=0.3` as it is written."""
    pairs = [item.rpartition("=") for item in names(text)]
    if not all(name.strip() for name, _, _ in pairs):
        raise InputError(f'--shares is "{text}". Write it as in car=0.5,pt=0.3,walk=0.2, or car=50%,pt=30%,walk=20%.')
    targets = {name.strip(): share for name, _, share in pairs}
    if len(targets) < len(pairs):
        raise InputError(f'--shares is "{text}", which names an alternative twice.')
    return targets


def choice_column(table: str | Path, choice: str | None) -> str:
    from choicelab.data.table import Table

    if choice is None:
        columns = listed(Table.head(table).names, 200)
        raise InputError(f"{Path(table).name}: say which column holds the choice, with --choice. It has: {columns}.")
    return choice


def check_model_destination(path: Path, *inputs: object) -> None:
    """Raise `InputError`, before any work, if saving a model to `path` would replace an input or another file."""
    from choicelab.store.archive import check_destination

    require_not_input(path, *inputs)
    check_destination(path)


@contextmanager
def importing() -> Iterator[None]:
    """Python's collector would search the libraries for cycles again and again, for a quarter of a quick command."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@importing()
def saved(path: Path) -> Any:
    return cl.load(path)


@importing()
def study(source: str, choice: str | None, group: str | None) -> cl.Study:
    from choicelab.spec.schema import Schema

    settings: dict[str, Any] = {} if choice is None else {"choice": choice}
    if group is not None:
        settings["group"] = False if group.casefold() in ("none", "false") else names(group)
    if _is_study(source):
        return cl.Study.read(source).with_data(**settings)
    settings["choice"] = choice_column(source, choice)
    return cl.Study(source, Schema(**settings))


def _is_study(source: str) -> bool:
    return source.startswith("example:") or Path(source).suffix.casefold() == ".toml"


@contextmanager
def remedies_for(source: str, choice: str | None) -> Iterator[None]:
    """Where a remedy is a setting and there is no study file to put it in, say how to get one."""
    try:
        yield
    except InputError as error:
        if _is_study(source) or choice is None or not _SETTING.search(str(error)):
            raise
        command = shlex.join(["choicelab", "init", source, "--choice", choice])
        advice = f"Settings and terms go in a study file. To write one: {command} > study.toml"
        if penalty := _PENALTY.search(str(error)):
            advice = f"To fit this table as it is, add: --penalty {penalty[1]}\n{advice}"
        raise InputError(f"{error}\n{advice}") from None
