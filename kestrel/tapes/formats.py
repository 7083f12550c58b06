"""From a file's cells to quotes, trades and bars."""

import re
from collections.abc import Iterator
from datetime import date

import numpy as np
import polars as pl
from attrs import evolve
from numpy.typing import NDArray

from kestrel.tapes.bars import Bars
from kestrel.tapes.cells import Cells
from kestrel.tapes.layout import Layout
from kestrel.tapes.rows import AnyRows, Ids, Reading, Rows, single_trades
from kestrel.tapes.times import Clock
from kestrel_runtime.market.batch import ABSENT, Ints, Quotes, Trades
from kestrel_runtime.market.contracts import INDEXES, USUAL_ROOTS, Option, option, underlying
from kestrel_runtime.units import ONE

_SYMBOL = re.compile(r"[A-Z0-9^$]([A-Z0-9._/:=-]{0,30}[A-Z0-9])?")
RIGHTS = ("C", "P", "CALL", "PUT")


class Reader:
    def __init__(self, layout: Layout, reading: Reading) -> None:
        self._layout, self._settings, self._symbols = layout, layout.settings, reading.symbols
        self._clock = Clock(layout.file, self._settings.timezone, self._settings.dates)
        self._bars = Bars(self._settings, self._clock)
        self._first = self._invalid = 0

    def rows(self, cells: Cells) -> Iterator[AnyRows]:
        for rows in self._read(_with_dates(cells)):
            ts = rows.columns.ts
            if len(ts):
                first = self._first = self._first or int(ts[0])
                is_newest_first = first > ts[-1] and _runs_backward(rows)
                yield rows.take(slice(None, None, -1)) if is_newest_first else rows

    def notes(self) -> tuple[str, ...]:
        columns = self._layout.columns
        sizeless = f"it shows no sizes, so each quote is good for {self._settings.size}"
        invalid = (f"{self._invalid:,} last prices that are negative or not a number are left out",) * bool(
            self._invalid
        )
        return (sizeless,) * ("bid" in columns and "bid_size" not in columns) + invalid + self._bars.notes()

    def _read(self, cells: Cells) -> Iterator[AnyRows]:
        ids = self._contracts(cells) if "strike" in cells else self._ids(cells)
        if "type" in cells and "strike" not in cells:
            is_option = cells.frame["type"].cast(pl.String).str.strip_chars().str.to_uppercase().is_in(RIGHTS)
            unnamed = is_option.fill_null(False).to_numpy() & ~self._are_options(ids)
            hint = 'Name its strikes with columns = { strike = "..." }.'
            cells.reject(unnamed, "type", ", and no column gives its strike", hint)
        if "close" in cells:
            start, end = self._bars.spans(cells, ids)
            yield self._bars.rows(cells, ids, start, end)
            if "bid" in cells:
                yield self._quotes(cells, end, ids)
            return
        ts = cells.stamps("ts", self._clock) + self._layout.delay
        if "bar_start" in cells:
            yield from self._converted(cells, ts, ids)
            return
        quotes = self._quotes(cells, ts, ids) if "bid" in cells else None
        if "last" in cells or "volume" in cells:
            last = cells.prices("last") if "last" in cells else np.zeros_like(ts)
            self._invalid += int((last < ABSENT).sum())
            last = np.maximum(last, ABSENT)
            volume = cells.sizes("volume") if "volume" in cells else np.zeros_like(ts)
            traded = (last > ABSENT) | (volume > 0)
            yield Rows(ids, single_trades(ts, last, volume)).take(traded)
            # A trade with no bid or ask beside it says nothing about the quote.
            quotes = quotes and quotes.take(~(traded & cells.numbers("bid")[1] & cells.numbers("ask")[1]))
        if quotes:
            yield quotes
        if "spot" in cells:
            yield self._spots(cells, cells.stamps("spot_ts", self._clock) if "spot_ts" in cells else ts, ids)

    def _ids(self, cells: Cells) -> Ids:
        def number(text: str) -> int:
            return self._symbols.number(_symbol(text))

        if "symbol" not in cells:
            return np.full(len(cells.lines), number(self._settings.symbol or ""), np.int32)
        hint = "Write a ticker such as SPY, or an OCC symbol such as SPY250314C00500000."
        return cells.coded("symbol", number, ", which is not a symbol", hint).astype(np.int32)

    def _contracts(self, cells: Cells) -> Ids:
        """For options that go by expiry, type and strike."""
        ids, names = self._ids(cells), list(self._symbols.numbers)
        if all(option(names[each]) for each in np.unique(ids)):
            return ids
        right = cells.coded("type", lambda text: RIGHTS.index(text.upper()) % 2, ", and not C or P", "Write C or P.")
        strike = cells.prices("strike")
        cells.reject((strike < 1000) | (strike >= 100_000 * ONE), "strike", "", "A strike is in dollars, as in 502.5.")

        def root(name: str) -> str:
            if contract := option(name):
                return contract.root
            return name if "symbol" in cells and self._layout.names_roots else USUAL_ROOTS.get(name, name)

        terms = np.stack([ids, cells.days("expiry", self._clock), right, strike])
        contracts, which = np.unique(terms, axis=1, return_inverse=True)
        options = (
            Option(root(names[each]), date.fromordinal(day), RIGHTS[kind], price)
            for each, day, kind, price in contracts.T.tolist()
        )
        return np.array([self._symbols.number(each.symbol) for each in options], np.int32)[which.ravel()]

    def _are_options(self, ids: Ids) -> NDArray[np.bool_]:
        return np.array([option(symbol) is not None for symbol in self._symbols.numbers])[ids]

    def _quotes(self, cells: Cells, ts: Ints, ids: Ids) -> Rows[Quotes]:
        is_option = self._are_options(ids)
        bid, ask = cells.prices("bid"), cells.prices("ask")
        bid_size, ask_size = (
            cells.sizes(name, price > ABSENT) if name in cells else (price > ABSENT) * (self._settings.size or 0)
            for name, price in (("bid_size", bid), ("ask_size", ask))
        )
        for price, size in ((bid, bid_size), (ask, ask_size)):
            price[is_option & (size == 0) & (price > ABSENT)] = ABSENT  # nobody is offering it
        return Rows(ids, Quotes(ts, bid, ask, bid_size, ask_size))

    def _spots(self, cells: Cells, ts: Ints, ids: Ids) -> Rows[Trades]:
        """The underlying's price, which stands beside each contract's quote."""
        owners = [self._symbols.number(underlying(each)) for each in list(self._symbols.numbers)]
        spot, owner = cells.prices("spot"), np.array(owners, np.int32)[ids]
        repeated = np.append((np.diff(ts) == 0) & (np.diff(owner) == 0) & (np.diff(spot) == 0), False)
        return Rows(owner, single_trades(ts, spot, np.zeros_like(ts))).take((spot > ABSENT) & ~repeated)

    def _converted(self, cells: Cells, ts: Ints, ids: Ids) -> Iterator[AnyRows]:
        """What `kestrel tape --to` wrote. A row is a trade or bar if it has a start, and otherwise a quote."""
        is_quote = cells.frame["bar_start"].is_null()
        filled = evolve(cells, frame=cells.frame.with_columns(pl.coalesce("bar_start", "ts")))
        opening, high, low, last, average = map(cells.prices, ("open", "high", "low", "last", "average"))
        trades = Trades(
            ts, filled.stamps("bar_start", self._clock), opening, high, low, last, cells.sizes("volume"), average
        )
        yield Rows(ids, trades).take(~is_quote.to_numpy())
        yield self._quotes(cells, ts, ids).take(is_quote.to_numpy())


def _runs_backward(rows: AnyRows) -> bool:
    """As a whole, or for one symbol after another."""
    rises, turns = np.diff(rows.columns.ts) > 0, np.diff(rows.ids) != 0
    return not rises.any() or (not (rises & ~turns).any() and turns.sum() < len(rows.present) < len(rows.ids))


def _symbol(text: str) -> str:
    name = re.sub(r"^[OI]:", "", text.upper())  # Polygon's marks for an option and an index
    if contract := option(name):
        return contract.symbol
    if not _SYMBOL.fullmatch(name):
        raise ValueError(text)
    return name[1:] if name[0] in "^$" and name[1:] in INDEXES else name


def _with_dates(cells: Cells) -> Cells:
    """Where the time of day has a column of its own, put the date before it."""
    if "date" not in cells:
        return cells
    day, ts = (pl.col(name).cast(pl.String).str.strip_chars() for name in ("date", "ts"))
    if not cells.frame.select(ts.str.contains(r"^\d\d?:").any()).item():
        return cells
    return evolve(cells, frame=cells.frame.with_columns(ts=day + " " + ts))
