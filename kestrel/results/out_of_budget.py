"""The days that each Book sat out for want of budget, once it had begun to trade."""

from collections import defaultdict

from kestrel_runtime.bus import events as e
from kestrel_runtime.bus.events import Purpose
from kestrel_runtime.market import calendar


class Budgets:
    def __init__(self) -> None:
        self._refused: dict[str, set[str]] = defaultdict(set)
        self._entered: dict[str, set[str]] = defaultdict(set)

    def add(self, record: e.Record) -> None:
        match record.event:
            case e.OrderSent(purpose=Purpose.ENTRY):
                self._entered[record.book or ""].add(_day(record))
            case e.Refused("over_budget", order=None) if self._entered[record.book or ""]:
                self._refused[record.book or ""].add(_day(record))

    def days_out(self, book: str) -> list[str]:
        return sorted(self._refused[book] - self._entered[book])


def _day(record: e.Record) -> str:
    return calendar.local(record.ts).date().isoformat()
