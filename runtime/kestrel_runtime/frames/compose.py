"""Put a Frame together: the Kernel, then a View's panes; only what is new; and within its budget."""

import re
from collections.abc import Callable

from attrs import define, evolve, field

from kestrel_runtime.engine.context import Context
from kestrel_runtime.frames import kernel, panes
from kestrel_runtime.frames.memory import Memory
from kestrel_runtime.frames.model import Frame, Kind, Row, Section, Seen, observed
from kestrel_runtime.frames.short_names import undated
from kestrel_runtime.frames.token_estimate import estimate
from kestrel_runtime.frames.views import built_in_views
from kestrel_runtime.lang.clauses import Pane
from kestrel_runtime.lang.statements import ViewDef
from kestrel_runtime.lang.triggers import Duration
from kestrel_runtime.market import calendar
from kestrel_runtime.market.contracts import Option
from kestrel_runtime.market.signal import Signal
from kestrel_runtime.spec import Tier
from kestrel_runtime.state.model import Book

BUDGET, BESIDE_THE_BUDGET = 1500, 4000
SYMBOLS_WITH_PANES = 4
PANES = ("LEVELS", "VELOCITY", "TAPE", "CHAIN", "SERIES", "JOURNAL")
ALWAYS = ("WHY", "POSITIONS", "SPOT")
DETAIL = re.compile(" (at|WHEN) .*")
"""What a row that has gone is named without."""


@define
class FrameRequest:
    book: Book | None
    view: str
    tier: Tier | None = None
    why: list[Row] = field(factory=list)
    seen: Seen = field(factory=dict)
    """Empty asks for a keyframe."""
    most_tokens: int = 1_000_000
    kept_calls: int = 0
    """Of the Strategist's wakes that are left, those that a plain WAKE may not use."""


class Composer:
    """Books are mostly woken together, so the market's panes are made once for each instant."""

    def __init__(self, ctx: Context, memory: Memory) -> None:
        self._ctx, self._memory = ctx, memory
        self._made_at = (-1, -1)
        self._made: dict[tuple[Signal, Pane, frozenset[Option]], Section] = {}

    def compose(self, request: FrameRequest) -> tuple[Frame, Seen]:
        """The Frame, and what the transcript holds once it has been shown."""
        ctx, seen, name = self._ctx, request.seen, request.book.name if request.book else None
        view = ctx.guidance.of(name).views.get(request.view) or built_in_views()[request.view]
        kept_in_mind = [_without_dates(ctx, each) for each in self._memory.sections(name, request.tier, seen)]
        sections = self._sections(request, view, kept_in_mind)
        after = seen | {each.title: {row.key: row.text for row in each.rows} for each in sections}
        for title in (each.title for each in sections if each.is_history):
            after[title] = seen.get(title, {}) | after[title]
        after["JOURNAL"] = after.get("JOURNAL", {}) | {row.key: "" for row in request.why}
        changes = [new for each in sections if (new := _changes(each, seen))] if seen else sections
        fitted, aside = _frame(ctx, name, changes, seen), {each.title for each in kept_in_mind}
        fitted = _within_its_view(fitted, view.tokens or BUDGET, aside)
        fitted = _fitted(fitted, BESIDE_THE_BUDGET, lambda each: each.title in aside) if aside else fitted
        fitted = _fitted(fitted, request.most_tokens, lambda _: True)
        if fitted.dropped:
            kept = {id(row) for section in fitted.sections for row in section.rows}
            for section in (each for each in changes if not each.is_history):
                for row in (each for each in section.rows if id(each) not in kept):
                    after[section.title].pop(row.key, None)  # it has yet to be shown
        return fitted, after

    def _sections(self, request: FrameRequest, view: ViewDef, kept_in_mind: list[Section]) -> list[Section]:
        ctx, book = self._ctx, request.book
        symbols = (book or ctx.pod).limits.coverage or (book or ctx.pod).coverage
        leading = kernel.book_kernel(ctx, book, request.tier, request.kept_calls) if book else kernel.pod_kernel(ctx)
        leading += [*([Section("WHY", request.why)] if request.why else []), panes.spot(ctx, symbols)]
        sections = [*(_without_dates(ctx, each) for each in leading), *kept_in_mind]
        for pane in view.every(Pane):
            if pane.name == "journal":
                told = {int(row.key) for row in request.why if row.key.isdigit()}
                journal = self._memory.journal.section(
                    book.name if book else None, request.tier if request.seen else None, told
                )
                sections.append(_without_dates(ctx, journal))
            elif pane.name == "series":
                sections += panes.series(ctx, pane.series)
            else:
                held = _contracts(book) if book and pane.name == "chain" else frozenset()
                sections += (self._pane(symbol, pane, held) for symbol in symbols[:SYMBOLS_WITH_PANES])
        return list({each.title: each for each in sections}.values())

    def _pane(self, symbol: str, asked: Pane, held: frozenset[Option]) -> Section:
        ctx = self._ctx
        if self._made_at != (moment := (ctx.now, ctx.market.horizon.through)):
            self._made_at, self._made = moment, {}
        key = ctx.market.signal(symbol), asked, held  # history or a split replaces a live Pod's Signal
        if key not in self._made:
            self._made[key] = _without_dates(ctx, panes.pane(ctx, symbol, asked, held))
        return self._made[key]


def spectate(ctx: Context, symbol: str, dte: int | None = None) -> Frame:
    """One symbol and no Book. With `dte`, it is mostly that expiry's chain."""
    overview = [Pane("tape", Duration(5, "m"), 6), Pane("chain", width=2)]
    wanted = [Pane("levels"), Pane("velocity"), *(overview if dte is None else [Pane("chain", dte=dte, width=6)])]
    return _frame(ctx, symbol, [panes.spot(ctx, (symbol,)), *(panes.pane(ctx, symbol, each) for each in wanted)], {})


def _contracts(book: Book) -> frozenset[Option]:
    positions = (each for plan in book.plans.values() for each in plan.positions.values())
    return frozenset(contract for each in positions for contract, _ in each.package.options)


def _frame(ctx: Context, name: str | None, sections: list[Section], seen: Seen) -> Frame:
    today, now = ctx.market.session, calendar.clock(ctx.now)
    day = f"{today.day:%a %Y-%m-%d}" if ctx.spec.show_date else f"{today.day:%a}, day {ctx.pod.days} of the run,"
    when = now if seen else f"{day} {now}, closes {calendar.clock(today.close)[:5]},"
    label = f"NOT LIVE: {ctx.pod.tape.caveat} prices" if ctx.pod.tape.caveat else ""
    return Frame(name, when, ctx.seq, label, not seen, sections, frozenset(seen))


def _without_dates(ctx: Context, section: Section) -> Section:
    """An author's own words are left alone: turning its dates into days from today would tell it what day it is."""
    today, texts = ctx.market.session.day, "\n".join(row.text for row in section.rows)
    if ctx.spec.show_date or undated(texts, today) == texts:
        return section

    def clean(row: Row) -> Row:
        if any(each.kind == Kind.MODEL for each in row.values.values()) or undated(row.text, today) == row.text:
            return row
        values = row.values.items()
        words = {name: evolve(x, value=undated(x.value, today)) for name, x in values if isinstance(x.value, str)}
        return evolve(row, text=undated(row.text, today), values=row.values | words)

    return evolve(section, rows=list(map(clean, section.rows)))


def _changes(section: Section, seen: Seen) -> Section | None:
    if section.title not in seen and section.rows:
        return section
    before = seen.get(section.title, {})
    if section.title in ALWAYS:
        return evolve(section, rows=[_shortened(row) if row.key in before else row for row in section.rows])
    if section.is_history:
        latest = max(before or [""])  # a bar from before those already shown keeps its hour
        rows = [_shortened(row) if row.key > latest else row for row in section.rows if row.key not in before]
    else:
        # An indented row means nothing without the one above it.
        is_new = [before.get(row.key) != row.text for row in section.rows]
        leads = [new and row.text.startswith(" ") for row, new in zip(section.rows[1:], is_new[1:], strict=True)]
        rows = [row for row, *why in zip(section.rows, is_new, [*leads, False], strict=False) if any(why)]
        # A chain's rows come and go with spot. Anywhere else, one that has gone is a change.
        keys = {row.key for row in section.rows}
        gone = [text for key, text in before.items() if key not in keys and not text.startswith(" ")]
        if gone and not section.title.startswith("CHAIN"):
            rows[:0] = [Row("", f"gone: {DETAIL.sub('', text)}", {"gone": observed(text, "bus")}) for text in gone]
    return evolve(section, rows=rows) if rows else None


def _shortened(row: Row) -> Row:
    return evolve(row, text=row.short or row.text)


def _within_its_view(frame: Frame, budget: int, aside: set[str]) -> Frame:
    """A large Kernel leaves the panes half of the budget, or a busy Book's tier would never see the market."""

    def is_a_pane(section: Section) -> bool:
        return section.title.startswith(PANES)

    def is_kernel(section: Section) -> bool:
        return not is_a_pane(section) and section.title not in aside

    if estimate(frame.text) <= budget:
        return frame
    frame = _fitted(frame, max(budget, BUDGET), is_kernel)
    taken = estimate(evolve(frame, sections=list(filter(is_kernel, frame.sections))).text)
    heading = estimate(evolve(frame, sections=[]).text)
    return _fitted(frame, heading + max(budget - taken, budget // 2), is_a_pane)


def _fitted(frame: Frame, budget: int, counts: Callable[[Section], bool]) -> Frame:
    """Only the sections that count against this budget lose rows for it."""
    counted = list(filter(counts, frame.sections))
    excess = estimate((frame if len(counted) == len(frame.sections) else evolve(frame, sections=counted)).text) - budget
    if excess <= 0:
        return frame
    excess += estimate(evolve(frame, dropped=999, sections=[]).text) - estimate(evolve(frame, sections=[]).text)
    dropped: set[int] = set()
    droppable = (row for section in counted for row in section.rows if row.shed)
    for row in sorted(droppable, key=lambda row: -row.shed):
        if excess > 0:
            dropped.add(id(row))
            excess -= estimate(row.text)
    kept = [(section, [row for row in section.rows if id(row) not in dropped]) for section in frame.sections]
    sections = [evolve(section, rows=rows) for section, rows in kept if rows or not section.rows]
    emptied = (section.title for section, rows in kept if section.rows and not rows)  # in its heading's room
    named = tuple(dict.fromkeys((*frame.emptied, *emptied)))
    return evolve(frame, sections=sections, dropped=frame.dropped + len(dropped), emptied=named)
