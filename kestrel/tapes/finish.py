"""A day as it is run, made from its files' sorted parts. A part that needs no change is used where it lies."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from itertools import chain
from typing import Any, NamedTuple

from kestrel.tapes import daily
from kestrel.tapes.cache import Put
from kestrel.tapes.digest import digest
from kestrel.tapes.sorting import joined, joined_in_pieces, shares_of, without_repeats
from kestrel.tapes.splits_and_dividends import first_and_last
from kestrel.tapes.stored import Stored, StoredDay, is_one_piece, load
from kestrel_runtime.base.units import Ns, Usd
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Quotes, Trades
from kestrel_runtime.market.calendar import Session
from kestrel_runtime.market.contracts import INDEXES, option, series
from kestrel_runtime.market.tracks import Tracks, roots


class Summary(NamedTuple):
    """What a manifest needs of a day."""

    rows: int
    digest: str
    surplus: Sequence[int]
    """The quotes and the trades that gave way to a later one with their symbol and stamp."""
    cadences: dict[str, int]
    quoted: list[str]
    """Series."""
    roots: list[str]
    shares: list[str]
    with_volume: list[str]
    prices: dict[str, Sequence[Usd]]
    """Each share's first and last."""


class _Side(NamedTuple):
    """A day's quotes, or its trades."""

    stored: Stored | None
    tracks: Tracks[Any]
    surplus: int = 0

    def pieces(self) -> Iterable[Tracks[Any]]:
        if self.stored and not is_one_piece(self.stored.rows):
            return self.stored.pieces()
        return [self.tracks] if self.stored else []


def finish(day: date, parts: list[Stored], shares_only: bool, put: Put) -> tuple[StoredDay, Summary] | None:
    today = calendar.session_by(day)
    if shares_only:
        parts = [own for each in parts if (own := _shares(each, put))]
    if not parts:
        return None
    quotes = _quotes([each for each in parts if each.columns == len(Quotes._fields)], put)
    trades = _trades([each for each in parts if each.columns == len(Trades._fields)], quotes, today, put)
    stamps: dict[str, set[Ns]] = defaultdict(set)
    quoted, traded = (_note_stamps(side, stamps) for side in (quotes, trades))
    cadences = {name: daily.cadence(own, trades.tracks.get(name), today) for name, own in stamps.items()}
    if late := {name for name, own in stamps.items() if cadences[name] != daily.INTRADAY and min(own) > today.close}:
        quotes, trades = _moved(quotes, late, today, put), _moved(trades, late, today, put)
    shares = sorted(each for each in quoted | traded if not option(each))
    prices = ((x, first_and_last(today, trades.tracks, quotes.tracks, x)) for x in shares if x not in INDEXES)
    summary = Summary(
        rows=len(quotes.tracks.columns.ts) + len(trades.tracks.columns.ts),
        digest=digest(chain(quotes.pieces(), trades.pieces())),
        surplus=(quotes.surplus, trades.surplus),
        cadences=cadences,
        quoted=sorted(set(map(series, quoted))),
        roots=sorted({contract.root for each in quoted if (contract := option(each))}),
        shares=shares,
        with_volume=[each for each in shares if (own := trades.tracks.get(each)) and own.volume.any()],
        prices={symbol: both for symbol, both in prices if both},
    )
    return StoredDay(day, quotes.stored, trades.stored), summary


def _note_stamps(side: _Side, stamps: dict[str, set[Ns]]) -> set[str]:
    """Each series' first and last. Returns the shares, and an option of each root."""
    symbols = set()
    for piece in side.pieces():
        for symbol, start, end in roots(piece.names):
            ts = piece.columns.ts[piece.edges[start] : piece.edges[end]]
            stamps[series(symbol)].update((int(ts.min()), int(ts.max())) if len(ts) > 1 else ts.tolist())
            symbols.add(symbol)
    return symbols


def _shares(part: Stored, put: Put) -> Stored | None:
    """A copy, so that the options beside them can leave the cache."""
    shares = shares_of(part.load())
    return put(lambda: [shares], len(shares.columns.ts)) if shares else None


def _quotes(parts: list[Stored], put: Put) -> _Side:
    if not parts:
        return _Side(None, load(None, Quotes))
    stored, rows = parts[0], sum(each.rows for each in parts)
    if len(parts) > 1 or stored.has_repeats:
        stored = put(lambda: map(without_repeats, joined_in_pieces(parts)), rows)
    return _Side(stored, stored.load(), rows - stored.rows)


def _trades(parts: list[Stored], quotes: _Side, today: Session, put: Put) -> _Side:
    if not parts:
        return _Side(None, load(None, Trades))
    read = joined([each.load() for each in parts])
    if not (single := daily.without_doubles(today, read, quotes.pieces())):
        return _Side(None, load(None, Trades))
    tracks = without_repeats(single) if len(parts) > 1 or parts[0].has_repeats else single
    stored = parts[0] if len(parts) == 1 and tracks is read else put(lambda: [tracks], len(tracks.columns.ts))
    return _Side(stored, tracks, len(single.columns.ts) - stored.rows)


def _moved(side: _Side, late: set[str], today: Session, put: Put) -> _Side:
    if not side.stored:
        return side
    stored = put(lambda: (daily.moved(each, late, today) for each in side.pieces()), side.stored.rows)
    return _Side(stored, stored.load(), side.surplus)
