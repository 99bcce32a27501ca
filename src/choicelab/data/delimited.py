"""CSV and its relatives, read a block of lines at a time."""

import codecs
import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from choicelab.data.cells import COMMA, EMPTY, EXACT_INTEGERS, POINT, Form, tidy
from choicelab.data.sheet import Records, Sheet, data_rows, empty_rows, header_position, named
from choicelab.messages import InputError, counted

BLOCK_BYTES = 2**24
_FIRST_BLOCK_BYTES = 2**18
_SAMPLE_RECORDS = 200


def read_delimited(path: Path, names: Collection[str] | None, verbatim: Collection[str]) -> Iterator[Sheet]:
    """The file's rows in consecutive parts, in the layout that its first lines show. `verbatim` columns stay text."""
    blocks = _whole_records(_utf8(path))
    lines = io.StringIO(next(blocks).decode().removeprefix("\ufeff")).readlines()
    if lines and (declared := re.match(r'"?sep=(.)', lines[0], re.IGNORECASE)):
        separators, lines[0] = declared[1], "\n"
    else:
        separators = "\t;|," if {".csv", ".tsv"} & {suffix.lower() for suffix in path.suffixes} else "\t;|, "
    separator = max(separators, key=lambda mark: _regularity(lines, mark))
    records = list(islice(_records(lines, separator), _SAMPLE_RECORDS))
    position = header_position(records)
    reader = _records(lines, separator)
    header = list(islice(reader, position + 1))[-1]
    body = lines[reader.line_num :]
    sample = [record for record in records[position + 1 :] if any(record)]
    if sample and all(len(record) == len(header) + 1 for record in sample):
        if not any(record[-1] for record in sample):
            header = [*header, ""]
        elif body[0].startswith('"') and len({record[0] for record in sample}) == len(sample):
            header = ["", *header]  # R's write.table gives its row names no header cell.
    usual = _usual_numbers(sample, separator)
    wanted = [place for place, name in enumerate(header) if names is None or " ".join(name.split()) in names]
    numbers = _number_columns(_as_frame(sample, len(header))) if usual == POINT else []
    spelt = [place for place in numbers if " ".join(header[int(place)].split()) in verbatim]
    numbers = [place for place in numbers if place not in spelt]
    layout, row = _Layout(separator, len(header), wanted or [0], numbers), position + 2
    for block in chain(["".join(body).encode()], blocks):
        frame = layout.parse(block, row)
        frame = frame.with_columns(_digits(ids) for ids in frame if ids.name in spelt)
        sheet = data_rows(Sheet(frame, np.arange(row, row + len(frame)), usual))
        yield named(sheet, [header[int(place)] for place in frame.columns])
        row += len(frame)


@dataclass(frozen=True)
class _Layout:
    """Until they are named, columns go by their place. Those in `numbers` held plain numbers in the first lines."""

    separator: str
    width: int
    wanted: list[int]
    numbers: list[str]

    def parse(self, block: bytes, first_row: int) -> pl.DataFrame:
        """One row for each record, by the quickest reading that is sure to be right."""
        frame = self._quickly(block, self.numbers, self.wanted)
        if frame is not None and _exact(frame):
            return frame
        frame = self._quickly(block, [], list(range(self.width)))
        frame = self._leniently(block, first_row) if frame is None else frame
        numbers = _number_columns(frame.select(self.numbers))
        return frame.with_columns(pl.col(numbers).cast(pl.Float64, strict=False))

    def _quickly(self, block: bytes, numbers: list[str], wanted: list[int]) -> pl.DataFrame | None:
        if self.separator == " ":
            block = _single_spaced(block)
        if b'"' in block and f'{self.separator} "'.encode() in block:
            return None
        schema = {str(place): pl.Float64 if str(place) in numbers else pl.String for place in range(self.width)}
        with suppress(pl.exceptions.PolarsError):
            scan = pl.scan_csv(block, has_header=False, separator=self.separator, schema=schema, null_values=["NA"])
            frame = scan.select(map(str, wanted)).collect()
            if frame.width == self.width and not frame[:, -1].null_count():
                return frame
            # Polars pads short rows, and does not look past the last column that it was asked for.
            empty = empty_rows(frame).sum()
            separators = np.count_nonzero(np.frombuffer(block, np.uint8) == ord(self.separator))
            if b'"' in block:
                inside = (
                    text.str.count_matches(self.separator, literal=True) for text in frame.select(pl.col(pl.String))
                )
                separators -= sum(int(count.sum()) for count in inside)
            regular = separators == (len(frame) - empty) * (self.width - 1)
            if regular and (frame.width == self.width or not empty):
                return frame
        return None

    def _leniently(self, block: bytes, first_row: int) -> pl.DataFrame:
        records = list(_records(io.StringIO(block.decode()).readlines(), self.separator))
        for row, record in enumerate(records, first_row):
            if (len(record) < self.width and "".join(record).strip()) or "".join(record[self.width :]).strip():
                raise InputError(
                    f"row {row} has {counted(len(record), 'cell')} where the header has {self.width}: "
                    f"{self.separator.join(record)[:80]!r}. Correct or delete that row. "
                    f"A value that holds {self.separator!r} needs a pair of double quotes round it."
                )
        if records and "\n" in "".join(records[-1][-1:]) and block.count(b'"') % 2:
            raise InputError(f"row {first_row + len(records) - 1} opens a quote that is never closed. Close it.")
        return _as_frame(records, self.width)


def _utf8(path: Path) -> Iterator[bytes]:
    """The file as UTF-8. Its encoding is asked for once, at the first block where it matters."""
    decoder, size = None, _FIRST_BLOCK_BYTES
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        while block := file.read(size) + file.readline():
            if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                block += file.read(len(block) % 2)
            if decoder is None and not block.isascii():
                from charset_normalizer import from_bytes

                matches = from_bytes(block, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
                if not matches:
                    raise InputError("this is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV in UTF-8.")
                # Bytes that are valid UTF-8 are never anything else, however the other readings score.
                decoder = codecs.getincrementaldecoder(
                    min(matches, key=lambda each: each.encoding != "utf_8").encoding
                )()
            yield decoder.decode(block).encode() if decoder else block
            size = BLOCK_BYTES


def _whole_records(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """The same bytes, cut only at line ends outside quotes. There is always at least one block."""
    pending = b""
    for block in chain(blocks, [b""]):
        pending += block
        end = pending.rfind(b"\n") + 1 if block else len(pending)
        if not block or (end and (b'"' not in pending or pending.count(b'"', 0, end) % 2 == 0)):
            whole, pending = pending[:end], pending[end:]
            yield re.sub(rb"\r(?!\n)", b"\n", whole) if b"\r" in whole else whole


def _single_spaced(block: bytes) -> bytes:
    lines = pl.Series([block.decode()]).str.replace_all(r"[ \t]+", " ").str.replace_all(r"(?m)^ | ?\r?$", "")
    return str(lines.item()).encode()


def _records(lines: list[str], separator: str) -> Any:
    spaced = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(spaced if separator == " " else lines, delimiter=separator, skipinitialspace=True)


def _regularity(lines: list[str], separator: str) -> float:
    """How many of the first records agree on a width of several cells. Spaces count only if nearly all do."""
    widths = Counter(len(record) for record in islice(_records(lines, separator), _SAMPLE_RECORDS) if record)
    agreeing = max((count for width, count in widths.items() if width > 1), default=0)
    if separator == " " and 2 * agreeing <= widths.total():
        return -1
    return agreeing or (0.5 if separator == "," else 0)


def _usual_numbers(sample: Records, separator: str) -> Form | None:
    """The decimal mark that the file's unmistakable numbers use, or None if it cannot be told."""
    cells = pl.Series(
        [cell.strip() for record in sample for cell in record if "," in cell or "." in cell], dtype=pl.String
    )
    if separator != ";" and not cells.str.contains(",").any():
        return POINT
    point, comma = POINT.read(cells).is_not_null(), COMMA.read(cells).is_not_null()
    seen = [form for form, only in ((POINT, point & ~comma), (COMMA, comma & ~point)) if only.any()]
    return seen[0] if len(seen) == 1 else POINT if separator == "," and not (point & comma).any() else None


def _as_frame(records: Records, width: int) -> pl.DataFrame:
    rows = [[*record, *[""] * (width - len(record))][:width] for record in records]
    return pl.DataFrame(rows, schema={str(place): pl.String for place in range(width)}, orient="row")


def _number_columns(frame: pl.DataFrame) -> list[str]:
    """The text columns that hold numbers and lose nothing by being stored as floats."""
    exact = pl.all().cast(pl.Float64, strict=False).abs() < EXACT_INTEGERS
    exact &= ~pl.all().str.contains(r"^0\d")  # an id such as 007 is written back as it came
    plain = (exact.fill_null(False) | pl.all().fill_null("").is_in(EMPTY)).all() & exact.any()
    return [series.name for series in frame.select(plain) if series.item()]


def _digits(numbers: pl.Series) -> pl.Series:
    """Numbers kept as text, without what only the file's style adds: spaces, `.0`, and words for an empty cell."""
    if not numbers.str.contains("[^0-9]").any():
        return numbers
    numbers = tidy(numbers).alias(numbers.name)
    fractions = numbers.str.contains(r"\.0*[1-9]").any()
    return numbers if fractions else numbers.str.replace(r"^(-?[0-9]+)\.0*$", "$1")


def _exact(frame: pl.DataFrame) -> bool:
    numbers = pl.col(pl.Float64)
    return not any(series.any() for series in frame.select(numbers.abs().max() >= EXACT_INTEGERS))
