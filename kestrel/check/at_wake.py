"""Price tickets at one wake of a sim, by deciding its Bus again up to that moment."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from attrs import asdict, define

from kestrel.audit.replay import streamed, tape_of
from kestrel.check.as_written import as_written
from kestrel.check.preview import previews_of
from kestrel.check.result import Checked, CheckedPlan, TicketPreview
from kestrel.check.wakes import check_wakes
from kestrel.pods.imports import plans_in
from kestrel.results.selection import select
from kestrel.tapes.tape import open_tape
from kestrel_actors.runfile.bus_file import StoredBus, read_bus, reading
from kestrel_runtime.base.refusal import KestrelError, suggest
from kestrel_runtime.bus import codec
from kestrel_runtime.bus.events import DayClosed, DayOpened, Record, Woke
from kestrel_runtime.core.core import Core, Need
from kestrel_runtime.core.news import TimedNews
from kestrel_runtime.core.replay import input_of, perform, recorded_inputs
from kestrel_runtime.lang.explain import explain
from kestrel_runtime.lang.printer import show_head
from kestrel_runtime.lang.series_names import check_series
from kestrel_runtime.lang.statements import PlanDef, Statement
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Batch
from kestrel_runtime.risk import authority
from kestrel_runtime.spec import OWNER, Author, Tier


def until_wake(stored: StoredBus, wake: int) -> StoredBus:
    """The Bus as it stood at that wake."""
    end = 1 + next(at for at in select(stored, [Woke.kind]) if json.loads(stored.lines[at])["wake"] == wake)
    return StoredBus(stored.path, stored.lines[:end], stored.hashes[:end], stored.notes)


class WakePricer:
    """Follows one run with a core of its own, so that each call decides only what is new. For one thread at a time."""

    def __init__(self, run: Path) -> None:
        self._run, self._tape = run, ExitStack()
        self._follower: _Follower | None = None

    def check(self, wake: int, book: str | None, statements: list[Statement]) -> Checked:
        """It gives none of the warnings that are read from the whole tape, since those would tell of the future."""
        follower = self._at(wake)
        core = follower.core.scratch()
        pod, plans = core.pod, plans_in(statements)
        if (book := book or next(iter(pod.books))) not in pod.books:
            raise KestrelError("unknown_book", f"there is no Book called {book}", suggest(book, pod.books))
        check_series(statements, [each.name for each in pod.tape.series])
        author = OWNER if pod.books[book].spec.approval else Author(Tier.STRATEGIST)  # a proposal has no tickets yet
        wakes = list(check_wakes(statements, pod.books[book], Tier.STRATEGIST))
        if follower.is_closed:
            tickets = {each.name: _in_a_review(each, book) for each in plans}
        else:
            tickets = previews_of(core, book, statements, author)
        checked = [
            CheckedPlan(book, x.name, explain(x, pod.spec.r), tickets.get(x.name, []), as_written(x, plans))
            for x in plans
        ]
        at = calendar.local(core.now)
        when = f"{at:%Y-%m-%d %H:%M:%S}" if pod.spec.show_date else f"{at:%H:%M:%S}"
        return Checked(checked, when, pod.tape.synthetic, wakes=wakes)

    def close(self) -> None:
        self._follower = None
        self._tape.close()

    def _at(self, wake: int) -> "_Follower":
        if not self._follower or wake < self._follower.wake:
            self.close()
            stored = read_bus(self._run).verified()
            header, tape = streamed(stored)[0], self._tape.enter_context(open_tape(*tape_of(stored, None)))
            self._follower = _Follower(Core(header.pod, header.tape), tape.batches(only=header.tape.every_day))
        follower, self._follower = self._follower, None  # one that fails half way is not used again
        if wake > follower.wake:
            follower.decide(_records_until(self._run, follower.seq, wake), wake)
        self._follower = follower
        return follower


@define
class _Follower:
    core: Core
    batches: Iterator[Batch]
    wake: int = 0
    seq: int = 0
    is_closed: bool = False

    def decide(self, records: list[Record], wake: int) -> None:
        """Bring the core to the last of these, which is that wake."""
        core, (replies, acts) = self.core, recorded_inputs(records)
        core.expect_news(each for each in map(input_of, records) if isinstance(each, TimedNews))
        for reply in replies.values():
            core.answer(reply)
        for act in (*acts, None):
            # A turn that lands later in the wake's own instant is not among these, and the core stops short of it.
            while (need := core.advance(act.ts if act else records[-1].ts)) in (Need.TAPE, Need.NOTHING):
                core.take()
                if need == Need.TAPE:
                    core.feed(next(self.batches, None))
            if act:
                perform(core, act)
        for event in (each.event for each in records if isinstance(each.event, DayOpened | DayClosed)):
            self.is_closed = isinstance(event, DayClosed)
        self.wake, self.seq = wake, records[-1].seq


def _records_until(run: Path, after: int, wake: int) -> list[Record]:
    records = []
    with reading(run) as db:
        for (line,) in db.execute("SELECT line FROM events WHERE seq > ? ORDER BY seq", (after,)):
            records.append(record := codec.decode(line))
            if isinstance(record.event, Woke) and record.event.wake == wake:
                break
    return records


def _in_a_review(plan: PlanDef, book: str) -> list[TicketPreview]:
    refusal = authority.review_trades_nothing(authority.Speech(plan, Tier.STRATEGIST, book, is_review=True))
    return [TicketPreview(show_head(plan), [refusal.reason], refusal=asdict(refusal))] if refusal else []
