"""What happened to each Plan and each trade, in words, and the moments that a chart marks."""

from typing import NamedTuple

from kestrel.user.aliases import Json
from kestrel_runtime.base.units import ONE
from kestrel_runtime.bus import events as e
from kestrel_runtime.engine.context import Context
from kestrel_runtime.market import calendar
from kestrel_runtime.oversight.timeline import Timeline
from kestrel_runtime.spec import Tier
from kestrel_runtime.state.model import Plan, Position


class _Arming(NamedTuple):
    plan: Plan
    text: int


class Stories:
    def __init__(self, ctx: Context) -> None:
        self._pod, self._timeline = ctx.pod, Timeline(ctx)
        self._armings: list[_Arming] = []
        self.texts: dict[str, int] = {}
        """Numbered, since a Plan is armed in the same words day after day."""
        self.lines: list[Json] = []
        self.marks: list[Json] = []

    def hear(self, record: e.Record) -> None:
        """A record that has just been applied."""
        event, lines = record.event, self._timeline.lines[record.book]
        if isinstance(event, e.PlanArmed):
            text = self.texts.setdefault(event.text, len(self.texts))
            self._armings.append(_Arming(self._pod.plans[event.arming], text))
        if isinstance(event, e.Woke) and event.tier != Tier.OWNER:
            kind = "look" if event.causes == ("look",) else "wake"
            self._mark(record, kind, f"{event.tier}: {', '.join(event.causes)}", tier=event.tier.value)
        if lines and lines[-1].seq == record.seq:
            self._tell(record, lines[-1].kind, lines[-1].text)

    def armings(self) -> list[Json]:
        return [
            {
                "id": plan.id,
                "ts": calendar.iso(plan.armed_at),
                "book": plan.book.name,
                "plan": plan.name,
                "tier": plan.author.tier.value,
                "text": text,
                "pnl": plan.pnl / ONE if plan.trades else None,
                "is_final": plan.is_pnl_final,
            }
            for plan, text in self._armings
        ]

    def _tell(self, record: e.Record, kind: str, text: str) -> None:
        position = self._position_of(record.event)
        trade = position.trade.id if position else None
        if plan := position.plan if position else self._plan_of(record):
            line = {"ts": calendar.iso(record.ts), "arming": plan.id, "trade": trade, "kind": kind, "text": text}
            self.lines.append(line)
        held = {"trade": trade, "symbol": position.package.underlying} if position else {}
        match record.event:
            case e.OrderFilled(order):
                self._mark(record, "entry" if self._pod.orders[order].is_entry else "exit", text, **held)
            case e.Divided():
                pass  # it is a kind of Separated, and no expiry
            case e.Settled() | e.Unsettled() | e.Delivered() | e.Separated():
                self._mark(record, "expiry", text, **held)
            case e.Escalated():
                self._mark(record, "escalation", text, tier=Tier.WATCHER.value)
            case e.TurnFailed() | e.TurnDiscarded():
                self._mark(record, "failure", text, tier=record.authored_by.tier.value)

    def _mark(self, record: e.Record, kind: str, text: str, **more: object) -> None:
        mark = {"ts": calendar.iso(record.ts), "kind": kind, "book": record.book, "text": text}
        self.marks.append(mark | dict.fromkeys(("tier", "trade", "symbol")) | more)

    def _position_of(self, event: e.Event) -> Position | None:
        if order := self._pod.orders.get(getattr(event, "order", None) or 0):
            return order.position
        return self._pod.positions.get(getattr(event, "position", 0))

    def _plan_of(self, record: e.Record) -> Plan | None:
        """A refusal names no arming, and belongs to the live one of its name."""
        if arming := getattr(record.event, "arming", None):
            return self._pod.plans.get(arming)
        latest = self._pod.books[record.book].latest.get(record.plan or "") if record.book else None
        return latest if latest and not latest.ended_at else None
