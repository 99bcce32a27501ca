"""How choicelab speaks: the error for bad input, notes, and the phrases that both are made of."""

import difflib
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import SupportsInt

logger = logging.getLogger("choicelab")
_are_notes_suppressed = ContextVar("are_notes_suppressed", default=False)


class InputError(ValueError):
    """Input that cannot be used as it is. The message gives the place, the value and the remedy."""


def say(*notes: object) -> None:
    """Tell the user what was done on their behalf. Without a logging setup this goes to standard error."""
    if _are_notes_suppressed.get():
        return
    for note in notes:
        logger.warning("%s", note)


@contextmanager
def suppress_notes() -> Iterator[None]:
    """Drop the notes of the work inside the block, and of the threads that it starts, but of no other thread."""
    token = _are_notes_suppressed.set(True)
    try:
        yield
    finally:
        _are_notes_suppressed.reset(token)


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put a place in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(place):
            raise
        raise InputError(f"{place}: {error}") from None


def needs_extra(what: str, extra: str) -> InputError:
    commands = f'pip install "choicelab[{extra}]" (in a clone: pip install ".[{extra}]")'
    return InputError(f"{what} needs an extra. Install it with: {commands}")


def counted(count: SupportsInt, noun: str, plural: str | None = None) -> str:
    """`1 row`, `1,204 rows`."""
    return f"{int(count):,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Iterable[object], most: int = 8) -> str:
    """`a, b, c`, cut short with dots after `most` items."""
    first = [str(item) for item in islice(items, most + 1)]
    return ", ".join([*first[:most], "..."] if len(first) > most else first)


def joined(items: Iterable[str], word: str = "and") -> str:
    """`a, b and c`."""
    *first, last = items
    return f"{', '.join(first)} {word} {last}" if first else last


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name closest to a misspelt one, or else lists the known names."""
    by_lower_case = {name.casefold(): name for name in known}
    if close := difflib.get_close_matches(word[:100].casefold(), by_lower_case, n=1):
        return f'Did you mean "{by_lower_case[close[0]]}"?'
    return f"Choose from: {listed(by_lower_case.values(), 20)}." if by_lower_case else "There are none."


def plain(text: str) -> str:
    """Without the characters that a terminal would obey rather than show."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)
