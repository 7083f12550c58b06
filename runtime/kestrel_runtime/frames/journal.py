"""What has happened in a Book, a line an event. It is how the Strategist hears from the Watcher."""

from collections import defaultdict, deque
from typing import NamedTuple

from kestrel_runtime.bus import events as e
from kestrel_runtime.bus.events import Purpose
from kestrel_runtime.engine.context import Context
from kestrel_runtime.frames.model import Row, Section, from_bus, said
from kestrel_runtime.frames.short_names import instrument, money, one_line, price
from kestrel_runtime.lang.parse import first_statement
from kestrel_runtime.lang.printer import quoted
from kestrel_runtime.lang.statements import Note
from kestrel_runtime.market import calendar
from kestrel_runtime.spec import RUNTIME, Tier
from kestrel_runtime.state.guidance import Voice

LINES = 20
FOR_THE_PM = (e.Halted, e.Allocated, e.Paused, e.Escalated, e.PlanInvalidated, e.Clamped, e.Decided)


class Line(NamedTuple):
    record: e.Record
    text: str
    voice: Voice | None


class Journal:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._lines: dict[str | None, deque[Line]] = defaultdict(lambda: deque(maxlen=LINES))
        ctx.listeners.append(self._hear)

    def section(self, book: str | None, without: Tier | None, told: set[int]) -> Section:
        """`without` is a tier whose own words are already in its transcript, and `told` are this wake's causes."""
        untold = (line for line in self._lines[book] if line.record.seq not in told)
        lines, rows = [line for line in untold if not (line.voice and line.voice.author.tier == without)], []
        for index, (record, text, voice) in enumerate(lines):
            values = {"said": said(text, voice)} if voice else from_bus(event=text)
            timed = f"{calendar.clock(record.ts)[:5]} {text}"
            rows.append(Row(str(record.seq), timed, values, shed=1 - index / len(lines)))
        return Section("JOURNAL", rows, is_history=True)

    def _hear(self, record: e.Record) -> None:
        if isinstance(record.event, e.DayOpened):
            self._lines.clear()
        elif not _says_it_again(record) and (text := describe(self._ctx, record)):
            by_a_model = isinstance(record.event, e.Escalated) and record.authored_by.model
            voice = self._ctx.guidance.voice if by_a_model or isinstance(record.event, e.Said) else None
            self._lines[record.book].append(Line(record, text, voice))
            is_withheld = isinstance(record.event, e.Escalated) and record.event.withheld
            if (
                record.book
                and not is_withheld
                and (isinstance(record.event, FOR_THE_PM) or record.authored_by.tier == Tier.PM)
            ):
                self._lines[None].append(Line(record, f"{record.book}: {text}", voice))


def _says_it_again(record: e.Record) -> bool:
    """What a Brief flagged has a line of its own."""
    return isinstance(record.event, e.Escalated) and (record.event.cause, record.authored_by) == ("flagged", RUNTIME)


def describe(ctx: Context, record: e.Record) -> str | None:
    tier, plan = record.authored_by.tier, record.plan
    match record.event:
        case e.OrderFilled(number, _, qty, net):
            order = ctx.pod.orders[number]
            name = instrument(order.position.package, ctx.market.session.day)
            return f"{plan} {order.purpose} filled {qty}{f' {name}' if order.is_entry else ''} at {price(abs(net))}"
        case e.Refused(_, reason, hint, subject):
            return one_line(f"refused `{one_line(subject, 80)}` from the {tier}: {reason}. {hint}", 400)
        case e.TurnDiscarded(_, reason, hint):
            return one_line(f"the {tier}'s turn was discarded whole: {reason}. {hint}", 500)
        case e.TurnFailed():
            return f"the {tier} failed to answer"
        case e.Said(text) if isinstance(note := first_statement(text), Note):
            return f"{tier}: {quoted(one_line(note.text))}"
        case e.Escalated(cause, text, withheld, due):
            put_off = f" of {calendar.clock(record.ts)[:5]}, put off to {calendar.clock(due)[:5]}" if due else ""
            return f"escalation ({cause}){f' withheld, as {withheld}' if withheld else put_off}: {one_line(text)}"
        case e.CloseStarted(_, Purpose.CLOSE | Purpose.FLATTEN, reason=reason):
            return f"{tier}: {one_line(reason, 80)}"
        case e.PlanDisarmed(_, cause, reason) if cause not in ("invalidated", "ttl", "closed"):
            return f"{plan} disarmed: {reason}"
        case e.PlanInvalidated(_, reason) | e.Flagged(reason=reason):
            return one_line(f"{plan}: {reason}")
        case e.PlanEnded(arming) if (ended := ctx.pod.plans[arming]).filled_at:
            return f"{plan} ended {money(ended.realised, True)}"
        case e.PlanEnded(_, reason):
            return one_line(f"{plan} ended: {reason}")
        case e.Clamped(what, _, given):
            return f"{plan}'s {what} was cut to {money(given) if what == 'budget' else given}"
        case e.PlanSized(_, quantity):
            return f"the {tier} sized {plan} to {quantity}"
        case e.Split(_, package, new, old):
            return f"{plan} split {new} for {old}, and holds {package}"
        case e.Delivered(_, _, qty, strike):
            return f"{plan} was assigned {qty} shares at {price(strike)}"
        case e.Settled(how="called away", against=strike) | e.Separated(how="called away", net=strike):
            return f"{plan}'s shares were called away at {price(strike)}"
        case e.Divided():
            return f"{plan}'s puts and calls are now apart, each with TPs and STOPs from its own price"
        case e.Passed(number):
            held = ctx.pod.positions[number]
            return f"{plan} took over {held.held} {instrument(held.package, ctx.market.session.day)}"
        case e.DividendPaid(_, each):
            return f"{plan} was paid a dividend of {price(each)} a share"
        case e.Halted(result):
            return f"halted for the day at {money(result, True)}"
        case e.Allocated(budget):
            return f"the {tier} allocated {money(budget)}"
        case e.Decided(proposal, outcome):
            return f"proposal {proposal} {outcome}"
        case e.Paused() | e.Resumed():
            return f"the {tier} {record.event.kind} entries"
    return None
