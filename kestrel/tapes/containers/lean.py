"""QuantConnect LEAN's zips. The rows have no header: the contract and the columns go by each member's name."""

import re
from datetime import date, datetime
from pathlib import Path
from zipfile import ZipFile

import polars as pl

from kestrel.tapes.containers.table import Table, check_packing, check_size
from kestrel.tapes.source import FileSource, NeedsSetting
from kestrel.tapes.vendors import NEW_YORK, Vendor
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.base.units import DAY, HOUR, MILLISECOND, MINUTE, ONE, SECOND
from kestrel_runtime.market.contracts import INDEXES, Option

SCALE = 10_000
BARS = {"minute": MINUTE, "second": SECOND}
INDEX_ZONES = {"SPX": "America/Chicago"}

_MEMBER = re.compile(
    r"(?P<day>\d{8})_(?P<root>[a-z0-9.]+)_(?P<kind>(minute|second)_(trade|quote)|trade_tick)"
    r"(_[a-z]+_(?P<right>call|put)_(?P<strike>\d+)_(?P<expiry>\d{8}))?\.csv"
)
_LONG_MEMBER = re.compile(
    r"(?P<day>)(?P<root>[a-z0-9.]+)"
    r"(_(?P<kind>trade|quote)_[a-z]+_(?P<right>call|put)_(?P<strike>\d+)_(?P<expiry>\d{8}))?\.csv"
)
"""Hours and days: all of a share's, or a year of its options', with the date in each row."""
# A quote bar is taken as the quote at its end.
_COLUMNS = {
    "trade": {"open": 2, "high": 3, "low": 4, "close": 5, "volume": 6},
    "quote": {"bid": 5, "bid_size": 6, "ask": 10, "ask_size": 11},
    "tick": {"last": 2, "volume": 3, "suspicious": 6},
}


def read(path: Path, name: str, source: FileSource) -> Table:
    with ZipFile(path) as archive:
        check_size(name, size := sum(each.file_size for each in archive.infolist()))
        check_packing(name, path.stat().st_size, size)
        members = {}
        for member in archive.namelist():
            if not (parts := _MEMBER.fullmatch(member.lower()) or _LONG_MEMBER.fullmatch(member.lower())):
                raise _not_leans(name)
            members[member] = parts
        if len({each.group("day", "kind") for each in members.values()}) != 1:
            raise _not_leans(name)
        labelled = (_labelled(archive.read(each), _symbol(parts)) for each, parts in members.items())
        text = b"\n".join(filter(None, labelled))
    first, cells = next(iter(members.values())), pl.read_csv(text, has_header=False, infer_schema=False)
    if first["day"]:
        resolution, kind = first["kind"].split("_")
        midnight = pl.lit(datetime.fromisoformat(first["day"]), pl.Datetime("ns"))
        start = midnight + (pl.nth(1).cast(pl.Float64) * MILLISECOND).round().cast(pl.Duration("ns"))
        bar = BARS.get(resolution)
    elif re.fullmatch(r"\d{8} \d\d:00", cells[0, 1] or ""):
        kind, start = first["kind"] or "trade", pl.nth(1).str.to_datetime("%Y%m%d %H:%M", time_unit="ns")
        bar = DAY if cells.to_series(1).str.ends_with("00:00").all() else HOUR
    else:
        raise _not_leans(name)
    # An index is in plain points and its own zone, and its volume is only a count of updates.
    root = first["root"].upper()
    is_index = not first["right"] and (root in INDEXES or "index" in path.resolve().parts[-5:-3])
    if not (zone := (INDEX_ZONES.get(root) or source.timezone) if is_index and bar != DAY else NEW_YORK):
        hint = 'Add timezone = "America/Chicago", or whichever it is, to its [[tape]].'
        reason = f"LEAN keeps each index in a zone of its own, and {name} does not say it"
        raise NeedsSetting("no_timezone", reason, hint, "timezone")
    ts = (start + pl.duration(nanoseconds=bar if kind == "quote" else 0, time_unit="ns")).dt.replace_time_zone(zone)
    figures = (pl.nth(place).cast(pl.Float64).alias(column) for column, place in _COLUMNS[kind].items())
    rows = cells.select(*figures, symbol=pl.nth(0), ts=start.dt.date() if bar == DAY else ts)
    prices = pl.col("^(open|high|low|close|bid|ask|last)$")
    rows = rows.drop("volume", strict=False) if is_index else rows.with_columns(prices / SCALE)
    kept = rows.filter(pl.col("suspicious") == 0) if kind == "tick" else rows
    suspicious = len(rows) - len(kept)
    notes = (f"{suspicious:,} ticks that LEAN marks as suspicious are left out",) if suspicious else ()
    return Table(kept.lazy(), vendor=Vendor("LEAN", stamp="start", bar=bar, regular_hours=True), notes=notes)


def _not_leans(name: str) -> KestrelError:
    hint = "Of LEAN's files, name only bars and trade ticks. Unpack any other zip first."
    return KestrelError("bad_tape", f"{name} is not a file of LEAN's trades or quotes", hint)


def _symbol(parts: re.Match[str]) -> str:
    if not parts["right"]:
        return parts["root"]
    strike = int(parts["strike"]) * ONE // SCALE
    return Option(parts["root"], date.fromisoformat(parts["expiry"]), parts["right"][0], strike).symbol


def _labelled(rows: bytes, symbol: str) -> bytes:
    label = f"{symbol},".encode()
    return label + rows.strip().replace(b"\r", b"").replace(b"\n", b"\n" + label) if rows.strip() else b""
