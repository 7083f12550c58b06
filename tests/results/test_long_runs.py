"""What a Pod keeps must not grow with the days that it has run."""

import gc
from collections import Counter
from datetime import date

import pytest

from kestrel.results.summary import Summary
from kestrel_runtime.bus import events as e
from kestrel_runtime.core.restore import restored_pod, step_through
from kestrel_runtime.engine.context import Context
from kestrel_runtime.frames.journal import Journal
from kestrel_runtime.market import calendar
from kestrel_runtime.oversight import timeline
from kestrel_runtime.spec import RUNTIME
from kestrel_runtime.state.apply import apply
from tests.support.harness import plan

TRADES = plan("DO buy 1 500 C @ ask", "TP 2x")
NEVER_FILLS = plan("DO buy 1 500 C @ 0.05", name="q")
A_DAY = "10:00 SPY 500 | 500C 1 1\n11:00 SPY 502 | 500C 2.1 2.1\n16:00 SPY 502"
LISTED = {"Trade", "Fill", "Idle", "Notice", "TurnResult"}


def tape(days, first=A_DAY, later=A_DAY):
    sessions = (calendar.sessions_later(date(2025, 3, 3), count).day for count in range(days))
    return "\n".join(f"day {day}\n{later if count else first}" for count, day in enumerate(sessions))


def kept():
    gc.collect()
    return Counter(type(each).__name__ for each in gc.get_objects() if str(type(each).__module__).startswith("kestrel"))


def test_nothing_grows_but_what_the_result_lists(sim, monkeypatch):
    for limit in ("LINES", "CONVERSATION", "OUTCOMES"):
        monkeypatch.setattr(timeline, limit, 5)
    books = {"a": TRADES, "b": NEVER_FILLS}
    records = sim.scripted(books, tape(40), strategist='== every\nBRIEF "Up."\nNOTE "Seen."').records
    header, counts = records[0].event, []
    ctx, summary = Context(header.pod, header.tape), Summary(header)
    told, _ = timeline.Timeline(ctx), Journal(ctx)
    for record in step_through(ctx, records):
        summary.add([record])
        if isinstance(record.event, e.DayClosed) and ctx.pod.days in (20, 40):
            counts.append(kept())
    assert set(counts[1] - counts[0]) <= LISTED
    assert len(told.outcomes) == len(told.landed) == 5
    assert ctx.pod.last_order == 40 * 3
    assert len(ctx.pod.orders) == 6 * 3
    assert summary.result("", "").pnl == 40 * 100


@pytest.fixture
def first_day(sim):
    """A Pod whose only order has ended unfilled."""
    return restored_pod(sim(NEVER_FILLS, tape(1)).records)


def happen(pod, *events):
    for event in events:
        apply(pod, e.Record(0, 1, None, None, RUNTIME, event))


NEXT_DAY = e.DayOpened(date(2025, 3, 4))
LATE_FILL = e.OrderFilled(1, "late", 1, 50_000, (50_000,), 0, None, None)


def test_a_late_fill_still_finds_a_recent_order(first_day):
    happen(first_day, *[NEXT_DAY] * 5, LATE_FILL)
    assert first_day.books["a"].plans[1].positions[1].held == 1


def test_an_order_that_the_broker_has_forgotten_is_kept_until_the_account_agrees(first_day):
    happen(first_day, e.OrderSeen(1, None, 0, e.Filled(), 0, is_forgotten=True), *[NEXT_DAY] * 20)
    assert list(first_day.orders) == [1]
    happen(first_day, e.Compared({}, {}, confirmed=True, is_clean=True), NEXT_DAY)
    assert not first_day.orders
    assert not first_day.positions


def test_a_leader_that_ended_long_ago_and_a_quiet_position_are_kept(sim):
    leader = plan("DO buy 1 shares @ ask", "WHEN spot > 600", "THEN q", ttl="1d")
    other = plan("DO buy 1 shares @ ask", "WHEN spot > 501", "THEN q", name="r", ttl="30d")
    follower = plan("DO buy 1 shares @ ask", name="q", ttl="12d")
    flat = "10:00 SPY 500\n15:59 SPY 500"
    rows = tape(25, flat, flat).replace("day 2025-03-17\n10:00 SPY 500", "day 2025-03-17\n10:00 SPY 502")
    run = sim(leader + other + follower, rows, book={"budget": "3R", "rearm": "once"})
    assert [(each.plan, each.exit_reason) for each in run.result.books[0].trades] == [
        ("r", "still open"),
        ("q", "ttl +12d"),
    ]
