"""Rolls of only the puts or only the calls, and rolls that count from the expiry held."""

import pytest

import kestrel
from tests.support.harness import plan

PUTS, CALLS, NEARER = "sell 1 495 P, buy 1 490 P", "sell 1 505 C, buy 1 510 C", "sell 1 500 C, buy 1 505 C"
CONDOR, SIDES = [f"DO {PUTS}, {CALLS} @ credit bid"], [f"DO {PUTS} @ credit bid", f"ALSO {CALLS} @ credit bid"]
ROLL = f"ROLL WHEN spot < short-put.strike + 3 {NEARER} @ credit bid"
STRIKES = "490P", "495P", "500C", "505C", "510C"


def row(time, spot, *prices):
    return (
        f"{time} SPY {spot} | "
        + " | ".join(f"{x} {price} {price}" for x, price in zip(STRIKES, prices, strict=True))
        + "\n"
    )


TESTED = row("10:00", 500, 0.5, 1.5, 3, 1.3, 0.5) + row("10:05", 497, 1, 2.6, 1.7, 0.6, 0.2)
LATER = row("10:10", 497, 1, 2.6, 1.7, 0.6, 0.2) + row("15:30", 499, 0.1, 0.7, 1, 0.2, 0.1)
ROLLED = [
    "10:05 buy 1 505C 0.60 roll",
    "10:05 sell 1 510C 0.20 roll",
    "10:05 sell 1 500C 1.70 entry",
    "10:05 buy 1 505C 0.60 entry",
]


def before_the_ttl(found):
    return [each for each in found.fills if not each.endswith("ttl")]


@pytest.mark.parametrize("opening", [CONDOR, SIDES])
class TestHoweverItWasOpened:
    def test_the_other_side_stays(self, run, opening):
        found = run(plan(*opening, ROLL, budget="2R"), TESTED + LATER, fills={"fee": 1})
        assert found.fills[4:8] == ROLLED and len(found.fills) == 12
        # The puts make 1.00 - 0.60, the first calls 0.80 - 0.40, and the next 1.10 - 0.80.
        assert (found.result.pnl, found.result.complete) == (40 + 40 + 30 - 12, True)

    @pytest.mark.parametrize(("put", "fills"), [(2.99, 8), (3, 10)])
    def test_its_stop_goes_by_its_own_credit(self, run, opening, put, fills):
        found = run(plan(*opening, ROLL, "STOP -100%", budget="2R"), TESTED + row("10:10", 496, 1, put, 1.5, 0.5, 0.2))
        assert len(before_the_ttl(found)) == fills

    def test_a_resting_tp_does_not_hold_it_up(self, run, opening):
        found = run(plan(*opening, ROLL, "TP +70%", budget="2R"), TESTED + LATER, fills={"latency": "100ms"})
        assert [each.split(maxsplit=1)[1] for each in found.fills[4:6]] == [x.split(maxsplit=1)[1] for x in ROLLED[:2]]
        assert found.fills[4].startswith("10:05")


# Apart, the puts risk $400 and the calls $420.
@pytest.mark.parametrize(("budget", "rolls"), [("0.819R", False), ("0.82R", True)])
def test_it_waits_unless_both_sides_fit_in_the_budget(run, budget, rolls):
    found = run(plan(*CONDOR, ROLL, budget=budget), TESTED)
    assert (before_the_ttl(found)[4:], found.refusals) == ((ROLLED, []) if rolls else ([], ["over_budget"]))


def test_and_unless_max_qty_has_room_for_both(run):
    found = run("MANDATE max-qty 1\n" + plan(*CONDOR, ROLL, budget="2R"), TESTED)
    assert (before_the_ttl(found)[4:], found.refusals) == ([], ["max_qty"])


def test_it_stays_one_trade(run):
    (trade,) = run(plan(*CONDOR, ROLL, budget="2R"), TESTED + LATER).result.books[0].trades
    assert trade.pnl == 110


def test_a_part_that_was_closed_is_not_closed_again(run):
    twice = [each.replace("1 ", "2 ") for each in CONDOR]
    found = run(plan(*twice, "EXIT time >= 10:00 frac 0.5", ROLL, budget="2R"), TESTED)
    assert found.fills[8:12] == ROLLED
    assert [each for each in found.fills if "buy 1 495P" in each] == [
        "10:00 buy 1 495P 1.50 exit",
        "15:30 buy 1 495P 2.60 ttl",
    ]


def test_one_leg_of_a_strangle(run):
    text = plan("DO buy 1 495 P, buy 2 505 C @ debit ask", "ROLL WHEN spot < 498 buy 1 500 C @ ask", "TP 2x")
    found = run(text, TESTED + row("10:10", 495, 1, 3, 1, 0.5, 0.2))
    assert before_the_ttl(found)[2:] == [
        "10:05 sell 2 505C 0.60 roll",
        "10:05 buy 1 500C 1.70 entry",
        "10:10 sell 1 495P 3.00 tp",
    ]


def test_a_plan_with_one_side_may_roll_to_the_other(run):
    assert run(plan(SIDES[0], ROLL), TESTED).fills[2:4] == ["10:05 buy 1 495P 2.60 roll", "10:05 sell 1 490P 1.00 roll"]


def test_a_roll_of_the_whole_order_beside_it_is_refused():
    with pytest.raises(kestrel.KestrelError, match="would enter it whole for each"):
        kestrel.parse(plan(*CONDOR, ROLL, "ROLL WHEN dte < 5"))


@pytest.mark.parametrize(
    ("out", "expiries"),
    [(1, ["03-24", "03-28"]), (4, ["03-28", "04-04"]), (7, ["03-28", "04-04"]), (8, ["04-04"])],
)
def test_out_counts_from_the_expiry_that_is_held(run, out, expiries):
    quotes = " | ".join(f"500C@2025-{each} 2 2.1" for each in ("03-14", "03-21", "03-24", "03-28", "04-04"))
    tape = "".join(f"10:0{n} SPY 500 | {quotes}\n" for n in range(4))
    found = run(plan("DO buy 1 500 C 7dte @ ask", f"ROLL WHEN age >= 1m out {out}dte max 2"), tape)
    bought = [each.symbol[5:9] for each in found.result.fills if each.side == "buy"]
    assert bought == [each.replace("-", "") for each in ("03-21", *expiries)]


@pytest.mark.parametrize("opening", [CONDOR, SIDES])
@pytest.mark.parametrize("more", ["AND short-call.delta < 25", "OR short-call.delta < 2"])
def test_a_trigger_may_read_both_sides(run, opening, more):
    found = run(plan(*opening, f"ROLL WHEN short-put.delta > 35 {more} {NEARER} @ credit bid", budget="2R"), TESTED)
    assert found.fills[4:8] == ROLLED


def test_its_other_terms_are_of_the_side_that_rolls(run):
    roll = f"ROLL WHEN short-put.delta > 35 AND gain > 0.3 {NEARER} @ credit bid"
    assert run(plan(*SIDES, roll, budget="2R"), TESTED).fills[4:8] == ROLLED


@pytest.mark.parametrize("latency", ["0s", "100ms"])
@pytest.mark.parametrize(
    ("lines", "event"),
    [([CONDOR[0], ROLL], "divided"), ([f"DO sell 1 495 P secured, {CALLS} @ credit bid"], "separated")],
)
def test_several_tps_are_withdrawn_together(run, latency, lines, event):
    opening, *others = lines
    text = plan(opening.replace("1 ", "2 "), *others, "TP +80% frac 0.5", "TP +90%", budget="110R", ttl="expiry")
    found = run(
        text, TESTED + row("15:45", 497, 1, 2.6, 1.7, 0.6, 0.2), fills={"latency": latency}, book={"budget": "110R"}
    )
    assert len(found.events(event)) == 1 and len(found.events("order_sent")) < 16


def test_the_shares_go_on_covering_only_the_call_of_a_covered_strangle(run):
    lines = "DO buy 100 shares @ ask", "ALSO sell 1 505 C covered, sell 1 495 P secured @ credit bid"
    text = plan(*lines, "ROLL WHEN spot < 498 sell 1 500 C covered @ bid", budget="110R")
    found = run(text, TESTED, book={"budget": "110R"})
    assert found.fills[3:5] == ["10:05 buy 1 505C 0.60 roll", "10:05 sell 1 500C 1.70 entry"]


def test_a_reload_that_has_not_fired_makes_no_second_side(run):
    lines = "RELOAD WHEN spot > 600 buy 1 505 C @ ask", "ROLL WHEN spot < 498 buy 1 500 C @ ask"
    assert run(plan("DO buy 1 495 P @ ask", *lines), TESTED).fills[1] == "10:05 sell 1 495P 2.60 roll"


def test_a_side_has_to_make_its_own_gain_before_a_stop_that_waits_for_one(run):
    tape = (
        row("10:00", 500, 0.5, 1.5, 3, 1.3, 0.5)
        + row("10:02", 500, 0.4, 1.1, 3, 1, 0.4)
        + row("10:05", 497, 1, 2.3, 1.7, 0.4, 0.2)
    )
    found = run(plan(*CONDOR, ROLL, "STOP -0% after +20%", budget="9R"), tape)
    assert found.times("divided") == ["10:05"] and not any(each.endswith("stop") for each in found.fills)


def test_nights_are_counted_through_a_roll(run):
    quotes = " | ".join(f"500C@2025-{each} 2 2.1" for each in ("03-21", "03-28"))
    day = "".join(f"{time} SPY 500 | {quotes}\n" for time in ("09:40", "09:41", "09:50"))
    lines = "DO buy 1 500 C 7dte @ ask", "ROLL WHEN day mon out 7dte", "EXIT nights >= 1 AND time >= 09:45"
    found = run(plan(*lines, ttl="+5d"), f"{day}day 2025-03-17\n{day}")
    assert found.times("close_started") == ["2025-03-17 09:40", "2025-03-17 09:50"]


def test_check_warns_of_an_expiry_that_is_far_from_the_one_asked_for(sim, cli):
    path = sim.write(plan("DO buy 1 500 C ~30dte @ ask"), "10:00 SPY 500 | 500C@2025-03-21 2 2.1")
    assert "`~30dte` gets options with 7 days to run" in " ".join(cli("check", path).stdout.split())
