"""Hours, half days, the cut-off, settlement, and runs of several days."""

import pytest

from tests.support.harness import plan

SPX = {"coverage": ["SPX"]}
HOLD = plan("DO buy 1 500 C @ ask", ttl="expiry")


def test_the_open_follows_new_york_across_a_clock_change(sim):
    rows = [f"2025-03-{day}T{hour}:30:00Z,SPY,99.99,100.01,9,9" for day in ("07", "10") for hour in ("13", "14")]
    run = sim(plan("DO buy 1 shares @ ask", ttl="+5m"), "\n".join(["ts,symbol,bid,ask,bid_size,ask_size", *rows]))
    assert [f.ts for f in run.result.fills if f.reason == "entry"] == [
        "2025-03-07T14:30:00.000Z",
        "2025-03-10T13:30:00.000Z",
    ]


@pytest.mark.parametrize("day", ["2024-11-29", "2024-07-03"])
class TestHalfDays:
    def tape(self, day):
        times = ("10:00", "12:44", "12:49", "12:50", "12:51")
        return f"day {day}\n" + "\n".join(
            f"{time} SPX last 5000 | SPXW:5000C 1.00 1.10 | SPY 500 | 500C 1.00 1.10" for time in times
        )

    @pytest.mark.parametrize(("lines", "ttl"), [(["EXIT T-10"], "expiry"), ([], "T-10")])
    def test_ten_minutes_before_the_close_is_12_50(self, sim, day, lines, ttl):
        run = sim(plan("DO buy 1 atm C @ ask", *lines, ttl=ttl), self.tape(day), book=SPX)
        assert run.fills[1].startswith(f"{day} 12:50 sell")

    def test_the_cutoff_and_a_late_ttl_move_with_the_close(self, sim, day):
        assert sim(HOLD, self.tape(day)).fills[1] == f"{day} 12:45 sell 1 500C 1.00 cutoff"
        assert sim(HOLD, self.tape(day), broker="alpaca").fills[1] == f"{day} 11:55 sell 1 500C 1.00 cutoff"
        assert (
            sim(plan("DO buy 1 atm C @ ask", ttl="15:30"), self.tape(day), book=SPX).fills[1].startswith(f"{day} 12:59")
        )

    def test_that_days_contracts_still_settle(self, sim, day):
        run = sim(plan("DO buy 1 atm C @ ask", ttl="expiry"), self.tape(day) + "\n13:02 SPX last 5003", book=SPX)
        assert (run.times("settled"), run.result.pnl) == ([f"{day} 13:30"], 190)

    @pytest.mark.parametrize(("time", "filled"), [("13:14", True), ("13:15", False)])
    def test_later_expiries_trade_on_for_fifteen_minutes(self, sim, day, time, filled):
        option = "SPXW:5000C@2024-12-20"
        tape = f"day {day}\n 12:00 SPX last 5000 | {option} 1.00 1.10 \n {time} {option} 3.00 3.10"
        assert len(sim(plan("DO buy 1 atm C @ ask", "TP 2x", ttl="expiry"), tape, book=SPX).fills) == 1 + filled


def test_triggers_are_read_in_regular_hours_only(sim):
    run = sim(
        plan("WHEN spot > 505", "DO buy 1 shares @ ask", ttl="+2d"), "09:00 SPY 510 \n 10:00 SPY 500 \n 16:05 SPY 510"
    )
    assert run.events("plan_fired") == []
    assert "spot was 500.00" in run.idle[0]


def test_rows_on_a_holiday_are_left_out_and_named(sim):
    run = sim(plan("DO buy 1 shares @ ask"), "day 2025-07-03 \n 10:00 SPY 500 \n day 2025-07-04 \n 10:00 SPY 500")
    assert run.result.days == ["2025-07-03"]
    assert "2025-07-04: the exchange was shut" in run.result.notes[0]


def test_nothing_that_delivers_is_opened_after_the_cutoff(sim):
    late = plan("WHEN time >= 15:35", "DO sell 1 500 P, buy 1 495 P @ credit bid", ttl="T-1")
    tape = "15:35 SPY 501 | 500P 0.50 0.55 | 495P 0.05 0.06"
    assert sim(late, tape).fills[-1] == "15:45 sell 1 495P 0.05 cutoff"
    at_alpaca = sim(late, tape, broker="alpaca")
    assert (at_alpaca.fills, at_alpaca.refusals) == ([], ["past_cutoff"])
    assert sim(late, tape, expiry_cutoff="30m").refusals == ["past_cutoff"]


def test_a_pod_at_alpaca_is_flat_before_three(sim):
    assert sim(HOLD, "10:00 SPY 500 | 500C 1.00 1.10", broker="alpaca").fills[1] == "14:55 sell 1 500C 1.00 cutoff"


def test_a_resting_entry_is_pulled_at_the_cutoff(sim):
    run = sim(plan("DO buy 1 500 C @ 0.50", ttl="T-1"), "15:00 SPY 500 | 500C 1.00 1.10 \n 15:50 500C 0.30 0.35")
    assert (run.fills, run.times("cancel_sent")) == ([], ["15:45"])


@pytest.mark.parametrize(
    ("close", "how", "pnl"), [("100.01", "exercised", -99), ("100.009", "lapsed", -100), ("100.00", "lapsed", -100)]
)
def test_what_is_left_is_booked_at_intrinsic_against_the_close(sim, close, how, pnl):
    tape = f"10:00 SPY 100 | 100C 0.95 1.00 \n 15:00 100C 0 0.05 \n 16:00 SPY {close} \n 16:10 SPY 120"
    run = sim(plan("DO buy 1 100 C @ ask", ttl="expiry"), tape)
    assert run.events("settled")[0].how == how
    assert run.result.pnl == pnl
    assert run.result.complete is True
    assert ("exercised" in run.notices) == (how == "exercised")


def test_an_assigned_short_counts_its_premium_once(sim):
    tape = "10:00 SPY 99 | 100P 3.05 3.10 | 90P 0.04 0.05 \n 15:00 100P 5.2 5.1 \n 16:00 SPY 95"
    run = sim(plan("DO sell 1 100 P, buy 1 90 P @ credit 3.00", ttl="expiry"), tape)
    assert run.result.pnl == -200
    assert "exercised" in run.notices


class TestCashSettlement:
    PLAN = plan("DO buy 1 5000 C @ ask", ttl="expiry")
    TAPE = "09:30 SPX last 4990 | SPXW:5000C 1.90 2.00 \n 15:59 SPXW:5000C 9.00 9.50 \n 16:00 SPX last 5009"

    def test_it_pays_the_last_value_after_the_close(self, sim):
        run = sim(
            self.PLAN, f"{self.TAPE} \n 16:01 SPX last 5012 \n 16:05 SPX last 5012.30 \n 16:45 SPX last 9", book=SPX
        )
        assert run.result.pnl == 1230 - 200
        assert run.result.complete is True
        assert run.times("settled") == ["16:30"]
        assert (len(run.fills), run.result.books[0].open) == (1, [])

    def test_the_pod_file_may_give_the_value(self, sim):
        assert sim(self.PLAN, self.TAPE, book=SPX, source={"settle": {"2025-03-14": 5012.30}}).result.pnl == 1030

    def test_a_missing_value_is_not_guessed(self, sim):
        run = sim(self.PLAN, self.TAPE, book=SPX)
        assert run.result.complete is False
        assert run.events("settled") == []
        assert run.result.pnl == 900 - 200
        assert "no settlement value for SPX" in run.result.books[0].open[0].reason

    def test_an_unsettled_position_goes_on_using_its_envelope(self, sim):
        run = sim(self.PLAN, f"{self.TAPE} \n day 2025-03-17 \n 10:00 SPX last 5000", book=SPX)
        assert [each.budget for each in run.events("plan_armed")] == [1000_000000, 800_000000]


def test_morning_settled_and_adjusted_contracts_never_mix_with_the_standard_ones(sim):
    tape = "10:00 SPX last 5000 | SPX:5000C 1 1.1 | SPXW:5010C 2 2.1 | SPY 500 | SPY1:500C 3 3.1 | 510C 0.2 0.3"
    assert sim(plan("DO buy 1 atm C @ ask"), tape, book=SPX).fills[0] == "10:00 buy 1 5010C 2.10 entry"
    assert sim(plan("DO buy 1 atm C @ ask"), tape).fills[0] == "10:00 buy 1 510C 0.30 entry"
    assert sim(plan("USING exec SPX", "DO buy 1 atm C @ ask"), tape, book=SPX).refusals == ["past_cutoff"]


def days(*prices, option="500C@2025-03-28"):
    dates = ("14", "17", "18", "19")
    return "\n".join(
        f"day 2025-03-{day} \n 09:30 SPY 500 | {option} {price} {price + 0.1:.2f}"
        for day, price in zip(dates, prices, strict=False)
    )


def test_a_position_is_carried_and_its_tp_rests_again_each_day(sim):
    run = sim(plan("DO buy 1 500 C @ ask", "TP 2x", ttl="+5d"), days(0.9, 1.5, 2.4), book={"rearm": "once"})
    assert run.fills == ["09:30 buy 1 500C 1.00 entry", "2025-03-18 09:30 sell 1 500C 2.40 tp"]
    assert [each.value for each in run.events("marked")] == [90_000000, 150_000000]


def test_a_ttl_in_days_counts_trading_days(sim):
    run = sim(plan("DO buy 1 500 C @ ask", ttl="+2d"), days(0.9, 1, 1.2, 1.3), book={"rearm": "once"})
    assert run.fills[1] == "2025-03-18 09:30 sell 1 500C 1.20 ttl"


@pytest.mark.parametrize(
    ("rearm", "ttl", "armings"), [("daily", "15:00", 3), ("once", "15:00", 1), ("daily", "+5d", 1)]
)
def test_plans_are_armed_afresh_at_each_open_unless_still_live(sim, rearm, ttl, armings):
    run = sim(plan("DO buy 1 500 C @ ask", ttl=ttl), days(1, 1, 1), book={"rearm": rearm})
    assert len(run.events("plan_armed")) == armings


def test_a_tape_that_ends_with_a_position_open_is_incomplete(sim):
    run = sim(plan("DO buy 2 500 C @ ask", ttl="+5d"), days(0.9, 1.4))
    assert run.result.complete is False
    assert run.result.books[0].open[0].value == 280
    assert run.result.pnl == 80


def test_an_expiry_on_a_day_that_the_tape_lacks_is_unsettled(sim):
    tape = "10:00 SPY 500 | 500C@2025-03-17 0.9 1.0 \n day 2025-03-18 \n 10:00 SPY 520"
    run = sim(HOLD, tape, book={"rearm": "once"})
    assert run.times("unsettled") == ["2025-03-17 16:30"]
    assert run.result.complete is False
    assert run.result.pnl == -10


def test_start_end_and_skip_choose_the_days(sim):
    run = sim(plan("DO buy 1 500 C @ ask"), days(1, 1, 1, 1), start="2025-03-17", end="2025-03-19", skip=["2025-03-18"])
    assert run.result.days == ["2025-03-17", "2025-03-19"]


def test_a_late_start_a_hole_and_an_early_end_are_named(sim):
    tape = "\n".join(f"{hour}:{minute:02} SPY 500" for hour in (10, 12) for minute in range(10))
    assert sim("", tape).result.notes == [
        "a has no Plans",
        "2025-03-14: SPY starts late, at 10:00:00",
        "2025-03-14: SPY has a hole from 10:09:00 to 12:00:00",
        "2025-03-14: SPY ends early, at 12:09:00",
    ]


@pytest.mark.parametrize(
    ("ticket", "last", "complete"),
    [
        ("buy 1 500 C @ ask", "500C 0 0.01", True),
        ("buy 1 500 C @ ask", "500C 0 1.10", False),
        ("buy 1 500 C, sell 1 501 C @ debit ask", "500C 1.20 1.60 | 501C 0.85 1.25", False),
    ],
)
@pytest.mark.parametrize("expiry", ["", "@2025-03-21"])
def test_only_what_was_last_offered_for_pennies_counts_as_worthless(sim, expiry, ticket, last, complete):
    tape = f"10:00 SPY 499.9 | 500C 1.25 1.30 | 501C 0.85 0.90 \n 10:01 SPY 499.9 | {last}".replace("C ", f"C{expiry} ")
    assert sim(plan(f"DO {ticket}", ttl="expiry"), tape, fills={"stale_after": "2m"}).result.complete == complete


def test_a_close_that_the_day_leaves_undone_says_so(sim):
    assert "overnight" in sim(plan("DO buy 1 shares @ ask"), "10:00 SPY 500", fills={"stale_after": "2m"}).notices


def test_why_a_plan_did_not_trade_claims_no_more_than_is_known(sim):
    at_the_bell = sim(plan("WHEN time >= 10:00", "DO buy 1 shares @ ask", ttl="+1d"), "09:45 SPY 500 \n 16:00 SPY 500")
    assert at_the_bell.idle[0].startswith("`time >= 10:00` was never true")
    tape = "10:00 SPY 504 \n day 2025-03-17 \n 10:00 SPY 490"
    two_days = sim(plan("WHEN spot > 505", "DO buy 1 shares @ ask", ttl="+2d"), tape)
    assert "never fired (on its last day, spot was 490.00)" in two_days.idle[0]
