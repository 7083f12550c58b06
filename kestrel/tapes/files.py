"""Open a file of any kind, and hand over its rows a stretch at a time."""

import re
import zlib
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from zipfile import BadZipFile

import polars as pl
from attrs import evolve

from kestrel.tapes.cells import Cells
from kestrel.tapes.containers import dbn, delimited, lean, nested
from kestrel.tapes.containers.table import Table
from kestrel.tapes.formats import Reader
from kestrel.tapes.layout import Layout, layout
from kestrel.tapes.missing_settings import with_the_rest
from kestrel.tapes.rows import AnyRows, Reading, Symbols
from kestrel.tapes.source import COLUMNS, OTHER_NAMES, FileSource
from kestrel.tapes.vendors import plain, recognise
from kestrel_runtime.base.refusal import KestrelError

STRETCH, AHEAD = 250_000, 2
LINE = "the line"


def _parquet(path: Path, name: str, source: FileSource) -> Table:
    return Table(pl.scan_parquet(path, glob=False))


CONTAINERS = {".parquet": _parquet, ".pq": _parquet, ".json": nested.read, ".zip": lean.read, ".dbn": dbn.read}


def read_rows(path: Path, name: str, source: FileSource, reading: Reading, symbols: Symbols) -> Iterator[AnyRows]:
    def attempt(tried: FileSource) -> None:
        next(_rows(path, name, tried, Reading(), Symbols()), None)

    try:
        yield from _rows(path, name, source, reading, symbols)
    except KestrelError as error:
        raise with_the_rest(error, source, attempt) from None


def _rows(path: Path, name: str, source: FileSource, reading: Reading, symbols: Symbols) -> Iterator[AnyRows]:
    suffix = Path(path.name.lower().removesuffix(".gz").removesuffix(".zst")).suffix
    table = None
    try:
        table = CONTAINERS.get(suffix, delimited.read)(path, name, source)
        vendor = table.vendor or recognise(table.cells.collect_schema())
        if vendor.marks and not set(vendor.marks.split()) <= set(table.cells.collect_schema()):
            table = evolve(table, cells=table.cells.rename(plain), more=(each.rename(plain) for each in table.more))
        if vendor.tidy:  # after which rows no longer go line for line
            table = evolve(table, cells=vendor.tidy(pl.concat([table.cells, *table.more])), more=(), first_line=None)
        if vendor.lacks:
            raise KestrelError("bad_tape", f"{name} holds {vendor.name}, and no {vendor.lacks}", "Leave it out.")
        header = vendor.reshape(table.cells).collect_schema().names()
        named = vendor.file_names and re.match(rf"\$?([a-z]{{1,5}}\d?[a-z]?){vendor.file_names}", path.name.lower())
        if named and not source.symbol and not {*COLUMNS["symbol"], *OTHER_NAMES["symbol"]} & set(map(plain, header)):
            source, reading.named = evolve(source, symbol=named[1].upper()), path.name
            reading.notes += (f"by its name, it is of {source.symbol}",)
        found = layout(name, header, source, vendor)
        reading.format = vendor.name
        reading.notes += table.notes
        reader = Reader(found, reading, symbols)
        for stretch in _ahead(map(Cells.prepared, _ahead(_stretches(name, table, found)))):
            yield from reader.rows(stretch)
        reader.finish()
    except (pl.exceptions.PolarsError, OSError, EOFError, ValueError, RecursionError, BadZipFile, zlib.error) as error:
        if table and "more fields" in str(error) and (line := table.too_long()):
            hint = 'Put quotes around a cell that holds the separator, as in "1,200".'
            raise KestrelError("bad_tape", f"{name}, line {line}: it has more fields than the header", hint) from None
        reason = f"{name} could not be read: {str(error).partition(chr(10))[0][:200]}"
        hint = "A CSV must be UTF-8, with as many fields on each line as in its header."
        raise KestrelError("bad_tape", reason, "Is it cut short?" if suffix in CONTAINERS else hint) from None


def _stretches(name: str, table: Table, found: Layout) -> Iterator[Cells]:
    for frame in _whole_instants(_numbered(table, found)):
        lines = frame.drop_in_place(LINE).to_numpy()
        if any(each.is_nested() or each == pl.Binary for each in frame.dtypes):
            raise KestrelError("bad_tape", f"{name} has lists or bytes in its columns", "Give each cell one value.")
        if (blank := _blank(frame)) is not None:
            frame, lines = frame.filter(~blank), lines[~blank.to_numpy()]
        if len(frame):
            yield Cells(name, frame, lines, "line" if table.first_line else "row", table.decimal_comma)


def _numbered(table: Table, found: Layout) -> Iterator[pl.DataFrame]:
    """The columns that are wanted, under Kestrel's names, and each row's line."""
    header, line = found.vendor.reshape(table.cells).collect_schema().names(), table.first_line or 1

    def chosen(cells: pl.LazyFrame) -> pl.LazyFrame:
        wanted = (pl.nth(1 + header.index(each)).alias(ours) for ours, each in found.columns.items())
        return found.vendor.reshape(cells.with_row_index(LINE, line)).select(LINE, *wanted)

    if not table.first_line:
        yield from chosen(table.cells).collect_batches(chunk_size=STRETCH)
        return
    # Every column of text is read: polars only notices a line with too many fields when it is asked for them all.
    for block in (each.collect(engine="in-memory") for each in chain([table.cells], table.more)):
        yield chosen(block.lazy()).collect(engine="in-memory")
        line += len(block)


def _whole_instants(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Keep the rows of one stamp together, since which of them stands depends on which way the file runs."""
    held = None
    for frame in filter(len, frames):
        if held is not None:
            same = frame["ts"].eq_missing(held["ts"].tail(1))
            shared = len(frame) if same.all() else same.arg_min() or 0
            held, frame = pl.concat([held, frame.head(shared)]), frame.slice(shared)
            if not len(frame) and len(held) < STRETCH:
                continue
            yield held
        held = frame if len(frame) else None
    yield from [] if held is None else [held]


def _ahead(stretches: Iterator[Cells]) -> Iterator[Cells]:
    """Make the next stretches on another thread while this one is worked on."""
    with ThreadPoolExecutor(1) as thread:
        coming = deque(thread.submit(next, stretches, None) for _ in range(AHEAD))
        while (cells := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, stretches, None))
            yield cells


def _blank(frame: pl.DataFrame) -> pl.Series | None:
    """Only a row with no time can be empty, or nothing but spaces."""
    is_text, ts = set(frame.dtypes) == {pl.String}, frame["ts"]
    if not ts.has_nulls() and not (is_text and (ts < "!").any()):
        return None
    is_blank = (pl.all().str.strip_chars() == "").fill_null(True) if is_text else pl.all().is_null()
    return frame.select(pl.all_horizontal(is_blank)).to_series()
