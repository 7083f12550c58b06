"""What the agenda tends for the tiers: each tier's one wake slot, and each Book's trigger."""

from attrs import define, evolve, field, frozen

from kestrel_runtime.base.units import Ns
from kestrel_runtime.bus import events as e
from kestrel_runtime.frames.model import Frame, Row, Seen
from kestrel_runtime.lang.turn_names import Vocabulary
from kestrel_runtime.spec import Tier, TierSpec
from kestrel_runtime.state.model import Book

MAX_CAUSES = 24


@frozen
class Cause:
    name: str
    row: Row
    view: str | None = None
    keyframe: bool = False
    priority: int = 0
    not_before: Ns = 0
    from_chat: bool = False
    """It is chat, or follows from a reply to chat."""
    asked_by: Tier | None = None
    """Who is told if it never arrives."""
    has_failed: bool = False
    """A call that carried it gave no turn."""


@frozen
class Call:
    """What goes with a wake to its tier, beside the event."""

    system: str
    frame: Frame
    vocabulary: Vocabulary
    day: int


@define(eq=False)
class WakeSlot:
    """Causes that come while it is busy wait here, and go out together."""

    book: Book | None
    spec: TierSpec
    number: int
    system: str
    pending: list[Cause] = field(factory=list)
    waiting_on: int | None = None
    sent: list[Cause] = field(factory=list)
    """With its latest wake."""
    retries: int = 0
    """How many second tries, and then how many SHOWs, have run on from one wake."""
    looks: int = 0
    next_look: Ns | None = None
    asked_look: Ns | None = None
    """By NEXT. Another wake does not cancel it."""
    opened: bool = False
    chatting: bool = False
    """Its latest wake came from chat."""
    reviewing: bool = False
    """Its latest wake came after the close."""
    closed: bool = False
    let_go: int = 0
    """How many causes there has been no room for since its last wake."""
    seen: Seen = field(factory=dict)
    shown_at: Ns = 0
    tokens: int = 0
    """An estimate of its transcript, and then a bound on it."""
    most_tokens: int = 0

    @property
    def tier(self) -> Tier:
        return self.spec.tier

    @property
    def name(self) -> str | None:
        return self.book.name if self.book else None

    def forget(self) -> None:
        """Its next Frame is a keyframe."""
        self.seen, self.retries, self.looks = {}, 0, 0

    def take_causes(self, ready: list[Cause]) -> list[Cause]:
        """Those for its next wake. Chat never shares one, since its reply has less authority than any other."""
        follow_ups = [each for each in self.pending if each.name in ("retry", "show")]
        if not follow_ups:
            self.chatting = bool(ready) and ready[0].from_chat
        at_hand = [each for each in self.pending if each in ready or not each.asked_by]  # a cooldown is kept
        causes = [each for each in at_hand if each in follow_ups or each.from_chat == self.chatting]
        self.pending = [each for each in self.pending if each not in causes]
        return causes

    def add(self, cause: Cause) -> None:
        same = [each for each in (*self.pending, cause) if each.row == cause.row]
        soonest = min(each.not_before for each in same)
        self.pending = [*(each for each in self.pending if each not in same), evolve(cause, not_before=soonest)]
        events = [each for each in self.pending if each.name != "chat"]
        if len(events) > MAX_CAUSES:  # the journal keeps what is let go
            self.pending.remove(min(events, key=lambda each: (bool(each.asked_by), not each.not_before, each.priority)))
            self.let_go += 1


@define(eq=False)
class WakeTrigger:
    """Watches for one Book's standing Wakes, its shocks, and what its Brief has flagged."""

    book: Book
    flagged: list[tuple[str, str]] = field(factory=list)
    """Each is the cause of an escalation, and its text."""
    called_off: list[tuple[Tier, str]] = field(factory=list)
    """The WAKEs whose new trigger has cost them a call that was put off, until their authors are told."""
    withheld_at: dict[tuple[Tier, str], Ns] = field(factory=dict)
    shocked_at: dict[str, Ns] = field(factory=dict)
    breaks: list[Ns] = field(factory=list)
    """When today's invalidations have been let through to the Strategist."""
    calls: int = 0
    """How often today models' WAKEs have called whoever takes the Watcher's wakes."""
    stuck: set[int] = field(factory=set)
    """The positions whose close has woken a tier today, for want of a quote."""
    from_pm: dict[type, e.Event] = field(factory=dict)
    """The latest of each kind, since saying the same again wakes nobody."""
