"""A pod's tapes as one: checked and pinned before the run, then streamed a day at a time."""

import filecmp
import gc
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import date
from hashlib import sha256
from pathlib import Path

import numpy as np
from attrs import evolve, frozen

from kestrel.tapes import cache, recorded
from kestrel.tapes.finding import find_files
from kestrel.tapes.rows import AnyRows, Reading, Rows, Symbols, tracks
from kestrel.tapes.shelf import Shelf
from kestrel.tapes.source import Days, Source, SyntheticSource
from kestrel.tapes.synthetic import synthetic_rows
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Batch, Quotes, Trades
from kestrel_runtime.market.contracts import option, underlying
from kestrel_runtime.refusal import KestrelError
from kestrel_runtime.spec import Manifest, Settlement, TapeDay

COLLECT_AFTER = 500_000
TWINS_WITHIN = 8
SHARING: dict[type, str] = {
    Quotes: "quotes are left out, since a later row has the same symbol and stamp",
    Trades: "trades or bars are merged with a later one that has the same symbol and stamp",
}


@frozen
class Tape:
    manifest: Manifest
    days: dict[date, Callable[[], Batch]]
    readings: dict[str, Reading]
    merged: list[str]

    def notes(self, named: bool = True) -> list[str]:
        """What was assumed or left out in reading each file."""
        return [f"{name}: " * named + note for name, each in self.readings.items() for note in each.notes] + self.merged

    def batches(self, rows: int | None = None, only: Sequence[TapeDay] | None = None) -> Iterator[Batch]:
        streamed = 0
        for day in self.manifest.days if only is None else only:
            if streamed > COLLECT_AFTER:
                gc.collect()  # a past day is a few objects in a cycle: too few to prompt this, however large they are
                streamed = 0
            streamed += day.rows
            load = self.days[day.day]
            yield from load().split(rows) if rows else [load()]


@contextmanager
def open_tape(sources: Sequence[Source], days: Days) -> Iterator[Tape]:
    with closing(Shelf()) as shelf:
        yield _Intake(days, shelf).read(sources)


class _Intake:
    def __init__(self, days: Days, shelf: Shelf) -> None:
        self._days, self._shelf, self._symbols = days, shelf, Symbols()
        self._pieces: dict[date, list[Callable[[], AnyRows]]] = defaultdict(list)
        self._seen: set[date] = set()
        self._readings: dict[str, Reading] = {}
        self._surplus: Counter[type] = Counter()

    def read(self, sources: Sequence[Source]) -> Tape:
        if not sources:
            raise KestrelError("no_tape", "this needs a tape, and the pod has none", "Add a [[tape]] to it.")
        settlements = [each for source in sources for each in self._take_in(source)]
        if not self._pieces:
            raise self._nothing_to_run()
        names, loaders, pinned = list(self._symbols.numbers), {}, []
        symbols, quoted, with_volume = set[str](), set[str](), set[str]()
        for day in sorted(self._pieces):
            batch = _batch(day, [fetch() for fetch in self._pieces.pop(day)], names)
            for _, track in batch.tracks:
                self._surplus[type(track)] -= len(track.ts)
            pinned.append(TapeDay(day, batch.rows, digest(batch)))
            symbols.update(batch.quotes, batch.trades)
            quoted.update(batch.quotes)
            with_volume.update(symbol for symbol, trades in batch.trades.items() if trades.volume.any())
            loaders[day] = self._shelf.put(batch, batch.rows)
        underlyings = sorted(symbol for symbol in symbols if not option(symbol))
        manifest = Manifest(
            tuple(pinned),
            tuple(underlyings),
            roots=tuple(sorted({contract.root for symbol in quoted if (contract := option(symbol))})),
            with_volume=tuple(symbol for symbol in underlyings if symbol in with_volume),
            settlements=tuple(settlements),
            synthetic=any(isinstance(source, SyntheticSource) for source in sources)
            or any(each.is_synthetic for each in self._readings.values()),
            closed_days=tuple(day for day in sorted(self._seen) if day in self._days and not calendar.session(day)),
        )
        merged = [f"{count:,} {SHARING[kind]}" for kind, count in self._surplus.items() if count]
        return Tape(manifest, loaders, self._readings, merged)

    def _take_in(self, source: Source) -> list[Settlement]:
        if isinstance(source, SyntheticSource):
            self._shelve(synthetic_rows(source, self._days, self._symbols))
            return []
        ids, by_size = set[int](), defaultdict[int, list[Path]](list)
        for path, name in find_files(source, self._days):
            reading = self._readings[name] = Reading()
            if twin := _twin(path, by_size):
                reading.notes = (f"it is a copy of {twin.name}, and is left out",)
                continue
            is_run = path.name.lower().endswith(".db")  # which is never cached, since it may be growing
            rows = recorded.rows(path, name, reading) if is_run else cache.rows(path, name, source, reading)
            if not (found := self._shelve(self._renumber(rows, reading.symbols))):
                raise KestrelError("empty_tape", f"{name} has no rows", "A tape needs a header and a row with a price.")
            ids |= found
        if not source.settle:
            return []
        held = [symbol for symbol, number in self._symbols.numbers.items() if number in ids]
        settled = {underlying(each) for each in held if option(each)} or set(held)
        if len(settled) > 1:
            reason = f"settle does not say which of {', '.join(sorted(settled))} it is for"
            raise KestrelError("ambiguous_settle", reason, "Give each underlying its own [[tape]].")
        return [Settlement(min(settled), day, value) for day, value in sorted(source.settle.items())]

    def _renumber(self, stretches: Iterator[AnyRows], own: Symbols) -> Iterator[AnyRows]:
        """From a file's own numbers for its symbols to the tape's."""
        for rows in stretches:
            yield evolve(rows, ids=np.array(list(map(self._symbols.number, own.numbers)), np.int32)[rows.ids])

    def _shelve(self, stretches: Iterator[AnyRows]) -> set[int]:
        """Returns the numbers of the symbols that had rows."""
        ids = set[int]()
        for rows in stretches:
            ids.update(rows.present)
            for day, piece in rows.by_day():
                self._seen.add(day)
                if day in self._days and calendar.session(day):
                    self._pieces[day].append(self._shelf.put(piece, len(piece.ids)))
                    self._surplus[type(piece.columns)] += len(piece.ids)
        return ids

    def _nothing_to_run(self) -> KestrelError:
        hint = "Check the pod's start, end and skip, and the tape's timezone."
        span = f"the tape runs from {min(self._seen)} to {max(self._seen)}, and " if self._seen else ""
        return KestrelError("empty_tape", f"{span}no trading day is left to run", hint)


def _twin(path: Path, by_size: dict[int, list[Path]]) -> Path | None:
    """A file that was downloaded twice would count each trade twice."""
    earlier = by_size[path.stat().st_size] if path.is_file() else []
    twin = next((each for each in earlier[-TWINS_WITHIN:] if filecmp.cmp(each, path, shallow=False)), None)
    earlier.append(path)
    return twin


def _batch(day: date, pieces: list[AnyRows], names: list[str]) -> Batch:
    quotes = [Rows(piece.ids, piece.columns) for piece in pieces if isinstance(piece.columns, Quotes)]
    trades = [Rows(piece.ids, piece.columns) for piece in pieces if isinstance(piece.columns, Trades)]
    return Batch(day, calendar.end_of(day), tracks(quotes, names), tracks(trades, names))


def digest(batch: Batch) -> str:
    """Of the rows as the core sees them, so that how a file was saved makes no difference."""
    pin = sha256()
    for kind, found in (("quotes", batch.quotes), ("trades", batch.trades)):
        for symbol, track in found.items():
            pin.update(f"{kind} {symbol} {len(track.ts)}\n".encode())
            for column in track:
                pin.update(column.astype("<i8", copy=False).data)
    return pin.hexdigest()
