"""Realised volatility, and implied volatility by expiry and by delta."""

from math import log, sqrt
from statistics import NormalDist, stdev

import numpy as np
import pytest

import kestrel
from tests.support.harness import minutely, plan
from tests.support.terms import BUY, readings
from tests.terms.test_position_terms import black_scholes

CLOSES = [500, 503, 498, 501, 507, 506, 499]
YEARS = {"2025-03-21": 7.25 / 365, "2025-04-14": 31.25 / 365}


def deviation(closes):
    return stdev(np.diff(np.log(closes)).tolist())


def test_hv_of_daily_closes(sim):
    days = [f"2025-03-{day}" for day in (13, 14, 17, 18, 19, 20, 21)]
    tape = "\n".join(
        ["date,open,high,low,close", *(f"{day},500,510,490,{close}" for day, close in zip(days, CLOSES, strict=True))]
    )
    _, found = readings(sim.write("", tape, source={"symbol": "SPY"}), "hv(4, 1d)")
    wanted = [np.nan] * 4 + [100 * sqrt(252) * deviation(CLOSES[x : x + 5]) for x in range(3)]
    np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_hv_within_the_day_goes_by_the_clock_and_leaves_out_the_night(sim):
    tape = minutely(CLOSES) + "\nday 2025-03-17\n" + minutely([each + 20 for each in CLOSES])
    _, found = readings(sim.write("", tape), "hv(4, 1m)")
    assert np.isnan(found[7:12]).all()
    assert found[5] == pytest.approx(100 * sqrt(365 * 24 * 60) * deviation(CLOSES[:5]), abs=1e-4)


def test_hv_starts_again_after_a_hole(sim):
    later = "".join(f"\n11:0{n} SPY {close + 20}" for n, close in enumerate(CLOSES))
    _, found = readings(sim.write("", minutely(CLOSES) + later), "hv(4, 1m)")
    assert np.isnan(found[7:12]).all() and found[12] == pytest.approx(
        100 * sqrt(365 * 24 * 60) * deviation(np.add(CLOSES[:5], 20)), abs=1e-4
    )


def volatility(strike, expiry):
    """A skew of a point in five strikes, and a later expiry that is five points higher."""
    return 0.2 - (strike - 500) / 500 + 0.05 * (expiry > "2025-04")


def skewed(strikes=range(450, 551)):
    prices = {
        f"{k}{right}@{expiry}": black_scholes(f"{k}{right}", 500, years, volatility(k, expiry))
        for expiry, years in YEARS.items()
        for k in strikes
        for right in "CP"
    }
    return "10:00 SPY 500 | " + " | ".join(f"{name} {x:.4f} {x:.4f}" for name, x in prices.items())


def at_delta(call_delta, expiry):
    def miss(strike):
        spread = volatility(strike, expiry) * sqrt(YEARS[expiry])
        return abs(NormalDist().cdf(log(500 / strike) / spread + spread / 2) - call_delta)

    return 100 * volatility(min(np.arange(450, 550, 0.01), key=miss), expiry)


def test_iv_by_expiry_and_by_delta(sim):
    terms = (
        "iv",
        "iv(30dte)",
        "iv(~25dte)",
        "iv(25d P)",
        "iv(25d put, 30dte)",
        "iv(10d C, 30dte)",
        "expected-move(30dte)",
    )
    week, month = YEARS
    wanted = [20, 25, 25, at_delta(0.75, week), at_delta(0.75, month), at_delta(0.1, month), 125 * sqrt(YEARS[month])]
    np.testing.assert_allclose(np.ravel(readings(sim.write("", skewed()), *terms)[1:]), wanted, atol=0.02)


def test_it_is_unknown_beyond_the_strikes_and_expiries_that_are_quoted(sim):
    assert np.isnan(readings(sim.write("", skewed(range(495, 506))), "iv(10d P)", "iv(60dte)")[1:]).all()


@pytest.mark.parametrize("term", ["iv(25d P, ~30dte)", "iv(12.5d C)", "entry.iv(0dte)", "QQQ.hv(20, 1d, forming)"])
def test_they_print_as_they_read(term):
    assert f"EXIT {term} > 20%\n" in kestrel.format(kestrel.parse(plan(BUY, f"EXIT {term} > 20%")))


@pytest.mark.parametrize(
    "term", ["iv(25d)", "iv(25m P)", "iv(100d C)", "rsi(30dte)", "expected-move(25d P)", "hv(1, 1d)", "x(7dte)"]
)
def test_other_forms_are_refused(term):
    with pytest.raises(kestrel.KestrelError):
        kestrel.parse(plan(BUY, f"EXIT {term} > 0"))


@pytest.mark.parametrize(("time", "warns"), [("09:33", True), ("09:36", False)])
def test_check_says_where_it_is_not_yet_known_at_the_time_of_entry(sim, cli, time, warns):
    said = " ".join(
        cli("check", sim.write(plan(f"WHEN at {time} AND hv(4, 1m) > 1%", BUY), minutely(CLOSES))).stdout.split()
    )
    assert "unknown until 5 have finished" in said and ("`hv(4, 1m)` is never known yet" in said) == warns
