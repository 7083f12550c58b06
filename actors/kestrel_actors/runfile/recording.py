"""The ticks in a run file: what came from the feed, its outline, and the history that came with each start."""

import json
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing
from datetime import date
from typing import Any

import numpy as np

from kestrel_runtime.base.units import Ns
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Batch, Quotes, Trades
from kestrel_runtime.market.contracts import option
from kestrel_runtime.market.curve import Growing
from kestrel_runtime.market.tick_log import WIDTHS, Ticks, joined
from kestrel_runtime.market.tick_outline import outline

SCHEMA = (
    "CREATE TABLE IF NOT EXISTS ticks (through INTEGER PRIMARY KEY, rows BLOB NOT NULL)",
    "CREATE TABLE IF NOT EXISTS outline (through INTEGER, symbol TEXT, quotes BLOB, trades BLOB)",
    "CREATE INDEX IF NOT EXISTS outline_by_time ON outline (through)",
    "CREATE TABLE IF NOT EXISTS history (seq INTEGER PRIMARY KEY, rows BLOB NOT NULL)",
)
STRETCH = 500_000
RECALLED_ROWS, RECALLED_SAVES = 300_000, 5000
"""How much of the end of a day a start reads whole. Of the rest it reads the outline."""


class Recording:
    """It writes inside the Bus's own transactions."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def prepare(self) -> None:
        for statement in SCHEMA:
            self._db.execute(statement)

    def add(self, through: Ns, ticks: Ticks, held: Collection[str] = ()) -> None:
        """All of one day."""
        self._db.execute("INSERT INTO ticks VALUES (?, ?)", (through, _packed(ticks)))
        rows = ((through, symbol, *(x.astype("<i8").tobytes() for x in own)) for symbol, *own in outline(ticks, held))
        self._db.executemany("INSERT INTO outline VALUES (?, ?, ?, ?)", rows)

    def add_history(self, seq: int, ticks: Ticks) -> None:
        self._db.execute("INSERT INTO history VALUES (?, ?)", (seq, _packed(ticks)))

    def history(self, seq: int) -> Ticks:
        return joined(_unpacked(rows) for (rows,) in self._db.execute("SELECT rows FROM history WHERE seq = ?", (seq,)))

    @property
    def through(self) -> Ns:
        return self._db.execute("SELECT max(through) FROM ticks").fetchone()[0] or 0

    def stretches(self, after: Ns = 0, through: Ns = 2**62) -> Iterator[Ticks]:
        parts, count = list[Ticks](), 0
        query = "SELECT rows FROM ticks WHERE through > ? AND through <= ? ORDER BY through"
        for (rows,) in self._db.execute(query, (after, through)):
            parts.append(_unpacked(rows))
            if (count := count + len(parts[-1])) > STRETCH:
                yield joined(parts)
                parts, count = [], 0
        yield joined(parts)

    def recalled(self, day: date, now: Ns) -> Batch:
        """It takes about as long however many ticks the day has had."""
        after, through = calendar.at(day) - 1, min(calendar.end_of(day), now)
        query = "SELECT through, rows FROM ticks WHERE through > ? AND through <= ? ORDER BY through DESC LIMIT ?"
        latest, count, edge = list[Ticks](), 0, after
        with closing(self._db.execute(query, (after, through, RECALLED_SAVES))) as saves:
            for saved, rows in saves:
                latest.append(_unpacked(rows))
                count, edge = count + len(latest[-1]), saved - 1
                if count >= RECALLED_ROWS:
                    break
        return joined([*self._outlined(after, edge), *reversed(latest)]).batch(day, through)

    def _outlined(self, after: Ns, through: Ns) -> Iterator[Ticks]:
        found = defaultdict[str, list[tuple[bytes, bytes]]](list)
        query = "SELECT symbol, quotes, trades FROM outline WHERE through > ? AND through <= ? ORDER BY through"
        for symbol, quotes, trades in self._db.execute(query, (after, through)):
            found[symbol].append((quotes, trades))
        for symbol, saves in found.items():
            kept = saves[-1:] if option(symbol) else saves
            yield Ticks.of([symbol], *(np.frombuffer(b"".join(each), "<i8") for each in zip(*kept, strict=True)))

    def day(self, day: date, after: Ns = 0, through: Ns = 2**62) -> Batch:
        end = min(calendar.end_of(day), through)
        tracks: dict[type, dict[str, list[Growing]]] = {Quotes: {}, Trades: {}}
        for stretch in self.stretches(max(calendar.at(day) - 1, after), end):
            for symbol, rows in stretch.batch(day, end).tracks:
                columns = tracks[type(rows)].setdefault(symbol, [Growing(column[:0]) for column in rows])
                for column, more in zip(columns, rows, strict=True):
                    column.extend(more)
        whole: list[dict[str, Any]] = [
            {symbol: kind(*(each.array for each in columns)) for symbol, columns in sorted(found.items())}
            for kind, found in tracks.items()
        ]
        return Batch(day, end, *whole)


def _packed(ticks: Ticks) -> bytes:
    """A line of JSON, and then each column as little-endian 64-bit integers."""
    head = json.dumps({"symbols": ticks.symbols, "quotes": len(ticks.quotes)}).encode()
    columns = (table.T.astype("<i8").tobytes() for table in (ticks.quotes, ticks.trades))
    return zlib.compress(b"".join([head, b"\n", *columns]), 1)


def _unpacked(blob: bytes) -> Ticks:
    line, _, rest = zlib.decompress(blob).partition(b"\n")
    head = json.loads(line)
    quotes, trades = np.split(np.frombuffer(rest, "<i8"), [head["quotes"] * WIDTHS[0]])
    return Ticks(tuple(head["symbols"]), quotes.reshape(WIDTHS[0], -1).T, trades.reshape(WIDTHS[1], -1).T)
