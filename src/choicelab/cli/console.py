"""Results go to standard output; progress, notes and errors to standard error."""

import io
import json
import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from inspect import signature
from typing import Any

from typer import Context

from choicelab.messages import logger, plain


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(plain(f"Note: {record.getMessage()}"), file=sys.stderr)


def show_notes() -> None:
    logger.handlers, logger.propagate = [_Notes()], False


def show(result: Any, as_json: bool) -> None:
    if as_json:
        show_json(result.to_dict())
        return
    from choicelab.report import terminal

    terminal.show(result._page())


def show_table(title: str, subtitle: str, shares: Any, columns: Mapping[str, tuple[str, str]], as_json: bool) -> None:
    if as_json:
        show_json({"shares": shares.to_dicts()})
        return
    from choicelab.report import terminal
    from choicelab.report.page import Listing, Page, Section

    terminal.show(Page(title, subtitle, (), (Section("Shares", "", Listing.of(shares, columns), brief=True),)))


def show_text(text: str) -> None:
    print(plain(text), end="")


def show_file(text: str) -> None:
    """In UTF-8 whatever the terminal's encoding, because it is meant to be redirected."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    show_text(text)


def show_json(document: Any) -> None:
    finite = json.loads(json.dumps(document), parse_constant=lambda _: None)  # JSON has no infinity and no NaN
    print(json.dumps(finite, indent=1))


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and nothing in a pipe. A total of zero is unknown."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn(label),
        bars.BarColumn(),
        bars.TextColumn("{task.fields[count]}"),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None, count="")
        yield lambda done, total: bar.update(
            task, completed=done, total=total or None, count=f"{done:,}" + f" of {total:,}" * bool(total)
        )


def call(label: str, function: Callable[..., Any], context: Context, **own: Any) -> Any:
    """Call the Python interface under a progress bar. It gets each option that it has a keyword of that name for."""
    keywords = signature(function).parameters
    given = {name: value for name, value in context.params.items() if name in keywords and value is not None}
    with progress(label) as advance:
        return function(**given | own, progress=advance)
