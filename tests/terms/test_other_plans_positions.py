"""`plan(x).short.delta` and the like, in another Plan and in a WAKE."""

import pytest

import kestrel
from tests.support.harness import minutely, plan
from tests.support.terms import BUY, ONCE, fired, readings
from tests.terms.test_position_terms import CALLS, PUTS, SPREAD, row

SIDES = SPREAD, f"ALSO {CALLS} @ credit bid"
DOWN, UP = (1.0, 2.6, 0.6, 0.2), (0.2, 0.6, 2.2, 0.7)
TAPE = row("10:00", 500) + row("10:01", 497, DOWN) + row("10:02", 500) + row("10:03", 503, UP) + row("10:04", 500)


@pytest.mark.parametrize(
    ("trigger", "when"),
    [
        ("plan(x).loss >= 0.6", ["10:01"]),
        ("plan(x).loss >= 0.7", ["10:03"]),
        # The puts sold for 1.00 and lose 0.60. The calls sold for 0.80 and lose 0.70.
        ("plan(x).loss >= 0.7 * plan(x).credit", ["10:03"]),
        ("spot > plan(x).short-call.strike - 3", ["10:03"]),
        ("spot < plan(x).entry - 2", ["10:01"]),
        ("plan(x).age >= 2m", ["10:02"]),
        ("plan(x).debit > 0", []),
        ("time > 10:00 AND NOT plan(x).short-put.strike > 495", ["10:01"]),
    ],
)
def test_it_is_true_where_it_is_true_of_one_position(sim, trigger, when):
    run = sim(plan(*SIDES, name="x") + plan(f"WHEN {trigger}", BUY), TAPE, book=ONCE)
    assert [each for each in fired(run) if each != "10:00"] == when


def test_a_strike_can_be_chosen_by_it(sim):
    hedge = plan("WHEN plan(x).loss > 0.5", "DO buy 1 at(plan(x).short.strike) P @ ask")
    assert "10:01 buy 1 495P 2.60 entry" in sim(plan(SPREAD, name="x") + hedge, TAPE, book=ONCE).fills


def woken(sim, turn):
    strategist = {"script": f"== open\n{turn}"}
    run = sim.scripted("", row("09:59", 500) + TAPE, strategist=strategist, book={"budget": "9R"})
    assert run.refusals == []
    return run.wakes("strategist")[1:]


def test_a_wake_calls_each_time_that_a_side_is_tested(sim):
    wake = "WAKE tested FOR strategist\n  WHEN plan(x).loss > 0.5\n"
    for turn in (plan(*SIDES, name="x") + wake, wake + plan(*SIDES, name="x")):
        assert woken(sim, turn) == ["10:01 wake", "10:03 wake"]


def test_and_by_its_delta(sim):
    wake = "WAKE tested FOR strategist\n  WHEN plan(x).short-put.delta > 35\n"
    assert woken(sim, plan(*SIDES, name="x") + wake) == ["10:01 wake"]


def test_and_where_adding_to_it_is_what_makes_it_true(sim):
    adding = plan(SPREAD, f"RELOAD WHEN spot < 498 {PUTS} @ credit bid", name="x")
    assert woken(sim, f"{adding}WAKE w FOR strategist\n  WHEN plan(x).credit > 1.2") == ["10:01 wake"]


@pytest.mark.parametrize(
    ("fact", "entries"), [("losses", ["09:30", "09:32", "09:34"]), ("wins", ["09:30", "09:32", "09:34", "09:36"])]
)
def test_a_plan_can_stop_after_two_of_its_own(sim, fact, entries):
    tape = minutely([500, 499, 500, 501, 500, 499, 500, 501, 500, 501])
    text = plan(f"WHEN spot > 499.5 AND spot < 500.5 AND plan(p).{fact} < 2", BUY, "EXIT age >= 1m", "REPEAT 9")
    assert fired(sim(text, tape, book=ONCE)) == entries


def test_a_roll_at_a_loss_is_no_loss_yet(sim):
    rolling = plan(SPREAD, f"ROLL WHEN time >= 10:02 {CALLS} @ credit bid", name="x")
    run = sim(rolling + plan("WHEN plan(x).losses > 0", BUY, ttl="15:00"), TAPE, book=ONCE, fills={"latency": "90s"})
    assert len(run.events("roll_ended")) == 1 and {
        each.plan for each in run.records if each.event.kind == "plan_fired"
    } == {"x"}


def test_a_delta_that_stays_high_calls_once_though_the_plan_adds(sim):
    adding = plan(SPREAD, f"RELOAD WHEN time >= 10:02 {PUTS} @ credit bid", name="x")
    assert woken(sim, f"{adding}WAKE w FOR strategist\n  WHEN plan(x).short.delta > 1") == ["10:00 wake"]


def test_a_turn_keeps_its_order(sim):
    assert woken(sim, "WAKE w FOR strategist\n  WHEN plan(x).loss > 0.5\nUNWAKE w\n" + plan(*SIDES, name="x")) == []


def test_its_entry_is_known_for_the_rest_of_that_day(sim):
    first = plan(SPREAD, "EXIT time >= 10:01", name="x", ttl="+1d")
    second = plan("WHEN spot > plan(x).entry + 2", BUY, "EXIT spot > 0", "REPEAT 9", ttl="+1d")
    run = sim(first + second, TAPE + "\nday 2025-03-17\n10:00 SPY 520", book=ONCE)
    assert fired(run) == ["10:00", "10:03"]


@pytest.mark.parametrize("latency", ["0s", "1s"])
def test_both_sides_close_on_the_gain_of_the_whole_entry(sim, latency):
    """They sold for 1.80. At 10:01 only the calls have halved, and at 10:02 both have."""
    tape = row("10:00", 500) + row("10:01", 498, (1.0, 2.0, 0.6, 0.3)) + row("10:02", 500, (0.5, 1.0, 0.6, 0.2))
    run = sim(plan(*SIDES, "EXIT total-gain >= 50% * total-credit"), tape, fills={"latency": latency})
    assert run.times("close_started") == ["10:02", "10:02"]


def test_the_whole_gain_takes_in_a_side_that_is_closed(sim):
    """The puts are stopped 0.60 down, and the calls go on to gain 0.70."""
    tape = row("10:00", 500) + row("10:01", 497, DOWN) + row("10:02", 497, (1.0, 2.6, 0.2, 0.1))
    run = sim(plan(*SIDES, "STOP -60%", "EXIT total-gain >= 0.10"), tape)
    assert run.times("close_started") == ["10:01", "10:02"]


def test_an_exit_gives_back_a_part_of_the_best_gain_across_a_night(sim):
    prices = {"10:00": 1.0, "10:01": 1.6, "10:02": 1.4, "day 2025-03-17\n10:00": 1.35, "10:03": 1.25}
    tape = "\n".join(f"{time} SPY 500 | 510C@2025-03-21 {each} {each}" for time, each in prices.items())
    run = sim(plan("DO buy 1 510 C @ ask", "EXIT best-gain > 0.4 AND gain < best-gain / 2", ttl="+2d"), tape, book=ONCE)
    assert run.times("close_started") == ["2025-03-17 10:03"]


def test_the_straddle_is_at_the_strike_nearest_the_money(sim):
    quotes = "500C 2.0 2.2 | 500P 1.0 1.2 | 505C 0.4 0.6 | 505P 4.4 4.6"
    moved = "500C 4.5 4.7 | 500P 0.5 0.7 | 505C 1.4 1.6 | 505P 2.4 2.6"
    _, found = readings(sim.write("", f"10:00 SPY 501 | {quotes}\n10:01 SPY 504 | {moved}"), "straddle")
    assert found.tolist() == pytest.approx([3.2, 4.0])


WIDE = "10:01 SPY 500 | 490P 0.3 0.7 | 495P 0.7 1.1 | 505C 0.4 0.8 | 510C 0.01 0.39\n"


def test_the_second_side_closes_though_the_first_has_paid_the_spread(sim):
    """At the mids they have gained 1.00, and buying the puts back costs 0.40 of that."""
    run = sim(plan(*SIDES, "EXIT total-gain >= 0.90"), row("10:00", 500) + WIDE)
    assert run.times("close_started") == ["10:01", "10:01"]


def test_the_totals_go_by_quantity(sim):
    """Four put spreads lose 0.60 each, and one call spread gains 0.70."""
    puts = SPREAD.replace("sell 1", "sell 4").replace("buy 1", "buy 4")
    tape = row("10:00", 500) + row("10:01", 497, (1.0, 2.6, 0.2, 0.1))
    text = plan(puts, SIDES[1], "EXIT total-gain < -0.42 AND total-gain > -0.43 AND total-credit >= 1.20", budget="9R")
    assert sim(text, tape, book=ONCE).times("close_started") == ["10:01", "10:01"]


def test_the_whole_gain_is_held_from_the_latest_fill(sim):
    tape = "".join(row(f"10:0{n}", 500, (1.0, 2.6, 0.9, 0.1) if n > 2 else (1.0, 2.0, 0.9, 0.1)) for n in range(8))
    run = sim(plan(*SIDES, "STOP -60%", "EXIT total-gain < -0.3 held 3m"), tape)
    assert run.times("close_started") == ["10:03", "10:06"]


def test_the_best_gain_takes_in_a_quote_between_instants(sim):
    tape = "10:00 SPY 500 | 510C 1 1\n10:00:30 510C 2 2\n10:01 SPY 500 | 510C 1.1 1.1"
    assert sim(plan("DO buy 1 510 C @ ask", "EXIT best-gain > 0.9"), tape).times("close_started") == ["10:01"]


def test_the_best_gain_is_refused_beside_a_reload():
    with pytest.raises(kestrel.LanguageError, match="RELOAD changes"):
        kestrel.parse(plan("DO buy 1 510 C @ ask", "RELOAD buy 1 same C @ ask", "EXIT best-gain > 1"))


def test_the_entry_of_what_a_superseded_plan_holds_is_known(sim):
    again = plan("WHEN spot > 900", SPREAD, name="x")
    text = plan(SPREAD, name="x") + plan("WHEN spot > plan(x).entry + 2", BUY)
    assert fired(sim(text, TAPE, [("10:01", "owner", again)], book=ONCE)) == ["10:00", "10:03"]


def test_a_far_strike_gives_no_straddle(sim):
    _, found = readings(sim.write("", "10:00 SPY 520 | 500C 20.4 20.6 | 500P 0.4 0.6"), "straddle")
    assert found != found
