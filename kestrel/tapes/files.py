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
            skipped, separator = _find_header(path, name, source)
            table = pl.scan_csv(path, separator=separator, skip_lines=skipped, infer_schema=False, glob=False)
            line, unit = skipped + 2, "line"
        found = layout(name, table.collect_schema().names(), source)
        wanted = table.select(
            pl.nth(table.collect_schema().names().index(each)).alias(ours) for ours, each in found.columns.items()
        )
        for frame in wanted.collect_batches(chunk_size=STRETCH):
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


def _find_header(path: Path, name: str, source: FileSource) -> tuple[int, str]:
    """The line near the top, and the separator, that give the most column names. Exports may put a title above it."""
    known = {*(alias for aliases in COLUMNS.values() for alias in aliases), *map(plain, source.columns.values())}
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig", newline="\n") as file:
        top = list(islice(iter(lambda: file.readline(65536), ""), HEADER_WITHIN))
    if not "".join(top).strip():
        raise KestrelError("empty_tape", f"{name} is empty", "A tape needs a header and at least one row.")
    if "\r" in top[0].rstrip():
        raise KestrelError(
            "bad_tape", f"the lines of {name} end in a bare carriage return", "Save it again as CSV UTF-8."
        )

    def names(choice: tuple[int, str]) -> int:
        return sum(plain(each.strip().strip('"')) in known for each in top[choice[0]].split(choice[1]))

    return max(((number, separator) for number in range(len(top)) for separator in SEPARATORS), key=names)
