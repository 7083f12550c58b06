"""QuantConnect LEAN's zips. The rows have no header: the day, the contract and the columns go by each member's name."""

import re
from datetime import date, datetime
from pathlib import Path
from zipfile import ZipFile

import polars as pl

from kestrel.tapes.containers.table import Table, check_size
from kestrel.tapes.source import FileSource
from kestrel.tapes.vendors import NEW_YORK, Vendor
from kestrel_runtime.market.contracts import INDEXES, Option
from kestrel_runtime.refusal import KestrelError
from kestrel_runtime.units import MILLISECOND, MINUTE, ONE, SECOND

SCALE = 10_000
BARS = {"minute": MINUTE, "second": SECOND}
INDEX_ZONES = {"SPX": "America/Chicago"}

_MEMBER = re.compile(
    r"(?P<day>\d{8})_(?P<root>[a-z0-9.]+)_(?P<kind>(minute|second)_(trade|quote)|trade_tick)"
    r"(_[a-z]+_(?P<right>call|put)_(?P<strike>\d+)_(?P<expiry>\d{8}))?\.csv"
)
# A quote bar is taken as the quote at its end.
_COLUMNS = {
    "trade": {"open": 2, "high": 3, "low": 4, "close": 5, "volume": 6},
    "quote": {"bid": 5, "bid_size": 6, "ask": 10, "ask_size": 11},
    "tick": {"last": 2, "volume": 3, "suspicious": 6},
}


def read(path: Path, name: str, source: FileSource) -> Table:
    with ZipFile(path) as archive:
        check_size(name, sum(each.file_size for each in archive.infolist()))
        members = {each: parts for each in archive.namelist() if (parts := _MEMBER.fullmatch(each.lower()))}
        if len(members) < len(archive.namelist()) or len({each.group("day", "kind") for each in members.values()}) != 1:
            hint = "Of LEAN's files, name only minute and second bars and trade ticks. Unpack any other zip first."
            raise KestrelError("bad_tape", f"{name} is not one day of LEAN's trades or quotes", hint)
        text = b"\n".join(_labelled(archive.read(each), _symbol(parts)) for each, parts in members.items())
    first = next(iter(members.values()))
    (resolution, kind), root = first["kind"].split("_"), first["root"].upper()
    # An index is in plain points and its own zone, and its volume is only a count of updates.
    is_index = not first["right"] and (root in INDEXES or "index" in path.resolve().parts[-5:-4])
    zone = (INDEX_ZONES.get(root) or source.timezone) if is_index else NEW_YORK
    if not zone:
        hint = 'Add timezone = "America/Chicago", or whichever it is, to its [[tape]].'
        raise KestrelError(
            "no_timezone", f"LEAN keeps each index in a zone of its own, and {name} does not say it", hint
        )
    offset = pl.nth(1).cast(pl.Float64) * MILLISECOND + (BARS[resolution] if kind == "quote" else 0)
    midnight = pl.lit(datetime.fromisoformat(first["day"]), pl.Datetime("ns"))
    rows = pl.read_csv(text, has_header=False, infer_schema=False).select(
        *(pl.nth(place).cast(pl.Float64).alias(column) for column, place in _COLUMNS[kind].items()),
        symbol=pl.nth(0),
        ts=(midnight + offset.round().cast(pl.Duration("ns"))).dt.replace_time_zone(zone),
    )
    prices = pl.col("^(open|high|low|close|bid|ask|last)$")
    rows = rows.drop("volume", strict=False) if is_index else rows.with_columns(prices / SCALE)
    kept = rows.filter(pl.col("suspicious") == 0) if kind == "tick" else rows
    notes = (f"{len(rows) - len(kept):,} ticks that LEAN marks as suspicious are left out",) * (len(kept) < len(rows))
    return Table(kept.lazy(), vendor=Vendor("LEAN", stamp="start", bar=BARS.get(resolution)), notes=notes)


def _symbol(parts: re.Match[str]) -> str:
    if not parts["right"]:
        return parts["root"]
    strike = int(parts["strike"]) * ONE // SCALE
    return Option(parts["root"], date.fromisoformat(parts["expiry"]), parts["right"][0], strike).symbol


def _labelled(rows: bytes, symbol: str) -> bytes:
    return b"\n".join(b"%s,%s" % (symbol.encode(), row) for row in rows.split())
