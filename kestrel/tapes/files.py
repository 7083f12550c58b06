"""Open a CSV or Parquet file, and hand over its cells a stretch at a time."""

import gzip
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from kestrel.tapes.cells import Cells
from kestrel.tapes.layout import Layout, layout, plain
from kestrel.tapes.source import COLUMNS, FileSource
from kestrel_runtime.refusal import KestrelError

STRETCH = 250_000
HEADER_WITHIN = 10
SEPARATORS = ",;\t|"


def read_cells(path: Path, name: str, source: FileSource) -> Iterator[tuple[Cells, Layout]]:
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            table, line, unit, separator = pl.scan_parquet(path, glob=False), 1, "row", ","
        else:
            skipped, separator, ending = _find_header(path, name, source)
            table = pl.scan_csv(
                path, separator=separator, eol_char=ending, skip_lines=skipped, infer_schema=False, glob=False
            )
            line, unit = skipped + 2, "line"
        header = table.collect_schema().names()
        found = layout(name, header, source)
        wanted = [pl.nth(header.index(each)).alias(ours) for ours, each in found.columns.items()]
        # Text is read whole: polars only notices a line with too many fields when it is asked for all of them.
        for frame in (table if unit == "line" else table.select(wanted)).collect_batches(chunk_size=STRETCH):
            frame = frame.select(wanted) if unit == "line" else frame
            if any(each.is_nested() or each == pl.Binary for each in frame.dtypes):
                raise KestrelError("bad_tape", f"{name} has lists or bytes in its columns", "Give each cell one value.")
            lines, line = np.arange(line, line + len(frame)), line + len(frame)
            blank = frame.select(pl.all_horizontal(pl.all().is_null()) | _is_spaces(frame)).to_series()
            if blank.any():
                frame, lines = frame.filter(~blank), lines[~blank.to_numpy()]
            if len(frame):
                yield Cells(name, frame, lines, unit, decimal_comma=separator == ";"), found
    except (pl.exceptions.PolarsError, OSError, EOFError, UnicodeError) as error:
        reason = f"{name} could not be read: {str(error).splitlines()[0][:200]}"
        hint = "A tape is Parquet, or CSV in UTF-8 with as many fields on each line as in its header."
        raise KestrelError("bad_tape", reason, hint) from None


def _is_spaces(frame: pl.DataFrame) -> pl.Expr:
    """A line of nothing but spaces reads as one cell of them."""
    first, *rest = frame.columns
    if frame[first].dtype != pl.String or not frame[rest[-1]].has_nulls():
        return pl.lit(False)
    return (pl.col(first).str.strip_chars() == "").fill_null(True) & pl.all_horizontal(pl.col(rest).is_null())


def _find_header(path: Path, name: str, source: FileSource) -> tuple[int, str, str]:
    """The line near the top, and the separator, that give the most column names. Exports may put a title above it."""
    known = {*(alias for aliases in COLUMNS.values() for alias in aliases), *map(plain, source.columns.values())}
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig", newline="") as file:
        top = list(islice(iter(lambda: file.readline(65536), ""), HEADER_WITHIN))
    if not "".join(top).strip():
        raise KestrelError("empty_tape", f"{name} is empty", "A tape needs a header and at least one row.")

    def names(choice: tuple[int, str]) -> int:
        return sum(plain(each.strip().strip('"')) in known for each in top[choice[0]].split(choice[1]))

    number, separator = max(((number, each) for number in range(len(top)) for each in SEPARATORS), key=names)
    return number, separator, "\r" if top[number].endswith("\r") else "\n"
