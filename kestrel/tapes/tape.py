"""A pod's tapes as one: checked and pinned before the run, then streamed a day at a time."""

import filecmp
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import date
from fractions import Fraction
from pathlib import Path

import numpy as np
from attrs import evolve, frozen

from kestrel.tapes import cache, daily, recorded
from kestrel.tapes.choose_days import choose
from kestrel.tapes.digest import digest
from kestrel.tapes.paths import find_files
from kestrel.tapes.rows import Announced, AnyRows, Index, Reading, Rows, Symbols, tracks
from kestrel.tapes.settlements import settlements
from kestrel.tapes.source import Days, FileSource, Source, SyntheticSource
from kestrel.tapes.spill import Spill
from kestrel.tapes.splits_and_dividends import Actions, factor_file, from_factors
from kestrel.tapes.synthetic import synthetic_rows
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.base.units import Ns
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Batch, Quotes, Trades
from kestrel_runtime.market.contracts import INDEXES, option, series, underlying
from kestrel_runtime.market.curve import Growing
from kestrel_runtime.market.tracks import Tracks, by_root
from kestrel_runtime.spec import Manifest, TapeDay

TWINS_WITHIN = 8
SAMPLED = -1
SHARING: dict[type, str] = {
    Quotes: "quotes are left out, since a later row has the same symbol and stamp",
    Trades: "trades or bars are merged with a later one that has the same symbol and stamp",
}


@frozen
class Tape:
    manifest: Manifest
    days: dict[date, Callable[[], Batch]]
    """Those that are run, and those that warm them."""
    readings: dict[str, Reading]
    merged: list[str]

    def notes(self, named: bool = True) -> list[str]:
        """What was assumed or left out in reading each file."""
        files = defaultdict(list)
        for name, note in ((name, note) for name, each in self.readings.items() for note in each.notes):
            files[note].append(name)
        whose = {note: own[0] + (f" and {len(own) - 1:,} more" if len(own) > 1 else "") for note, own in files.items()}
        return [(f"{whose[note]}: " if named else "") + note for note in files] + self.merged

    def batches(self, rows: int | None = None, only: Sequence[TapeDay] | None = None) -> Iterator[Batch]:
        """For a core. The days that warm it come first."""
        for batch in map(daily.with_opens, self.as_read(only)):
            yield from batch.split(rows) if rows else [batch]

    def as_read(self, only: Sequence[TapeDay] | None = None) -> Iterator[Batch]:
        for day in self.manifest.every_day if only is None else only:
            yield self.days[day.day]()


@contextmanager
def open_tape(sources: Sequence[Source], days: Days) -> Iterator[Tape]:
    with closing(Spill()) as spill:
        yield _Intake(days, spill).read(sources)


class _Intake:
    def __init__(self, days: Days, spill: Spill) -> None:
        self._days, self._spill, self._symbols = days, spill, Symbols()
        self._pieces: dict[date, list[Callable[[], AnyRows]]] = defaultdict(list)
        self._seen: set[date] = set()
        self._readings: dict[str, Reading] = {}
        self._surplus: Counter[type] = Counter()
        self._looks: dict[str, set[Ns]] = defaultdict(set)
        self._actions = Actions()

    def read(self, sources: Sequence[Source]) -> Tape:
        if not sources:
            raise KestrelError("no_tape", "this needs a tape, and the pod has none", "Add a [[tape]] to it.")
        settling = [(source, self._take_in(source)) for source in sources]
        index, loaders, pinned, present = Index(self._symbols), {}, [], {}
        cadences = daily.Cadences()
        symbols, quoted, with_volume = set[str](), set[str](), set[str]()
        for day in sorted(self._pieces):
            batch = cadences.take(self._batch(day, index))
            shares = sorted(batch.underlyings)
            pinned.append(TapeDay(day, batch.rows, digest(batch), actions=self._actions.on(batch, shares)))
            loaders[day] = self._spill.put(batch, batch.rows)
            if day in self._days:
                symbols.update(shares)
                listed = [each.symbol for each in batch.quotes.groups] if isinstance(batch.quotes, Tracks) else []
                quoted.update(listed)
                with_volume.update(each for each in shares if each in batch.trades and batch.trades[each].volume.any())
                present[day] = {*shares, *map(series, listed)}
        pinned = [evolve(each, daily=cadences.on(each.day)) for each in pinned]
        if not (chosen := choose(pinned, present, self._days)):
            raise self._nothing_to_run()
        warm_up, days, notes = chosen
        manifest = Manifest(
            days,
            tuple(sorted(symbols)),
            roots=tuple(sorted({contract.root for symbol in quoted if (contract := option(symbol))})),
            with_volume=tuple(sorted(with_volume)),
            settlements=tuple(
                each
                for source, own in settling
                if own and isinstance(source, FileSource)
                for each in settlements(source, own, quoted)
            ),
            synthetic=any(isinstance(source, SyntheticSource) for source in sources)
            or any(each.is_synthetic for each in self._readings.values()),
            closed_days=tuple(day for day in sorted(self._seen) if day in self._days and not calendar.session(day)),
            warm_up=warm_up,
            standing=tuple((name, max(own)) for name, own in sorted(self._looks.items()) if SAMPLED not in own),
            unquoted=tuple(sorted(symbols - quoted - INDEXES)),
        )
        merged = [f"{count:,} {SHARING[kind]}" for kind, count in self._surplus.items() if count]
        return Tape(manifest, loaders, self._readings, [*merged, *self._actions.notes, *notes])

    def _batch(self, day: date, index: Index) -> Batch:
        pieces = [fetch() for fetch in self._pieces.pop(day)]
        quotes = [Rows(piece.ids, piece.columns) for piece in pieces if isinstance(piece.columns, Quotes)]
        trades = [Rows(piece.ids, piece.columns) for piece in pieces if isinstance(piece.columns, Trades)]
        trades = [each for each in daily.without_doubles(calendar.session_by(day), trades, quotes) if len(each.ids)]
        batch = Batch(day, calendar.end_of(day), tracks(quotes, index), tracks(trades, index))
        self._surplus[Quotes] += sum(len(x.ids) for x in quotes) - sum(len(x.ts) for _, x in by_root(batch.quotes))
        self._surplus[Trades] += sum(len(x.ids) for x in trades) - sum(len(x.ts) for _, x in by_root(batch.trades))
        return batch

    def _take_in(self, source: Source) -> str | None:
        """Returns the underlying that its settings are about, if it has any such."""
        if isinstance(source, SyntheticSource):
            self._set_aside(synthetic_rows(source, self._days, self._symbols))
            return None
        held, by_size, factors = set[str](), defaultdict[int, list[Path]](list), set[Path | None]()
        for path, name in find_files(source, self._days):
            reading = self._readings[name] = Reading()
            if twin := _twin(path, by_size):
                reading.notes = (f"it is a copy of {twin.name}, and is left out",)
                continue
            is_run = path.name.lower().endswith(".db")  # which is never cached, since it may be growing
            rows = recorded.rows(path, name, reading) if is_run else cache.rows(path, name, source, reading)
            found, quoted = self._set_aside(self._renumber(rows, reading.symbols))
            if not found:
                raise KestrelError("empty_tape", f"{name} has no rows", "A tape needs a header and a row with a price.")
            held |= found
            factors.add(factor_file(path))
            self._learn(source, reading, quoted)
        for each in (each for path in sorted(filter(None, factors)) for each in from_factors(path)):
            self._actions.add(each)
        if not (source.settle or source.settle_roots or source.splits or source.dividends):
            return None
        symbol = _only_underlying(held, "settle" if source.settle or source.settle_roots else "splits or dividends")
        for day, (new, old) in source.splits.items():
            self._actions.add(Announced(symbol, day, Fraction(new, old)))
        for day, paid in source.dividends.items():
            self._actions.add(Announced(symbol, day, dividend=paid))
        return symbol

    def _learn(self, source: FileSource, reading: Reading, quoted: set[str]) -> None:
        stands = reading.looked_at_every is not None if source.changes_only is None else source.changes_only
        for name in set(map(series, quoted)):
            self._looks[name].add((reading.looked_at_every or 0) if stands else SAMPLED)
        for each in reading.announced:
            self._actions.add(each)

    def _renumber(self, stretches: Iterator[AnyRows], own: Symbols) -> Iterator[AnyRows]:
        """From a file's own numbers for its symbols to the tape's."""
        numbers = Growing(np.empty(0, np.int32))
        for rows in stretches:
            numbers.extend(np.array(list(map(self._symbols.number, own.names[len(numbers.array) :])), np.int32))
            yield evolve(rows, ids=numbers.array[rows.ids])

    def _set_aside(self, stretches: Iterator[AnyRows]) -> tuple[set[str], set[str]]:
        """Returns the symbols that had rows, and those that had quotes."""
        ids: dict[type, set[int]] = {Quotes: set(), Trades: set()}
        for rows in stretches:
            ids[type(rows.columns)].update(rows.present)
            for day, piece in rows.by_day():
                self._seen.add(day)
                if self._days.warms(day):
                    piece = piece.take(self._symbols.are_shares()[piece.ids])
                if (day in self._days or self._days.warms(day)) and calendar.session(day) and len(piece.ids):
                    self._pieces[day].append(self._spill.put(piece, len(piece.ids)))
        names = self._symbols.names
        return {names[each] for each in ids[Quotes] | ids[Trades]}, {names[each] for each in ids[Quotes]}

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


def _only_underlying(held: set[str], setting: str) -> str:
    found = {underlying(each) for each in held if option(each)} or held
    if len(found := {each for each in found if each.rstrip("0123456789") not in found - {each}}) > 1:
        reason = f"{setting} does not say which of {', '.join(sorted(found)[:5])} it is for"
        raise KestrelError("ambiguous_settle", reason, "Give each underlying its own [[tape]].")
    return min(found)
