"""TP, STOP, EXIT, the floor, and closing a package."""

import pytest

from tests.support.harness import plan

BUY = "DO buy 1 500 C @ ask"


def path(*mids):
    """An out-of-the-money call that is bought at 1.00 at 10:00, and then has these mids a minute apart."""
    return "\n".join(
        f"10:{n:02} SPY 499 | 500C {mid - 0.01:.2f} {mid + 0.01:.2f}" for n, mid in enumerate([0.99, *mids])
    )


def test_tiers_take_their_fraction_of_what_was_bought_rounded_up(sim):
    run = sim(plan("DO buy 5 500 C @ ask", "TP 3x", "TP +50% frac 0.5", "TP 2x frac 0.2"), path(1.6, 2.1, 3.5))
    assert run.fills[1:] == ["10:01 sell 3 500C 1.50 tp", "10:02 sell 1 500C 2.00 tp", "10:03 sell 1 500C 3.00 tp"]


def test_a_tp_with_a_price_waits_for_that_price_and_then_closes(sim):
    tape = path() + "\n 10:01 500C 1.80 2.10 \n 10:02 500C 1.85 2.15"
    run = sim(plan(BUY, "TP 2x @ mid"), tape)
    assert (run.times("order_sent"), run.fills[1]) == (["10:00", "10:02"], "10:02:30 sell 1 500C 1.85 tp")


def test_partial_fills_are_protected_from_the_first_and_never_oversold(sim):
    tape = """10:00 SPY 499 | 500C 0.95 1.00 9 3
              10:01 SPY 499 | 500C 1.15 1.20 9 1
              10:02 SPY 498 | 500C 0.90 1.30 1 9
              10:03 SPY 498 | 500C 0.80 1.30 9 9"""
    run = sim(plan("DO buy 10 500 C @ 1.20", "TP 2x", "EXIT spot < 498.5", budget="2R"), tape, book={"budget": "2R"})
    assert run.fills == [
        "10:00 buy 3 500C 1.00 entry",
        "10:01 buy 1 500C 1.20 entry",
        "10:02 sell 1 500C 0.90 exit",
        "10:03 sell 3 500C 0.80 exit",
    ]
    assert (run.events("order_sent")[1].qty, run.events("amend_sent")[0].limit) == (3, -2_100_000)  # 2 x 1.05
    assert run.result.books[0].trades[0].entry_price == 1.05


@pytest.mark.parametrize(
    ("stop", "mids", "minute"),
    [
        ("-50%", [0.51, 0.50], 2),
        ("trail 25%", [2.0, 1.51, 1.5], 3),
        ("trail 25%", [0.75], 1),
        ("trail 10% after +50%", [1.4, 0.9, 1.5, 1.36, 1.35], 5),
        ("0% after +50%", [0.9, 1.6, 1.01, 1.0], 4),
        ("+20% after +50%", [1.1, 1.6, 1.2], 3),
        ("-50% held 2m", [0.4, 0.4, 0.6, 0.4, 0.4, 0.4], 6),
    ],
)
def test_stops_read_fair(sim, stop, mids, minute):
    run = sim(plan(BUY, f"STOP {stop}"), path(*mids))
    assert run.fills[1] == f"10:{minute:02} sell 1 500C {mids[-1] - 0.01:.2f} stop"


def test_break_even_after_a_tp(sim):
    run = sim(plan("DO buy 2 500 C @ ask", "TP 2x frac 0.5", "STOP 0% after tp"), path(0.8, 2.1, 1.2, 1.0))
    assert run.fills[1:] == ["10:02 sell 1 500C 2.00 tp", "10:04 sell 1 500C 0.99 stop"]


def test_a_trailing_stop_remembers_its_best_overnight(sim):
    tape = (path(2.0, 1.8) + "\nday 2025-03-17\n 10:00 SPY 499 | 500C 1.49 1.51").replace("500C", "500C@2025-03-21")
    assert sim(plan(BUY, "STOP trail 25%", ttl="+3d"), tape).fills[1] == "2025-03-17 10:00 sell 1 500C 1.49 stop"


def test_while_fair_is_unknown_a_stop_reads_the_most_favourable_side(sim):
    tape = "10:00 SPY 500.2 | 500C 1.95 2.00 \n 10:01 500C 0.70 1.01 \n 10:02 500C 0.70 1.00"
    assert sim(plan(BUY, "STOP -50%"), tape).fills[1] == "10:02 sell 1 500C 0.70 stop"


def test_a_stop_says_when_the_feed_has_left_it_blind(sim):
    run = sim(plan(BUY, "STOP -50%"), path(1, 1), fills={"stale_after": "90s"})
    assert (run.notices[0], run.times("flagged")[0]) == ("blind", "10:03:30")


def test_a_partial_exit_happens_once_and_the_tp_is_placed_again(sim):
    tape = path(1.2, 1.2, 2.1).replace("10:01 SPY 499", "10:01 SPY 498").replace("10:02 SPY 499", "10:02 SPY 498")
    run = sim(plan("DO buy 3 500 C @ ask", "TP 2x", "EXIT spot < 498.5 frac 0.5"), tape, fills={"latency": "1s"})
    assert run.fills[1:] == ["10:01:02 sell 2 500C 1.19 exit", "10:03 sell 1 500C 2.00 tp"]


def test_a_close_follows_the_market_until_flat(sim):
    tape = path() + "\n 10:01 SPY 498 \n 10:01:00.5 500C 0.80 0.85 \n 10:01:01.5 500C 0.70 0.75"
    assert (
        sim(plan(BUY, "EXIT spot < 498.5"), tape, fills={"latency": "1s"}).fills[1] == "10:01:03 sell 1 500C 0.70 exit"
    )


def test_a_passive_close_turns_marketable_after_30_seconds(sim):
    tape = path() + "\n 10:01 SPY 498 | 500C 0.80 0.90"
    assert sim(plan(BUY, "EXIT spot < 498.5 @ ask"), tape).fills[1] == "10:01:30 sell 1 500C 0.80 exit"
    lifted = sim(plan(BUY, "EXIT spot < 498.5 @ ask"), tape + "\n 10:01:10 500C 0.90 0.95")
    assert lifted.fills[1] == "10:01:10 sell 1 500C 0.90 exit"


def test_a_stop_overtakes_a_passive_close_and_no_close_slows_a_stop(sim):
    tape = path() + "\n 10:01 SPY 498 \n 10:01:05 500C 0.30 0.32 1 9 \n 10:01:10 500C 0.20 0.22"
    turns = [("10:01:06", "watcher", "CLOSE p @ 5.00")]
    run = sim(plan("DO buy 2 500 C @ ask", "EXIT spot < 498.5 @ 2.00", "STOP -50%"), tape, turns)
    assert run.fills[1:] == ["10:01:05 sell 1 500C 0.30 stop", "10:01:10 sell 1 500C 0.20 stop"]


def test_an_exit_reads_the_peak_since_the_first_fill(sim):
    tape = "\n".join(f"10:0{n} SPY {spot} | 510C 0.95 1.00" for n, spot in enumerate([505, 500, 502, 501.1, 500.9]))
    assert sim(plan("WHEN spot < 501", "DO buy 1 510 C @ ask", "EXIT spot < peak - 1"), tape).times(
        "close_started"
    ) == ["10:04"]


class TestTheFloor:
    EXIT = plan(BUY, "EXIT spot > 504")

    def tape(self, bid):
        return f"10:00 SPY 500 | 500C 0.95 1.00 \n 10:01 SPY 505 | 500C {bid} 5.10"

    def test_it_holds_a_close_back_says_so_and_gives_way_after_30_seconds(self, sim):
        run = sim(self.EXIT, self.tape(4.90))
        assert (run.events("order_sent")[1].limit, run.notices) == (-5_000_000, ["floor"])
        assert run.fills[1] == "10:01:30 sell 1 500C 4.90 exit"

    @pytest.mark.parametrize(("bid", "slack"), [(4.89, None), (4.99, 0), (4.90, "1%"), (4.90, 0.09)])
    def test_beyond_its_slack_only_the_cutoff_may_sell(self, sim, bid, slack):
        run = sim(self.EXIT, self.tape(bid), floor_slack=slack, fills={"stale_after": "6h"})
        assert run.fills[1:] == [f"15:45 sell 1 500C {bid:.2f} cutoff"]

    def test_no_author_can_offer_under_intrinsic_and_the_owner_can_flatten(self, sim):
        turns = [("10:02", "watcher", "CLOSE p @ 0.01"), ("11:00", "owner", "FLATTEN")]
        assert sim(plan(BUY), self.tape(4.95), turns).fills[1:] == ["11:00 sell 1 500C 4.95 flatten"]

    def test_a_tp_under_intrinsic_is_raised_to_it(self, sim):
        run = sim(plan("DO buy 1 500 C @ ask", "TP +1%"), "10:00 SPY 505 | 500C 4.40 4.50")
        assert run.events("order_sent")[1].limit == -5_000_000

    def test_a_raised_tp_does_not_fall_back_while_spot_is_unknown(self, sim):
        tape = "10:00 SPY 505 | 500C 4.40 4.50 \n 11:00 SPY 505 | 500C 5.05 5.10"
        run = sim(plan("DO buy 1 500 C @ ask", "TP +1%", "STOP -50%"), tape, fills={"stale_after": "2m"})
        assert (run.notices, run.fills[1:]) == (["blind"], ["11:00 sell 1 500C 5.00 tp"])

    def test_a_spread_is_never_bought_back_for_more_than_its_width(self, sim):
        tape = """10:00 SPY 501 | 500P 1.2 1.3 | 498P 0.2 0.3
                  10:01 SPY 490 | 500P 9.9 10.2 | 498P 7.9 8.2
                  16:00 SPY 490"""
        run = sim(plan("DO sell 1 500 P, buy 1 498 P @ credit bid", "STOP -50%"), tape)
        assert max(each.limit for each in run.events("order_sent")) == 2_000_000
        assert (len(run.fills), run.result.pnl) == (2, 90 - 200)


class TestPackages:
    CONDOR = "DO sell 1 498 P, buy 1 wing 5 P, sell 1 502 C, buy 1 wing 5 C @ credit bid"
    OPEN = "10:00 SPY 500 | 498P 0.60 0.62 | 493P 0.08 0.10 | 502C 0.60 0.62 | 507C 0.08 0.10"

    def test_one_order_fills_leg_by_leg_up_to_the_smallest_size(self, sim):
        tape = self.OPEN.replace("0.10 |", "0.10 9 1 |")
        run = sim(plan(self.CONDOR.replace(" 1 ", " 2 ")), tape, fills={"fee": 0.65})
        assert run.fills[:4] == [
            "10:00 sell 1 498P 0.60 entry",
            "10:00 buy 1 493P 0.10 entry",
            "10:00 sell 1 502C 0.60 entry",
            "10:00 buy 1 507C 0.10 entry",
        ]
        assert (run.times("order_sent"), run.result.fees, run.result.books[0].trades[0].side) == (
            ["10:00", "15:30"],
            5.2,
            "credit",
        )

    def test_fifty_percent_on_a_credit_buys_it_back_at_half(self, sim):
        later = "11:00 498P 0.20 0.22 | 493P 0.02 0.03 | 502C 0.20 0.22 | 507C 0.02 0.03"
        run = sim(plan(self.CONDOR, "TP +50%"), f"{self.OPEN}\n{later}")
        assert (run.result.books[0].trades[0].exit_price, run.result.pnl) == (0.5, 50)
        assert sum(f.price * (1 if f.side == "buy" else -1) for f in run.result.fills[4:]) == pytest.approx(0.5)

    def test_a_wing_with_no_bid_stays_behind_and_the_shorts_are_closed(self, sim):
        later = "11:00 SPY 496 | 498P 2.30 2.40 | 498C 0.30 0.40 | 493P 0.20 0.22 | 502C 0 0.05 | 507C 0 0.01"
        run = sim(plan(self.CONDOR, "STOP -100%"), f"{self.OPEN}\n{later}")
        assert run.fills[4:] == [
            "11:00 buy 1 498P 2.40 stop",
            "11:00 sell 1 493P 0.20 stop",
            "11:00 buy 1 502C 0.05 stop",
        ]
        assert run.times("plan_ended") == ["11:00"]
        assert run.result.pnl == 100 - 225
        assert run.result.complete is True

    def test_a_wing_with_no_bid_does_not_trap_a_resting_tp(self, sim):
        later = "11:00 498P 0.10 0.12 | 493P 0 0.01 | 502C 0.10 0.12 | 507C 0 0.01"
        run = sim(plan(self.CONDOR, "TP +50%"), f"{self.OPEN}\n{later}", fills={"latency": "100ms"})
        assert run.fills[4:] == ["11:00:00.2 buy 1 498P 0.38 tp", "11:00:00.2 buy 1 502C 0.12 tp"]  # its limit, 0.50

    def test_a_wing_that_comes_back_to_life_is_sold_at_the_cutoff(self, sim):
        later = "11:00 498P 0.1 0.12 | 493P 0 0.01 | 502C 0.1 0.12 | 507C 0 0.01 \n 15:00 SPY 492 | 493P 1.10 1.20"
        run = sim(plan(self.CONDOR, "TP +50%"), f"{self.OPEN}\n{later}")
        assert (run.fills[6:], run.result.books[0].trades[0].pnl) == (["15:45 sell 1 493P 1.10 cutoff"], 100 - 50 + 110)

    def test_a_straddle_and_a_butterfly_close_as_a_whole(self, sim):
        tape = "10:00 SPY 500 | 499C 1.6 1.7 | 500C 1.0 1.1 | 501C 0.6 0.7 | 500P 1.0 1.1"
        straddle = sim(plan("DO buy 1 atm C, buy 1 atm P @ debit ask"), tape)
        fly = sim(plan("DO buy 1 -1 C, sell 2 atm C, buy 1 +1 C @ debit ask"), tape)
        assert straddle.fills[2:] == ["15:30 sell 1 500C 1.00 ttl", "15:30 sell 1 500P 1.00 ttl"]
        assert fly.fills[3:] == [
            "15:30 sell 1 499C 1.60 ttl",
            "15:30 buy 2 500C 1.10 ttl",
            "15:30 sell 1 501C 0.60 ttl",
        ]
        assert (straddle.result.pnl, fly.result.pnl) == (-20, -40)

    def test_a_wing_is_not_sold_for_less_than_its_fee(self, sim):
        later = (
            "11:00 498P 0.1 0.12 | 493P 0 0.01 | 502C 0.1 0.12 | 507C 0 0.01 \n 15:00 493P 0.04 0.05 | 507C 0.05 0.06"
        )
        run = sim(
            plan(self.CONDOR, "TP +50%"), f"{self.OPEN}\n{later}", [("15:50", "owner", "FLATTEN")], fills={"fee": 5}
        )
        assert run.fills[6:] == ["15:45 sell 1 507C 0.05 cutoff"]


class TestNoCloseTakesAnExitAway:
    @pytest.mark.parametrize("close", ["CLOSE p frac 0.25", "CLOSE p"])
    def test_tps_stay_while_the_floor_holds_a_close(self, sim, close):
        tape = "09:30 SPY 502 | 500C 2.00 2.10 \n 10:00 SPY 503 | 500C 2.98 3.05 \n 11:00 SPY 505 | 500C 4.98 5.05"
        run = sim(plan("DO buy 4 500 C @ ask", "TP 2x"), tape, [("10:01", "watcher", close)])
        assert (run.fills[1:], run.notices) == (["11:00 sell 4 500C 4.20 tp"], ["floor"])

    def test_the_rest_keeps_its_tp_during_a_partial_close(self, sim):
        turns = [("10:00:50", "watcher", "CLOSE p frac 0.25 @ 9")]
        run = sim(plan("DO buy 4 500 C @ ask", "TP 2x"), path(2.1), turns)
        assert run.fills[1:] == ["10:01 sell 3 500C 2.00 tp", "10:01:20 sell 1 500C 2.09 close"]

    def test_a_tp_still_enables_its_stop(self, sim):
        tape = path() + "\n 10:01 500C 1.50 1.70 \n 11:00 500C 0.90 0.92"
        lines = ("DO buy 8 500 C @ ask", "TP +50% frac 0.25 @ mid", "STOP 0% after tp")
        run = sim(plan(*lines), tape, [("10:01:10", "watcher", "CLOSE p frac 0.1")])
        assert [fill.split(" ", 1)[1] for fill in run.fills[1:]] == [
            "sell 1 500C 1.50 close",
            "sell 2 500C 1.50 tp",
            "sell 5 500C 0.90 stop",
        ]

    def test_an_exit_keeps_its_own_price(self, sim):
        tape = path() + "\n 10:01 SPY 498 | 500C 1.50 1.52 \n 10:01:10 500C 0.50 0.52"
        run = sim(
            plan("DO buy 8 500 C @ ask", "EXIT spot < 498.5 @ bid"), tape, [("10:00:59", "watcher", "CLOSE p @ 99")]
        )
        assert run.fills[1:] == ["10:01 sell 8 500C 1.50 exit"]


@pytest.mark.parametrize(
    ("later", "is_stopped"),
    [
        ("10:05 SPY 501 | 500C 1.70 1.72 | 500P 0.49 0.51", False),
        ("10:05 SPY 501 | 500C 1.56 1.58 | 500P 0.49 0.51", True),
        # A wide quote says little, and one from before spot moved says nothing.
        ("10:05 SPY 501 | 500C 1.40 2.00 | 500P 0.49 0.51", True),
        ("10:04 500C 1.70 1.72\n10:05 SPY 501 | 500P 0.49 0.51", True),
    ],
)
def test_on_its_last_day_a_stop_does_not_go_by_a_value_outside_a_current_quote(sim, later, is_stopped):
    """Spot and the put alone make the call worth 1.50."""
    tape = f"10:00 SPY 501.5 | 500C 1.99 2.00 | 500P 0.49 0.51\n{later}"
    run = sim(plan("DO buy 1 500 C @ ask", "STOP at 1.60"), tape)
    assert ("10:05" in run.times("close_started")) == is_stopped


def test_why_it_never_fired_goes_by_the_hours_that_it_names(sim):
    run = sim(
        plan("WHEN time >= 11:00 AND spot < 495", "DO buy 1 shares @ ask"),
        "10:00 SPY 490\n11:00 SPY 500\n12:00 SPY 499",
    )
    assert "spot ran from 499.00 to 500.00" in run.idle[0]
