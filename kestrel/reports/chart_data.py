"""Follow a stored Bus through its days, for what a report draws. Nothing is decided again."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from attrs import define, field

from kestrel.user.aliases import Json
from kestrel_runtime.base.units import MINUTE, ONE, Ns, Usd
from kestrel_runtime.bus import events as e
from kestrel_runtime.core.restore import step_through
from kestrel_runtime.engine.context import Context
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Batch, Ints
from kestrel_runtime.market.curve import Curve, Floats, as_of
from kestrel_runtime.oversight.model import TimelineRow
from kestrel_runtime.oversight.timeline import Timeline
from kestrel_runtime.results import valuation
from kestrel_runtime.results.tally import Balance
from kestrel_runtime.risk.envelopes import plan_used
from kestrel_runtime.spec import Tier
from kestrel_runtime.state.model import Book, Plan

POINTS, MOST_A_DAY, FEWEST_A_DAY = 6000, 780, 4
BOOKS_DRAWN = 30
SERIES = ("pnl", "risk", "envelope")
AFTER_HOURS = 30 * MINUTE


class _Step(NamedTuple):
    ts: Ns
    balance: Balance
    risk: Usd
    envelope: Usd


@define
class PlanStory:
    book: str
    name: str
    tier: str
    day: str
    text: str
    plan: Plan
    lines: list[TimelineRow] = field(factory=list)

    @property
    def pnl(self) -> float:
        return self.plan.pnl / ONE


class ChartData:
    """Times become minutes along one axis, from which the nights are left out."""

    def __init__(self, header: e.RunStarted, days: Mapping[date, Callable[[], Batch]], most_stories: int) -> None:
        self._ctx, self._tape, self._most_stories = Context(header.pod, header.tape), days, most_stories
        self.pod, self._timeline = self._ctx.pod, Timeline(self._ctx)
        self._each_day = min(max(POINTS // max(len(header.tape.days), len(days)), FEWEST_A_DAY), MOST_A_DAY)
        self._steps: dict[str, list[_Step]] = defaultdict(list)
        self._funds: dict[Ns, Usd] = {}
        books = list(self._ctx.pod.books)[: BOOKS_DRAWN if len(header.pod.books) > 1 else 0]
        self._drawn: dict[str | None, list[Floats]] = {name: [] for name in (None, *books)}
        """Each day's series, for the Pod and its first Books."""
        self._lines: dict[Any, list[Floats]] = defaultdict(list)
        self._start = self._next_start = 0.0
        self.days: list[Json] = []
        self.marks: list[Json] = []
        self.stories: dict[int, PlanStory] = {}
        self.armed = 0

    def follow(self, records: Iterable[e.Record], listener: Callable[[e.Record], None]) -> None:
        ctx, record = self._ctx, None
        ctx.listeners.append(listener)
        for record in step_through(ctx, records):
            if isinstance(record.event, e.DayOpened):
                self._open(record.event.day)
            self._note(record)
            if record.book:
                self._step(ctx.pod.books[record.book], record.ts)
            if isinstance(record.event, e.DayOpened | e.Funded):
                self._funds[record.ts] = ctx.pod.budget
            if isinstance(record.event, e.DayClosed):
                self._draw(record.ts)
        if record and self.days and not isinstance(record.event, e.DayClosed | e.RunEnded):
            self._draw(record.ts)

    def charts(self) -> Json:
        def line(*key: object) -> list[float | None]:
            return _listed(np.concatenate([[], *self._lines[key]]))

        def series(days: list[Floats]) -> Json:
            dollars = np.round(np.hstack([np.empty((len(SERIES), 0)), *days]) / ONE, 2)
            return dict(zip(SERIES, map(_listed, dollars), strict=True))

        pod = self._ctx.pod
        return {
            "days": self.days,
            "x": line("x"),
            "prices": {symbol: line("spot", symbol) for symbol in self._ctx.spec.coverage},
            "books": [{"name": name, **series(days)} for name, days in self._drawn.items()],
            "seats": [[book, tier.value] for book, tier in pod.spec.seats],
            "marks": self.marks,
        }

    def _x(self, ts: Any) -> Any:
        return self._start + (ts - self._ctx.market.session.open) / MINUTE

    def _open(self, day: date) -> None:
        ctx, today, self._start = self._ctx, self._ctx.market.session, self._next_start
        self._next_start = self._x(today.close + AFTER_HOURS) + 5
        if day in self._tape:
            ctx.market.add(self._tape[day]())
        self.days.append({"day": str(day), "start": self._start})
        for book in ctx.pod.books.values():
            self._steps[book.name] = []
            self._step(book, today.open)

    def _step(self, book: Book, ts: Ns) -> None:
        risk = max(0, -book.realised) + sum(map(plan_used, book.plans.values()))
        step = _Step(ts, book.tally.to_date, risk, book.limits.budget or 0)
        steps = self._steps[book.name]
        if not steps or steps[-1][1:] != step[1:]:
            steps.append(step)

    def _note(self, record: e.Record) -> None:
        pod, event, book = self._ctx.pod, record.event, record.book or ""
        lines = self._timeline.lines[record.book]
        told = [lines[-1]] if lines and lines[-1].seq == record.seq else []
        self.armed += isinstance(event, e.PlanArmed)
        if isinstance(event, e.PlanArmed) and self.armed <= self._most_stories:
            day, plan = self.days[-1]["day"], pod.plans[event.arming]
            self.stories[plan.id] = PlanStory(book, plan.name, plan.author.tier.value, day, event.text, plan)
        if told and (about := self._plan_of(record)) and about.id in self.stories:
            self.stories[about.id].lines += told
        match event:
            case e.OrderFilled(order):
                kind = "entry" if pod.orders[order].is_entry else "exit"
                self._mark(record, kind, told[0].text, symbol=pod.orders[order].package.underlying)
            case e.Woke(_, tier, causes) if tier != Tier.OWNER:
                self._mark(record, "look" if causes == ("look",) else "wake", f"{tier}: {', '.join(causes)}", tier=tier)
            case e.Escalated() if told:
                self._mark(record, "escalation", told[0].text, tier=Tier.WATCHER)
            case e.TurnFailed() | e.TurnDiscarded() if told:
                self._mark(record, "failure", told[0].text, tier=record.authored_by.tier)

    def _mark(self, record: e.Record, kind: str, text: str, **more: object) -> None:
        words = f"{calendar.clock(record.ts)} {record.book or 'pod'}: {text}"
        self.marks.append({"x": round(self._x(record.ts), 4), "kind": kind, "book": record.book, "text": words, **more})

    def _plan_of(self, record: e.Record) -> Plan | None:
        pod, event = self._ctx.pod, record.event
        if order := getattr(event, "order", None):
            return pod.orders[order].position.plan
        if position := getattr(event, "position", None):
            return pod.positions[position].plan
        return pod.plans.get(getattr(event, "arming", None) or 0)

    def _draw(self, until: Ns) -> None:
        market, today = self._ctx.market, self._ctx.market.session
        changes = np.unique([step.ts for steps in self._steps.values() for step in steps])
        even = today.open + np.arange(self._each_day + 1) * (today.close - today.open) // self._each_day
        grid = np.unique(np.concatenate([even, changes[:: 1 + len(changes) // self._each_day], changes[-1:]]))
        grid = grid[grid <= until]
        self._lines["x",].append(self._x(grid))
        for symbol in self._ctx.spec.coverage:
            self._lines["spot", symbol].append(market.ticker(symbol).spot.sample(grid) / ONE)
        whole, prices = np.zeros((len(SERIES), len(grid))), cache(partial(_last_known, moments=grid))
        for name, steps in self._steps.items():
            whole += (own := self._series(steps, grid, prices))
            if name in self._drawn:
                self._drawn[name].append(own)
        whole[2] = as_of(np.array(list(self._funds)), np.array(list(self._funds.values())), grid)
        self._drawn[None].append(whole)

    def _series(self, steps: list[_Step], grid: Ints, prices: Callable[[Curve], Floats]) -> Floats:
        """A Book's P&L, its risk in use and its envelope."""
        values = np.empty((len(SERIES), len(grid)))
        edges = [*grid.searchsorted([step.ts for step in steps]).tolist(), len(grid)]
        for step, start, end in zip(steps, edges, edges[1:], strict=False):
            if start < end:
                result = valuation.result(step.balance, self._ctx.market)
                values[0, start:end] = result.value(*(prices(each)[start:end] for each in result.curves))
                values[1, start:end], values[2, start:end] = step.risk, step.envelope
        return values


def _listed(values: Floats) -> list[float | None]:
    return [None if each != each else each for each in np.round(values, 4).tolist()]


def _last_known(curve: Curve, moments: Ints) -> Floats:
    times, values = curve.points
    return as_of(times[values == values], values[values == values], moments)
