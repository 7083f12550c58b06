"""From a file's cells to quotes and trades: the plain tape, chain snapshots, and bars."""

import re
from collections.abc import Iterator
from datetime import date

import numpy as np

from kestrel.tapes.cells import Cells
from kestrel.tapes.layout import Layout
from kestrel.tapes.rows import AnyRows, Ids, Rows, Symbols, single_trades
from kestrel.tapes.source import FileSource
from kestrel_runtime.market.batch import ABSENT, Ints, Quotes, Trades
from kestrel_runtime.market.contracts import USUAL_ROOTS, Option, option, product
from kestrel_runtime.units import ONE

_SYMBOL = re.compile(r"[A-Z0-9^$]([A-Z0-9._/:=-]{0,30}[A-Z0-9])?")
RIGHTS = ("C", "P", "CALL", "PUT")


def rows_of(cells: Cells, layout: Layout, source: FileSource, symbols: Symbols) -> Iterator[AnyRows]:
    ts, ids = cells.stamps("ts", layout.timezone), _ids(cells, source, symbols)
    if "strike" in cells:
        yield from _chain_snapshots(cells, ts, ids, symbols)
    elif "close" in cells:
        yield _bars(cells, ts, ids, source)
    else:
        yield from _plain(cells, ts, ids, symbols)


def _ids(cells: Cells, source: FileSource, symbols: Symbols) -> Ids:
    def number(text: str) -> int:
        contract = option(text.upper())
        if not contract and not _SYMBOL.fullmatch(text.upper()):
            raise ValueError(text)
        return symbols.number(contract.symbol if contract else text.upper())

    if "symbol" not in cells:
        return np.full(len(cells.lines), number(source.symbol or ""), np.int32)
    hint = "Write a ticker such as SPY, or an OCC symbol such as SPY250314C00500000."
    return cells.coded("symbol", number, ", which is not a symbol", hint).astype(np.int32)


def _quotes(cells: Cells, ts: Ints, ids: Ids, symbols: Symbols) -> Rows[Quotes]:
    is_option = np.array([option(symbol) is not None for symbol in symbols.numbers])[ids]
    bid, ask = cells.prices("bid"), cells.prices("ask")
    bid_size, ask_size = cells.sizes("bid_size", bid > ABSENT), cells.sizes("ask_size", ask > ABSENT)
    for price, size in ((bid, bid_size), (ask, ask_size)):
        price[is_option & (size == 0) & (price > ABSENT)] = ABSENT  # nobody is offering it
    return Rows(ids, Quotes(ts, bid, ask, bid_size, ask_size))


def _plain(cells: Cells, ts: Ints, ids: Ids, symbols: Symbols) -> Iterator[AnyRows]:
    quotes = _quotes(cells, ts, ids, symbols) if "bid" in cells else None
    if "last" in cells or "volume" in cells:
        last = np.maximum(cells.prices("last"), ABSENT) if "last" in cells else np.zeros_like(ts)
        volume = cells.sizes("volume") if "volume" in cells else np.zeros_like(ts)
        traded = (last > ABSENT) | (volume > 0)
        yield Rows(ids, single_trades(ts, last, volume)).take(traded)
        # A trade with no bid or ask beside it says nothing about the quote.
        quotes = quotes and quotes.take(~(traded & cells.numbers("bid")[1] & cells.numbers("ask")[1]))
    if quotes:
        yield quotes


def _chain_snapshots(cells: Cells, ts: Ints, ids: Ids, symbols: Symbols) -> Iterator[AnyRows]:
    """Each row is one contract's quote, with the underlying's spot beside it."""
    dates = ", which is not a date", "Write it as 2026-07-30."
    expiry = cells.coded("expiry", lambda text: date.fromisoformat(re.split("[ T]", text)[0]).toordinal(), *dates)
    right = cells.coded("type", lambda text: RIGHTS.index(text.upper()) % 2, ", and not C or P", "Write C or P.")
    strike = cells.prices("strike")
    cells.reject((strike < 1000) | (strike >= 100_000 * ONE), "strike", "", "A strike is in dollars, as in 502.5.")
    names = list(symbols.numbers)
    roots = {
        each: contract.root if (contract := option(names[each])) else names[each] for each in np.unique(ids).tolist()
    }
    roots = {each: USUAL_ROOTS.get(root, root) if root == names[each] else root for each, root in roots.items()}
    contracts, which = np.unique(np.stack([ids, expiry, right, strike]), axis=1, return_inverse=True)
    options = (
        Option(roots[each], date.fromordinal(day), RIGHTS[kind], price)
        for each, day, kind, price in contracts.T.tolist()
    )
    yield _quotes(
        cells, ts, np.array([symbols.number(each.symbol) for each in options], np.int32)[which.ravel()], symbols
    )
    underlyings = np.zeros(len(names), np.int32)
    underlyings[list(roots)] = [symbols.number(product(root).underlying) for root in roots.values()]
    spot, owner = cells.prices("spot"), underlyings[ids]
    repeated = np.append((np.diff(ts) == 0) & (np.diff(owner) == 0) & (np.diff(spot) == 0), False)
    yield Rows(owner, single_trades(ts, spot, np.zeros_like(ts))).take((spot > ABSENT) & ~repeated)


def _bars(cells: Cells, ts: Ints, ids: Ids, source: FileSource) -> Rows[Trades]:
    length = source.bar or 0
    end = ts + length if source.stamp == "start" else ts
    opening, high, low, close = (cells.prices(name) for name in ("open", "high", "low", "close"))
    volume = cells.sizes("volume") if "volume" in cells else np.zeros_like(ts)
    whole = np.minimum.reduce([opening, high, low, close]) > ABSENT
    outside = (np.maximum(opening, close) > high) | (np.minimum(opening, close) < low)
    cells.reject(
        whole & outside, "close", ", and the bar's high and low do not contain it and its open", "Check the columns."
    )
    return Rows(ids, Trades(end, end - length, opening, high, low, close, volume, (high + low + close + 1) // 3)).take(
        whole
    )
