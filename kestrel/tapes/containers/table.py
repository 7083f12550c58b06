"""A file's cells, before anything is made of them."""

import gzip
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import polars as pl
from attrs import frozen

from kestrel.tapes.vendors import Vendor
from kestrel_runtime.base.refusal import KestrelError

MAX_UNPACKED = 2_000_000_000
"""Bytes, for the files that must be read whole."""
SMALL, TIGHTEST = 20_000_000, 100


@frozen
class Table:
    cells: pl.LazyFrame
    first_line: int | None = None
    """Of the first row, in a text file."""
    decimal_comma: bool = False
    vendor: Vendor | None = None
    """Where the packing itself tells."""
    notes: tuple[str, ...] = ()
    more: Iterable[pl.LazyFrame] = ()
    """The rest of its cells, for a file that is read a block at a time."""
    too_long: Callable[[], int | None] = lambda: None
    """Finds the first line that has more fields than the header."""


def opener(path: Path) -> Callable[..., Any]:
    return gzip.open if path.suffix.lower() == ".gz" else open


def check_packing(name: str, packed: int, unpacked: int) -> None:
    """Market data packs to a twentieth at best."""
    if unpacked > max(SMALL, TIGHTEST * packed):
        reason = f"{name} unpacks to over {TIGHTEST} times its size"
        raise KestrelError("too_large", reason, "If it is market data, unpack it first.")


def check_size(name: str, size: int, limit: int = MAX_UNPACKED) -> None:
    if size > limit:
        raise KestrelError("too_large", f"{name} holds over {limit:,} bytes", "Split it, by day or by symbol.")
