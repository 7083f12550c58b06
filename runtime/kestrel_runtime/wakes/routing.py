"""The slots, and how a cause reaches one."""

from attrs import define, field

from kestrel_runtime.base.units import Ns
from kestrel_runtime.bus import events as e
from kestrel_runtime.engine.agenda import Rank
from kestrel_runtime.engine.context import Context
from kestrel_runtime.frames.journal import describe
from kestrel_runtime.frames.model import Row, observed, said
from kestrel_runtime.market.contracts import USUAL_ROOTS
from kestrel_runtime.plans.trigger_terms import Scope
from kestrel_runtime.spec import RUNTIME, Author, Tier
from kestrel_runtime.state.model import Book
from kestrel_runtime.wakes.escalation import withheld
from kestrel_runtime.wakes.slot import Cause, WakeSlot

URGENT = 10**7
"""Above any PRIORITY that can be written."""


@define(eq=False)
class WakeTrigger:
    """Watches for one Book's standing Wakes, its shocks, and what its Brief has flagged."""

    book: Book
    flagged: list[tuple[str, str]] = field(factory=list)
    """Each is the cause of an escalation, and its text."""
    shocked_at: dict[str, Ns] = field(factory=dict)
    breaks: list[Ns] = field(factory=list)
    """When today's invalidations have been let through to the Strategist."""


class WakeRoutes:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        numbered = enumerate(ctx.spec.seats.items())
        self.slots = {key: WakeSlot(ctx.pod.books.get(key[0] or ""), spec, number) for number, (key, spec) in numbered}
        self.triggers = {name: WakeTrigger(book) for name, book in ctx.pod.books.items() if book.spec.tiers}

    def manager(self, book: Book) -> WakeSlot | None:
        """Whoever takes the Watcher's wakes."""
        return self.slots.get((book.name, Tier.STRATEGIST if book.spec.strategist_only else Tier.WATCHER))

    def tell(self, slot: WakeSlot | None, cause: Cause) -> None:
        if slot:
            slot.add(cause)
            self.due(slot)

    def due(self, subject: WakeSlot | WakeTrigger) -> None:
        key = (Rank.WAKE, 1, subject.number) if isinstance(subject, WakeSlot) else (Rank.WAKE, 0, subject.book.number)
        self.ctx.agenda.add(key, subject)

    def escalate(
        self, book: Book, cause: str, text: str, by: Author, view: str | None = None, from_chat: bool = False
    ) -> None:
        ctx, strategist = self.ctx, self.slots.get((book.name, Tier.STRATEGIST))
        detected = (cause, by) == ("shock", RUNTIME)  # the detector always gets through; a model's word for it does not
        held_back = None if detected and strategist else withheld(ctx, book)
        ctx.emit(e.Escalated(cause, text, held_back), book, by)
        if held_back is None:
            words = describe(ctx, ctx.outbox[-1]) or cause
            value = said(words, ctx.guidance.voice) if by == ctx.guidance.voice.author else observed(words, "bus")
            row = Row(str(ctx.seq), words, {"escalation": value})
            name = "shock" if detected else "escalation"
            self.tell(strategist, Cause(name, row, view, priority=URGENT, from_chat=from_chat))

    def scope(self, book: Book | None, symbol: str | None = None) -> Scope:
        book = book or next(iter(self.ctx.pod.books.values()))
        symbol = symbol or book.first_symbol
        return Scope(self.ctx.market, book, symbol, USUAL_ROOTS.get(symbol, symbol))

    def caused_by(self, name: str, record: e.Record, priority: int = 0) -> Cause:
        text = describe(self.ctx, record) or name
        return Cause(name, Row(str(record.seq), text, {"event": observed(text, "bus")}), priority=priority)


def plain_cause(name: str, text: str, view: str | None = None, priority: int = 0, keyframe: bool = False) -> Cause:
    return Cause(name, Row(text, text, {"cause": observed(text, "bus")}), view, keyframe, priority)
