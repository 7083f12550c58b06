"""Terms as they stood at the first fill, such as `entry.LOD`."""

import pytest

import kestrel
from tests.support.harness import clock, minutely, plan
from tests.support.terms import BUY, ONCE

DIP = minutely([500, 498, 499, 501, 499, 498, 497.9, 497.8, 497.7, 497])
TWO_DAYS = minutely([500, 498, 501]) + "\nday 2025-03-17\n" + minutely([505, 499, 498.5, 497.5])


def closes(run):
    return run.times("close_started")


def test_the_low_stays_where_it_was(sim):
    def stopped_by(level):
        return closes(sim(plan("WHEN spot > 500", BUY, f"EXIT spot < {level} - 0.25", ttl="+2d"), DIP, book=ONCE))

    assert (stopped_by("entry.LOD"), stopped_by("LOD")) == (["09:38"], ["09:39"])


@pytest.mark.parametrize("low", ["LOD", "low(1m)"])
def test_an_entry_at_a_new_low_is_not_already_under_it(sim, low):
    run = sim(plan("WHEN spot < 499", BUY, f"EXIT spot < entry.{low}"), DIP, book=ONCE)
    assert (run.events("levels_kept")[0].levels, closes(run)) == ({f"entry.{low}": 498_000_000}, ["09:36"])


def test_it_lasts_past_the_day_and_replays(sim):
    run = sim(plan("WHEN spot > 500", BUY, "EXIT spot < entry.LOD", ttl="+5d"), TWO_DAYS, book=ONCE)
    assert closes(run) == ["2025-03-17 09:33"] and kestrel.replay(run.result.run).hash == run.result.hash


def test_each_entry_of_a_repeat_has_its_own(sim):
    tape = minutely([500, 501, 499.9, 497, 502, 498, 496.9])
    run = sim(plan("WHEN spot > 500", BUY, "EXIT spot < entry.LOD", "REPEAT 2"), tape, book=ONCE)
    assert closes(run) == ["09:32", "09:36"]


def test_the_plans_own_lines_read_it(sim):
    lines = "RELOAD WHEN spot < entry.HOD - 2.5 buy 2 shares @ ask", "INVALIDATE spot < entry.LOD"
    run = sim(plan("WHEN spot > 500", BUY, *lines, budget="3R", ttl="+2d"), DIP, book=ONCE)
    assert (run.fills[1], run.times("plan_invalidated")) == ("09:35 buy 2 SPY 498.01 entry", ["09:36"])


def test_of_another_symbol(sim):
    tape = "10:00 SPY 500 | QQQ 400\n10:01 SPY 500 | QQQ 403.9\n10:02 SPY 500 | QQQ 404.1"
    assert closes(sim(plan(BUY, "EXIT QQQ.spot > entry.QQQ.spot + 1%"), tape, book=ONCE)) == ["10:02"]


@pytest.mark.parametrize(
    ("action", "prices"),
    [({"splits": {"2025-03-17": 2}}, [252, 249.1, 248.9]), ({"dividends": {"2025-03-17": 2}}, [500, 496.1, 495.9])],
)
def test_it_is_restated(sim, action, prices):
    tape = minutely([500, 498, 501]) + "\nday 2025-03-17\n" + minutely(prices)
    tape = tape.replace(" | 510C 0.99 1.01", "")
    run = sim(plan("WHEN spot > 500", BUY, "EXIT spot < entry.LOD", ttl="+5d"), tape, book=ONCE, source=action)
    assert closes(run) == ["2025-03-17 09:32"]


def test_on_daily_bars_it_is_of_the_bar_that_gave_the_signal(sim):
    bars = [(100, 101, 99, 100), (100, 104, 98, 103), (103, 104, 96, 99), (99, 100, 97, 97.5), (97, 98, 96, 97)]
    rows = (f"2025-03-{day},{','.join(map(str, bar))}" for day, bar in zip(range(17, 22), bars, strict=True))
    tape, text = (
        "\n".join(["date,open,high,low,close", *rows]),
        plan("WHEN spot > 102", BUY, "EXIT spot < entry.LOD", ttl="+9d"),
    )
    run = sim(text, tape, book=ONCE, source={"symbol": "SPY"})
    assert run.events("levels_kept")[0].levels == {"entry.LOD": 98_000_000}
    assert clock(run.result.fills[1].ts).startswith("2025-03-21")


def test_one_that_was_unknown_is_told(sim):
    run = sim(plan(BUY, "EXIT spot < entry - entry.atr(14, 1d)"), DIP, book=ONCE)
    assert "entry.atr(14, 1d) could not be read at the first fill" in run.result.notices[0].reason


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("WHEN spot > entry.HOD", "entry.HOD is unknown until the first fill"),
        ("EXIT value < entry.debit", "entry. cannot keep debit"),
        ("EXIT entry.shock", "entry. cannot keep shock"),
        ("EXIT spot < entry.LODD - entry.low", "low is not written this way"),
        ("EXIT plan(a).gain > plan(b).loss", "the positions of two Plans"),
    ],
)
def test_what_is_refused(line, words):
    with pytest.raises(kestrel.KestrelError, match=words):
        kestrel.parse(plan(BUY, line))


def test_it_prints_as_it_reads():
    text = kestrel.format(kestrel.parse(plan(BUY, "EXIT hod-ENTRY.lod > entry.vix.ATR(3,5m) OR dte <= 2d")))
    assert "EXIT HOD - entry.LOD > entry.VIX.atr(3, 5m) OR dte <= 2\n" in text
