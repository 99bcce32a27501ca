"""A page as text."""

import io
import sys

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from choicelab.messages import plain
from choicelab.report.page import Listing, Page

_PROSE_WIDTH = 100
_WIDE = 140  # for a pipe or a string, which have no width of their own
_MOST_ROWS = 200


def show(page: Page, console: Console | None = None) -> None:
    """The evidence, and then the answer, which is where the eye rests. Users' text is never read as markup."""
    console = console or Console(width=None if sys.stdout.isatty() else _WIDE)
    width = min(console.width, _PROSE_WIDTH)
    console.print(Text(plain(page.title), "bold"), Text(plain(page.subtitle), "dim"), sep="\n", width=width)
    for section in page.brief:
        assert section.listing
        console.print(Text(plain(f"\n{section.title}"), "bold"), width=width)
        console.print(_table(section.listing, console.width))
        if section.text:
            console.print(Text(plain(section.text), "dim"), width=width)
    for sentence in page.answer:
        console.print(Text(plain(f"\n{sentence}")), width=width)


def _table(listing: Listing, width: int) -> Table:
    """Columns move closer together before any cell is broken."""
    left_out = len(listing.rows) - _MOST_ROWS
    caption = f"... and {left_out:,} more rows, which --json and --out give." if left_out > 0 else None
    columns = zip(listing.header, *listing.rows[:_MOST_ROWS], strict=True)
    roomy = sum(max(map(cell_len, column)) + 2 for column in columns) - 2 <= width
    table = Table(
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
        header_style="",
        caption=caption,
        padding=(0, int(roomy)),
    )
    for heading, numeric in zip(listing.header, listing.numeric, strict=True):
        table.add_column(Text(plain(heading)), justify="right" if numeric else "left", overflow="fold")
    for row in listing.rows[:_MOST_ROWS]:
        table.add_row(*(Text(plain(cell)) for cell in row))
    return table


def as_text(page: Page) -> str:
    console = Console(file=(buffer := io.StringIO()), width=_WIDE, force_jupyter=False, color_system=None)
    show(page, console)
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())
