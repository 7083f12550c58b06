"""A pod file's `[[tape]]`."""

import re
import tomllib
from datetime import date
from fractions import Fraction
from pathlib import Path
from zoneinfo import available_timezones

from kestrel.tapes.source import COLUMNS, DATE_ORDERS, STAMPS, SYNTHETIC_DAYS, FileSource, Source, SyntheticSource
from kestrel.tapes.splits_and_dividends import as_ratio
from kestrel.user.toml_table import TomlTable
from kestrel_runtime.base.refusal import suggest
from kestrel_runtime.base.units import DAY, MILLISECOND, ONE, Usd

TICKER = r"[A-Za-z][A-Za-z0-9]{0,5}(\.[A-Za-z])?"
CLOSE = "3700.65"


def read_source(block: str) -> Source:
    """One `[[tape]]` on its own, with its path relative to the working folder."""
    return source(TomlTable(tomllib.loads(block)["tape"][0], "[[tape]]", block.split("\n")), Path())


def source(table: TomlTable, folder: Path) -> Source:
    symbol = table.text("symbol", '"SPY"', TICKER)
    if "synthetic" in table.values:
        table.only("synthetic", "seed", "symbol")
        return SyntheticSource(
            table.choice("synthetic", SYNTHETIC_DAYS), table.whole("seed", 0), (symbol or "SPY").upper()
        )
    table.only(
        *("path", "synthetic", "symbol", "timezone", "columns", "bar", "stamp", "dates", "size", "changes_only"),
        *("settle", "splits", "dividends"),
    )
    table.need("path", '"data/SPY.csv", or synthetic = "trend"')
    zone, columns, settle = table.text("timezone", '"America/New_York"'), table.table("columns"), table.table("settle")
    if zone is not None and zone not in (zones := available_timezones()):
        raise table.error(
            "timezone", f"there is no time zone called {zone}", suggest(zone, ["America/New_York", "UTC", *zones])
        )
    if zone in ("EST", "MST"):
        hint = 'Write "America/New_York" or "America/Denver". For a fixed offset, write "Etc/GMT+5" or "Etc/GMT+7".'
        raise table.error("timezone", f"{zone} has no summer time, so summer's stamps would be an hour out", hint)
    columns.only(*COLUMNS)
    splits = table.table("splits")
    return FileSource(
        folder,
        table.text("path", '"data/SPY.csv"', r"[^\n\0]+") or "",
        symbol and symbol.upper(),
        zone,
        {key: columns.text(key, '"a column\'s name"', ".+") or "" for key in columns.values},
        DAY if table.values.get("bar") == "1d" else table.duration("bar", '"1m" or "1d"', MILLISECOND, DAY),
        table.choice("stamp", STAMPS),
        _amounts(settle, CLOSE),
        table.choice("dates", DATE_ORDERS),
        table.whole("size", 1, least=1) if "size" in table.values else None,
        _by_root(settle),
        {splits.day(key, key): _split(splits, key) for key in splits.values},
        _amounts(table.table("dividends"), "2.00"),
        table.flag("changes_only") if "changes_only" in table.values else None,
    )


def _amounts(table: TomlTable, example: str) -> dict[date, Usd]:
    plain = (key for key, value in table.values.items() if not (example == CLOSE and isinstance(value, dict)))
    return {table.day(key, key): table.dollars(key, example, zero=False) or 0 for key in plain}


def _by_root(settle: TomlTable) -> dict[str, dict[date, Usd]]:
    found: dict[str, dict[date, Usd]] = {}
    for key in (key for key, value in settle.values.items() if isinstance(value, dict)):
        for root in (roots := settle.table(key)).values:
            found.setdefault(root.upper(), {})[settle.day(key, key)] = roots.dollars(root, CLOSE, zero=False) or 0
    return found


def _split(splits: TomlTable, key: str) -> tuple[int, int]:
    example = '7, or "1:10" for one new share in place of ten'
    if isinstance(splits.values[key], str):
        words = splits.text(key, example, r"[1-9]\d{0,4} *[:/] *[1-9]\d{0,4}") or ""
        ratio = Fraction(*map(int, re.split("[:/]", words)))
    elif not (ratio := as_ratio((splits.dollars(key, example, zero=False) or 0) / ONE)):
        raise splits.wrong(key, example)
    return ratio.numerator, ratio.denominator
