"""abs, min, max and round."""

from fractions import Fraction

import numpy as np
import pytest

import kestrel
from kestrel_runtime.lang.explain_triggers import explain_trigger
from kestrel_runtime.lang.print_triggers import show_trigger
from kestrel_runtime.lang.rescale_triggers import Rescaler
from tests.support.harness import minutely, plan
from tests.support.terms import readings, trigger


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("abs(spot - open)", [0, 2.5, 7.6]),
        ("round(spot, 5)", [500, 505, 490]),
        ("round(spot, 50c)", [500, 502.5, 492.5]),
        ("max(spot, open + 0.1%)", [500.5, 502.5, 500.5]),
        ("min(spot, HOD)", [np.nan, 500, 492.4]),
        ("max(abs(spot - open) / open, 1%)", [1, 1, 1.52]),
    ],
)
def test_what_they_come_to(sim, text, wanted):
    np.testing.assert_allclose(readings(sim.write("", minutely([500, 502.5, 492.4])), text)[1], wanted)


def test_a_strike_may_be_rounded(sim):
    tape = minutely([503] * 3, "500C 3.9 4 | 503C 1.9 2 | 505C 0.9 1")
    assert sim(plan("DO buy 1 at(round(spot, 5)) C @ ask"), tape).fills[0].endswith("buy 1 505C 1.00 entry")


@pytest.mark.parametrize("spot", [495.5, 504.5])
def test_the_distance_to_a_condors_short_strike_is_to_the_nearer(sim, spot):
    quotes = "490P 0.2 0.3 | 495P 1 1.1 | 505C 1 1.1 | 510C 0.2 0.3"
    condor = "DO sell 1 495 P, buy 1 490 P, sell 1 505 C, buy 1 510 C @ credit bid"
    run = sim(
        plan(condor, "EXIT abs(spot - short.strike) < 1 OR abs(short.strike - spot) > 5.5"),
        minutely([500, 501, spot, spot], quotes),
    )
    assert {each[:5] for each in run.fills if each.endswith("exit")} == {"09:32"}


def test_they_print_read_and_follow_a_split():
    tree = trigger("ABS (spot-Round(open,10))<max(2,atr(14,1d)) AND abs(move(5m))>1%")
    assert show_trigger(tree) == "abs(spot - round(open, 10)) < max(2, atr(14, 1d)) AND abs(move(5m)) > 1%"
    assert explain_trigger(tree).startswith("the size of (spot minus (the day's open rounded to the nearest 10))")
    halved = show_trigger(Rescaler("SPY", "SPY", Fraction(2)).trigger(tree))
    assert halved == "abs(spot - round(open, 5)) < max(1, atr(14, 1d)) AND abs(move(5m)) > 1%"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("max(spot) > 1", "not written this way"),
        ("max(spot, iv) > 1", "spot is a price and iv is a percentage"),
        ("round(spot, 0) > 1", "a step above zero"),
        ("round(spot, open) > 1", "a step above zero"),
        ("abs(1 + abs(spot)) > 1", "inside another"),
        ("abs(spot > 1) > 1", "already true or false"),
        ("VIX.was(spot, 5m) > 1", "no function called VIX.was"),
        ("floor(spot, 5) > 1", "no function called floor"),
    ],
)
def test_what_is_refused(text, said):
    with pytest.raises(kestrel.LanguageError, match=said):
        trigger(text)


def test_closed_pnl_leaves_out_what_is_still_held_and_starts_each_day_at_zero(sim):
    lost = plan("DO buy 2 510 C @ ask", "EXIT time >= 09:33 frac 0.5", budget="0.5R", ttl="09:40")
    after = plan("WHEN closed-pnl <= -0.05R", "DO buy 1 510 C @ ask", name="q", budget="0.2R", ttl="09:40")
    never = plan("WHEN closed-pnl < -0.05R AND time < 09:39", "DO buy 1 510 C @ ask", name="r", budget="0.2R")
    rows = [f"09:3{n} SPY 500 | 510C {'0.5 0.51' if n > 1 else '0.99 1'}" for n in range(10)]
    run = sim("\n".join([lost, after, never]), "\n".join([*rows, "day 2025-03-17", *rows]))
    entries = [(each.plan, each.ts[11:16]) for each in run.result.fills if each.reason == "entry"]
    assert entries == [("p", "13:30"), ("q", "13:33")] * 2 and "r" not in dict(entries)
