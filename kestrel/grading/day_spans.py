"""A tape cut into stretches, each with the past that its series would have had in one long run."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import accumulate

from attrs import evolve, frozen

from kestrel.grading.store import key_of
from kestrel.tapes.spill import Spill
from kestrel.tapes.tape import Tape
from kestrel_runtime.grade.play import Stretch
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Batch
from kestrel_runtime.market.market import Market
from kestrel_runtime.market.signal import DayRange, Past, Signal
from kestrel_runtime.spec import FillSpec, Manifest

_Spilled = dict[str, tuple[list[Callable[[], Signal]], tuple[DayRange, ...]]]


@frozen
class _Batches:
    """Each is read only when it is reached, by whichever process plays it."""

    tape: Tape

    def __iter__(self) -> Iterator[Batch]:
        return self.tape.batches()


class Stretches:
    """Days go by their place on the tape."""

    def __init__(self, tape: Tape, fills: FillSpec, spill: Spill, only: Manifest | None = None) -> None:
        self._tape, self._fills, self._spill = tape, fills, spill
        self._whole = only or tape.manifest
        self.days = self._whole.days
        self.digests = list(accumulate(self.days, key_of, initial=key_of(evolve(tape.manifest, days=()))))[1:]
        """Of each day and all before it."""

    def manifest(self, span: range) -> Manifest:
        return evolve(self._tape.manifest, days=self.days[span.start : span.stop], warm_up=())

    def batches(self, span: range) -> Iterator[Batch]:
        return self._tape.batches(only=self.manifest(span).days)

    def pasts(self, day: int) -> dict[str, Past]:
        return {
            symbol: Past(tuple(fetch() for fetch in signals), days)
            for symbol, (signals, days) in self._spilled[day].items()
        }

    def stretch(self, span: range) -> Stretch:
        days = self.manifest(span)
        return Stretch(
            days,
            _Batches(Tape(days, {x.day: self._tape.days[x.day] for x in days.days}, {}, [])),
            self.pasts(span.start),
        )

    @cached_property
    def _spilled(self) -> list[_Spilled]:
        spilled: list[_Spilled] = [{}]
        pasts: dict[str, Past] = {}
        days = self._whole.every_day
        for batch, after in zip(self._tape.batches(only=days[:-1]), days[1:], strict=True):
            market = Market(calendar.session_by(batch.day), self._fills, self._whole, pasts)
            market.add(batch)
            pasts, before = market.leave(calendar.session_by(after.day)), spilled[-1]
            spilled.append({})
            for symbol, (signals, closes) in pasts.items():
                new = signals if any(each.symbol == symbol for each in after.actions) else signals[-1:]
                earlier = before[symbol][0] if symbol in before else []
                kept = earlier + [self._spill.put(each, 2 * len(each.rows.ts)) for each in new]
                spilled[-1][symbol] = kept[len(kept) - len(signals) :], closes
        return spilled[len(self._whole.warm_up) :]
