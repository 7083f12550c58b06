"""`was`, the parts of earlier bars, and the deviation about VWAP."""

import numpy as np
import pytest

import kestrel
from kestrel_runtime.lang.explain_triggers import explain_trigger
from kestrel_runtime.lang.print_triggers import show_trigger
from tests.support.harness import minutely, plan
from tests.support.terms import BUY, ONCE, fired, readings, trigger
from tests.terms.test_volatility_terms import skewed

N = np.nan
DAILY = """date,open,high,low,close
2025-03-10,10,14,9,11
2025-03-11,12,15,8,13
2025-03-12,16,19,7,17
2025-03-14,18,25,6,12
2025-03-17,20,26,5,21"""


def same(found, *wanted):
    np.testing.assert_allclose(found, wanted, atol=1e-6)


@pytest.mark.parametrize("rows", [None, 1])
def test_a_while_ago_and_at_a_time(sim, rows):
    path = sim.write("", minutely([500, 503, 501, 507, 502]))
    same(
        readings(path, "was(spot, 2m)", "was(HOD, 1m)", "was(spot, 09:32)", rows=rows)[1:],
        [N, N, 500, 503, 501],
        [N, N, 500, 503, 503],
        [N, N, 501, 501, 501],
    )


def test_nothing_is_read_from_a_hole_or_from_yesterday(sim):
    tape = minutely([500, 501, 502]) + "\n10:30 SPY 510\nday 2025-03-17\n09:30 SPY 520"
    same(readings(sim.write("", tape), "was(spot, 5m)", "was(spot, 10:00)")[1:], [N] * 5, [N] * 5)


def test_another_symbol_goes_by_its_own_instants(sim):
    tape = "09:30 SPY 500 | VIX 20\n09:31 SPY 500 | VIX 21\n09:32 SPY 500 | VIX 25"
    same(readings(sim.write("", tape), "VIX.spot - was(VIX.spot, 1m)")[1:], [N, 1, 4])


def test_implied_volatility_as_it_was(sim):
    tape = skewed() + "\n10:30 SPY 500 | 500C@2025-03-21 9.00 9.02 | 500P@2025-03-21 9.00 9.02"
    _, now, then = readings(sim.write("", tape), "iv", "was(iv, 10:00)")
    assert now[1] > 30 and then[1] == pytest.approx(20, abs=0.05)


def test_trading_days_ago_and_a_day_that_is_missing(sim):
    path = sim.write("", DAILY, source={"symbol": "SPY"})
    same(readings(path, "was(spot, 2d)", "was(sma(2, 1d), 1d)")[1:], [N, N, 11, 17, N], [N, N, 12, N, 14.5])


def test_an_earlier_day_is_read_to_its_close(sim):
    same(readings(sim.write("", DAILY, source={"symbol": "SPY"}), "was(HOD, 1d)")[1:], [N, 14, 15, N, 25])
    tape = "09:30 SPY 500\n15:59 SPY 501\n16:00 SPY 510\nday 2025-03-17\n09:30 SPY 505\nday 2025-03-18\n09:30 SPY 505"
    same([each[-2:] for each in readings(sim.write("", tape), "was(HOD, 1d)", "was(spot, 1d)")[1:]], [510, N], [510, N])


def test_a_time_waits_for_a_late_first_snapshot_and_means_nothing_on_daily_data(sim):
    same(readings(sim.write("", "09:34 SPY 500\n09:39 SPY 501"), "was(spot, 09:30)")[1:], [500, 500])
    same(readings(sim.write("", DAILY, source={"symbol": "SPY"}), "was(spot, 10:00)")[1:], [N] * 5)


def test_a_cross_of_an_earlier_day_spans_the_night(sim):
    text = plan("WHEN spot crosses above was(spot, 1d)", BUY, ttl="+9d")
    days = "\n".join(f"2025-03-{10 + n},9,20,1,{close}" for n, close in enumerate([12, 11, 10, 10.5, 11]))
    run = sim(text, f"date,open,high,low,close\n{days}", source={"symbol": "SPY"}, book=ONCE)
    assert fired(run) == ["09:30"]  # on Friday the 14th, after Thursday's close


def test_the_parts_of_daily_bars(sim):
    same(
        readings(sim.write("", DAILY, source={"symbol": "SPY"}), "bar-open(1d)", "bar-high(2, 1d)", "bar-low(1d)")[1:],
        [10, 12, 16, 18, 20],
        [N, 14, 15, 19, 25],
        [9, 8, 7, 6, 5],
    )


@pytest.mark.parametrize("rows", [None, 1])
def test_the_parts_of_bars_within_the_day(sim, rows):
    path = sim.write("", minutely([500, 503, 501, 507, 502, 504, 499]))
    same(
        readings(path, "bar-open(3m)", "bar-high(3m)", "bar-low(2, 3m)", "bar-open(1d, forming)", rows=rows)[1:],
        [N, N, N, 500, 500, 500, 507],
        [N, N, N, 503, 503, 503, 507],
        [N] * 6 + [500],
        [500] * 7,
    )


def test_the_deviation_about_vwap_is_weighted_by_volume(sim):
    prices, sizes = [5000.0, 5000.02, 5003.5, 4998.25], [100, 300, 50, 2000]
    rows = (
        f"2025-03-14 09:3{n}:00,SPY,{price},{size}" for n, (price, size) in enumerate(zip(prices, sizes, strict=True))
    )
    _, found = readings(sim.write("", "\n".join(["time,symbol,last,volume", *rows])), "VWAP-sd")
    same(found, 0, *(np.sqrt(np.cov(prices[:n], fweights=sizes[:n], ddof=0)) for n in (2, 3, 4)))


@pytest.mark.parametrize(
    ("text", "english"),
    [
        ("was(iv(25d P), 30m) > 1%", "as it stood 30 minutes before"),
        ("was(VIX.spot, 10:00) > 1", "spot in VIX as it stood at 10:00 today"),
        ("was(HOD, 2d) > 1", "the day's high as it stood at the end of the day 2 trading days before"),
    ],
)
def test_it_prints_as_it_reads(text, english):
    assert show_trigger(trigger(text)) == text and english in explain_trigger(trigger(text))


@pytest.mark.parametrize(
    "text",
    [
        *("was(loss, 5m) > 1", "was(pnl, 5m) > 1", "was(mine, 5m) > 1", "was(HOD - LOD, 5m) > 1", "was(shock, 5m)"),
        *("was(was(spot, 5m), 5m) > 1", "was(entry.LOD, 5m) > 1", "was(iv, 1d) > 1%", "was(spot, 61d) > 1"),
        *("was(spot, 16:00) > 1", "was(spot, 5m) > p99"),
    ],
)
def test_what_has_no_past_is_refused(text):
    with pytest.raises(kestrel.LanguageError) as caught:
        trigger(text)
    assert caught.value.hint


@pytest.mark.parametrize(("above", "below", "fires"), [(40, 20, True), (40, 35, False), (0, 20, True), (0, 35, False)])
def test_the_manuals_failed_breakdown(sim, above, below, fires):
    when = "spot crosses above prev-low AND (high(30m) >= prev-low OR time < 10:00)"
    tape = "day 2025-03-13\n15:59 SPY 500\nday 2025-03-14\n" + minutely([501] * above + [499] * below + [501])
    assert bool(fired(sim(plan(f"WHEN {when}", BUY, ttl="+2d"), tape, book=ONCE))) == fires
