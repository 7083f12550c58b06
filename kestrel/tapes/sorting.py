"""Rows by symbol and then by time. Those that share both keep the order that they came in, until they are merged."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kestrel.tapes.stored import Stored, cuts, is_one_piece, part, repeats
from kestrel_runtime.market.batch import ABSENT, Ints, Quotes, Trades
from kestrel_runtime.market.contracts import option
from kestrel_runtime.market.tracks import Names, Tracks, roots

Mask = NDArray[np.bool_]


def sort(names: Names, places: NDArray[np.integer], pieces: Sequence[Quotes | Trades]) -> Tracks[Any]:
    """`places` gives each row's symbol among the names, which are in order."""
    kind, columns = type(pieces[0]), (_whole(parts) for parts in zip(*pieces, strict=True))
    ts, places = next(columns), places.astype(np.uint16 if len(names) <= 65536 else np.int32, copy=False)
    if (places[1:] > places[:-1]).all():  # as in a daily chain
        return Tracks(names.take(places), np.arange(len(places) + 1), kind(ts, *columns))
    order = places.argsort(kind="stable")  # which is fastest on 16 bits
    symbols, stamps = places.take(order), ts.take(order)
    is_edge = np.ones(len(order) + 1, np.bool_)
    np.not_equal(symbols[1:], symbols[:-1], out=is_edge[1:-1])
    if ((stamps[1:] < stamps[:-1]) & ~is_edge[1:-1]).any():
        order = np.lexsort((ts, places))
        stamps = ts.take(order)
    edges = is_edge.nonzero()[0]
    return Tracks(names.take(symbols.take(edges[:-1])), edges, kind(stamps, *(each.take(order) for each in columns)))


def _whole(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def joined(several: Sequence[Tracks[Any]]) -> Tracks[Any]:
    if len(several) == 1:
        return several[0]
    names, places = _distinct(np.concatenate([each.names for each in several]))
    counts = np.concatenate([each.edges[1:] - each.edges[:-1] for each in several])
    return sort(names, places.repeat(counts), [each.columns for each in several])


def joined_in_pieces(several: Sequence[Stored | Tracks[Any]]) -> Iterator[Tracks[Any]]:
    """A few symbols at a time, so that memory does not grow with the day."""
    if is_one_piece(sum(map(rows_in, several))):
        yield joined([each.load() if isinstance(each, Stored) else each for each in several])
        return
    indexes = [(each.names.copy(), np.diff(each.edges)) for each in map(_opened, several)]
    names, places = _distinct(np.concatenate([own for own, _ in indexes]))
    counts = np.bincount(places, np.concatenate([each for _, each in indexes])).astype(np.int64)
    for first, end in cuts(np.append(0, counts.cumsum())):
        spans = ((int(x.searchsorted(names[first])), int(x.searchsorted(names[end - 1], "right"))) for x, _ in indexes)
        yield joined([_part(each, a, b) for each, (a, b) in zip(several, spans, strict=True) if a < b])


def rows_in(each: Stored | Tracks[Any]) -> int:
    return each.rows if isinstance(each, Stored) else len(each.columns.ts)


def _opened(each: Stored | Tracks[Any]) -> Tracks[Any]:
    return each.load(mapped=True) if isinstance(each, Stored) else each


def _part(each: Stored | Tracks[Any], start: int, end: int) -> Tracks[Any]:
    """Of stored rows it is a copy, which holds no map open."""
    view = part(_opened(each), start, end)
    if not isinstance(each, Stored):
        return view
    return Tracks(view.names.copy(), view.edges, view.columns._make(column.copy() for column in view.columns))


def _distinct(names: Names) -> tuple[Names, NDArray[np.int32]]:
    """In order, and each one's place among them."""
    order = names.argsort(kind="stable")  # which is fastest on lists that are sorted already
    ordered, places = names.take(order), np.empty(len(names), np.int32)
    is_new = np.append(True, ordered[1:] != ordered[:-1])
    places[order] = is_new.cumsum() - 1
    return ordered[is_new], places


def only(tracks: Tracks[Any], rows: Mask) -> Tracks[Any]:
    if rows.all():
        return tracks
    edges = np.append(0, rows.cumsum()).take(tracks.edges)
    is_left = edges[1:] > edges[:-1]
    columns = tracks.columns._make(each[rows] for each in tracks.columns)
    return Tracks(tracks.names[is_left], np.append(0, edges[1:][is_left]), columns)


def without_repeats(tracks: Tracks[Any]) -> Tracks[Any]:
    """Of a symbol's rows that share a stamp, the last stands."""
    stands = ~repeats(tracks)
    if isinstance(tracks.columns, Trades) and not stands.all():
        tracks = Tracks(tracks.names, tracks.edges, _pooled(tracks.columns, stands))
    return only(tracks, stands)


def _pooled(trades: Trades, stands: Mask) -> Trades:
    """Trades that share a stamp all count toward its volume, high and low. A bar that comes twice counts once."""
    trades = trades._replace(**{name: getattr(trades, name).copy() for name in ("average", "high", "low", "volume")})
    groups, priced = np.flatnonzero(np.append(True, stands[:-1])), trades.average > ABSENT
    volume = np.where((trades.start == trades.ts) | stands, trades.volume, 0)
    weight = np.add.reduceat(volume * priced, groups)
    turnover = np.add.reduceat(volume * trades.average.astype(np.float64), groups)
    trades.average[stands] = np.where(weight > 0, np.rint(turnover / np.maximum(weight, 1)), trades.average[stands])
    alone = trades.start == trades.ts
    highest = np.maximum.reduceat(np.where(alone | stands, trades.high, ABSENT), groups)
    lowest = np.minimum.reduceat(np.where((alone | stands) & priced, trades.low, highest.max()), groups)
    trades.high[stands], trades.low[stands] = highest, np.minimum(lowest, highest)
    trades.volume[stands] = np.add.reduceat(volume, groups)
    return trades


def shares_of(tracks: Tracks[Any]) -> Tracks[Any] | None:
    """Without the options."""
    shares = [part(tracks, start, end) for symbol, start, end in roots(tracks.names) if not option(symbol)]
    return joined(shares) if shares else None


def in_order(numbers: Ints) -> Ints:
    """Each once. `np.unique` is several times slower."""
    return _without_runs(np.sort(_without_runs(numbers)))


def _without_runs(numbers: Ints) -> Ints:
    return np.append(numbers[:1], numbers[1:][numbers[1:] != numbers[:-1]])
