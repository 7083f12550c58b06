"""Right answers on history that is unlike same-day snapshots of SPY."""

import json
import math

import pytest

import kestrel
from kestrel.check.plans import check
from kestrel_runtime.base.refusal import KestrelError
from tests.history.test_daily import bars, trading_days
from tests.support.harness import CHANGES_ONLY, minutely, plan

USUAL = {"latency": "100ms", "stale_after": None}


class TestFillsThatCannotCheat:
    TAPE = """10:00:00 SPY 500 | 500C 0.95 1.00 | 501C 0.50 0.55
              10:00:05 SPY 501
              10:01:00 SPY 501 | 500C 1.55 1.60 | 501C 0.90 0.95
              10:05:00 SPY 501"""

    @pytest.mark.parametrize(
        ("ticket", "fills"),
        [
            ("buy 1 500 C @ ask", []),
            ("buy 1 500 C @ ask+1", [1.6]),
            ("buy 1 500 C, sell 1 501 C @ debit 0.9", [1.6, 0.9]),
        ],
    )
    def test_a_sampled_quote_that_is_older_than_spot_fills_nothing(self, sim, ticket, fills):
        run = sim(plan("WHEN spot > 500.5", f"DO {ticket}", ttl="10:03"), self.TAPE, fills=USUAL)
        assert [each.price for each in run.result.fills if each.reason == "entry"] == fills

    def test_where_only_changes_are_written_it_stands_however_old(self, sim):
        run = sim(plan("WHEN time >= 10:05", "DO buy 1 500 C @ ask"), self.TAPE, fills=USUAL, source=CHANGES_ONLY)
        assert run.fills == ["10:05:00.1 buy 1 500C 1.60 entry", "15:30:00.1 sell 1 500C 1.55 ttl"]

    def test_databentos_minute_stands_only_at_each_minute(self, sim):
        head = "ts_recv,rtype,symbol,bid_px_00,ask_px_00,bid_sz_00,ask_sz_00\n"
        quotes = f"{head}2025-03-14T14:00:00Z,193,SPY   250314C00500000,0.95,1.00,9,9\n"
        path = sim.write(
            plan("WHEN spot > 500.5", "DO buy 1 500 C @ ask"),
            "10:00 SPY 500 \n 10:07:05 SPY 501",
            files={"q.csv": quotes},
        )
        path.write_text(path.read_text().replace("[fills]", '[[tape]]\npath = "q.csv"\n[fills]'))
        assert kestrel.run(path).fills[0].ts == "2025-03-14T14:08:00.000Z"

    def test_a_stop_is_not_left_chasing_quotes_by_a_busy_underlying(self, sim):
        rows = (f"10:0{x}:00 SPY 500 | 500C {2 - x / 4} {2.05 - x / 4} \n 10:0{x}:00.05 SPY 500" for x in range(7))
        run = sim(plan("DO buy 1 500 C @ ask", "STOP -25%"), "\n".join(rows), fills=USUAL)
        assert run.fills[1] == "10:03:00.1 sell 1 500C 1.25 stop"

    def test_a_packages_close_fills_though_its_legs_are_sampled_by_turns(self, sim):
        legs = (
            f"10:0{x}:{s} SPY 500 | {leg} {2 - x / 8} {2.05 - x / 8}"
            for x in range(9)
            for s, leg in (("00", "500C"), ("30", "500P"))
        )
        tape = "\n".join(["09:59 SPY 500 | 500C 2 2.05 | 500P 2 2.05", *legs])
        run = sim(plan("DO buy 1 500 C, buy 1 500 P @ debit ask", "EXIT time >= 10:02"), tape, fills=USUAL)
        assert [each.split()[0] for each in run.fills[2:]] == ["10:02:30.1"] * 2


VIX = {"coverage": ["VIX"]}


class TestEachExpirysOwnForward:
    def vix(self, *rows):
        lines = (
            f"{t} VIX last {spot} | VIX:20C@2025-05-21 {call} {call + 0.1:.2f}"
            f" | VIX:20P@2025-05-21 {put} {put + 0.1:.2f}"
            for t, spot, call, put in rows
        )
        return "\n".join(lines)

    def test_a_vix_put_is_stopped_though_spot_stands_still(self, sim):
        tape = self.vix(("10:00", 14, 1.6, 3), ("11:00", 14, 2, 2.4), ("12:00", 14, 2.4, 2.1), ("13:00", 14, 3, 1.2))
        run = sim(plan("USING exec VIX", "DO buy 2 20 P @ ask", "STOP -30%"), tape, book=VIX)
        assert run.fills[1] == "12:00 sell 2 20P 2.10 stop"

    def test_a_vix_call_is_sold_under_its_value_at_spot(self, sim):
        tape = self.vix(("10:00", 19, 2, 2), ("13:00", 45, 9, 0.3))
        run = sim(plan("USING exec VIX", "DO buy 2 20 C @ ask", "EXIT time >= 13:00"), tape, book=VIX)
        assert run.fills[1] == "13:00 sell 2 20C 9.00 exit"

    def test_a_european_option_keeps_a_floor_where_no_strike_shows_its_forward(self, sim):
        rows = (
            f"{t} SPX last 5100 | SPXW:5000C@2025-03-17 {bid} 102"
            for t, bid in (("10:00", 100), ("11:00", 60), ("12:00", 100))
        )
        text = plan("DO buy 1 5000 C @ ask", "EXIT time >= 11:00", budget="11R")
        run = sim(text, "\n".join(rows), book={"coverage": ["SPX"], "budget": "11R"})
        assert run.fills[1][:5] == "12:00"
        assert run.result.fills[1].price > 90
        assert run.notices == ["floor"]

    @pytest.mark.parametrize(("ticket", "strike"), [("5400 P", 5400), ("4600 C", 4600), ("50d C", 5300)])
    def test_fair_and_delta_are_blacks_with_the_tapes_rate(self, sim, ticket, strike):
        def black(strike, right):
            d1 = math.log(5200 / strike) / 0.2 + 0.1
            call = 5200 * (1 + math.erf(d1 / 2**0.5)) / 2 - strike * (1 + math.erf((d1 - 0.2) / 2**0.5)) / 2
            return 0.95 * (call if right == "C" else call - 5200 + strike)

        quotes = (
            f"SPXW:{k}{x}@2026-03-13 {black(k, x) - 1:.2f} {black(k, x) + 1:.2f}"
            for k in range(4500, 5600, 100)
            for x in "CP"
        )
        text = plan(f"DO buy 1 {ticket} @ fair", budget="99R")
        run = sim(text, f"10:00 SPX last 5000 | {' | '.join(quotes)}", book={"coverage": ["SPX"], "budget": "99R"})
        (order,) = run.events("order_sent")
        assert order.package.contract.strike == strike * 10**6
        assert order.receipts[0].value / 1e6 == pytest.approx(black(strike, ticket[-1]), abs=0.05)


class TestAContractIsWhatTheFileSays:
    def tape(self, column, roots=("SPXW", "SPX")):
        rows = (
            f"2025-03-20 10:00,{x},SPX,2025-03-21,5000,C,9,{25 - 10 * n},9,{25.2 - 10 * n},5000"
            for n, x in enumerate(roots)
        )
        return "\n".join(
            [f"ts,{column},underlying_symbol,expiration,strike,type,bid_size,bid,ask_size,ask,spot", *rows]
        )

    def run(self, sim, tape, using="", **source):
        text = plan(using, "DO buy 1 5000 C @ ask", budget="5R", ttl="expiry")
        return sim(text, tape, book={"coverage": ["SPX"], "budget": "5R"}, source=source)

    @pytest.mark.parametrize("source", [{}, {"columns": {"symbol": "root"}}])
    def test_spx_and_spxw_are_kept_apart(self, sim, source):
        assert self.run(sim, self.tape("root"), **source).result.fills[0].price == 25.2
        assert self.run(sim, self.tape("root"), "USING exec SPX", **source).result.fills[0].price == 15.2

    def test_the_root_may_be_in_a_brokers_spelling_of_the_symbol(self, sim):
        tape = self.tape("option_symbol", (".SPXW250321C5000", "SPX_032125C5000"))
        assert self.run(sim, tape).result.fills[0].price == 25.2

    def test_an_adjusted_root_is_not_the_standard_one(self, sim):
        assert self.run(sim, self.tape("root", ("SPXW", "SPX1"))).result.fills[0].price == 25.2

    def test_a_file_that_has_both_and_does_not_tell_them_apart_is_refused(self, sim):
        with pytest.raises(KestrelError, match="two roots"):
            self.run(sim, self.tape("class"))

    @pytest.mark.parametrize(
        ("settle", "using", "against"),
        [
            ({"SPX": 5010, "SPXW": 5020}, "", 5020),
            ({"SPX": 5010, "SPXW": 5020}, "USING exec SPX", 5010),
            (5020, "USING exec SPX", None),
        ],
    )
    def test_each_root_settles_at_its_own_value(self, sim, settle, using, against):
        tape = "day 2025-03-20\n10:00 SPX last 5000 | SPX:5000C@2025-03-21 0 15 | SPXW:5000C@2025-03-21 0 25"
        tape += "\nday 2025-03-21\n10:00 SPX last 5000"
        run = self.run(sim, tape, using, settle={"2025-03-21": settle})
        assert [each.against / 1e6 for each in run.events("settled")] == [against] * bool(against)

    @pytest.mark.parametrize(("share", "root"), [("BRK.B", "BRKB"), ("BRK-B", "BRKB"), ("BRK/B", "BRK.B")])
    def test_a_share_class_finds_its_options(self, sim, share, root):
        tape = f"ts,symbol,bid,ask,bid_size,ask_size\n2025-03-14 10:00,{share},499,500,9,9\n"
        tape += f"2025-03-14 10:00,{root}250314C00500000,1,1.1,9,9"
        run = sim(plan("DO buy 1 atm C @ ask"), tape, book={"coverage": ["BRK.B"]})
        assert run.result.fills[0].symbol == "BRKB250314C00500000"

    def test_a_contract_that_is_dated_a_saturday_expires_on_the_friday(self, sim):
        tape = "day 2012-02-17\n10:00 SPY 101 | 100C@2012-02-18 1.95 2.05"
        run = sim(plan("USING 0dte", "WHEN dte <= 0", "DO buy 1 100 C @ ask", ttl="expiry"), tape)
        assert run.fills == ["2012-02-17 10:00 buy 1 100C 2.05 entry", "2012-02-17 15:45 sell 1 100C 1.95 cutoff"]


class TestNothingStopsInSilence:
    def test_a_book_that_is_out_of_budget_says_so_in_its_headline(self, sim, cli):
        tape = "".join(f"day {x}\n10:00 SPY 500 | 500C 4 4\n11:00 SPY 500 | 500C 0.5 0.5\n" for x in trading_days(5))
        path = sim.write(plan("DO buy 1 500 C @ ask"), tape)
        assert "OUT OF BUDGET on 2025-03-12: it sat out 3 of 5 days" in cli("run", path).stdout.splitlines()[2]
        assert json.loads(cli("run", path, "--json").stdout)["books"][0]["out_of_budget"] == list(
            map(str, trading_days(5)[2:])
        )

    def test_two_exits_at_one_instant_each_have_their_reason(self, sim):
        text = plan("DO buy 4 510 C @ ask", "EXIT spot > 501 frac 0.5", "EXIT spot > 502 frac 0.5")
        (trade,) = sim(text, minutely([500, 503])).result.books[0].trades
        assert sorted(trade.exit_reason.split(", ")) == ["EXIT spot > 501 frac 0.5", "EXIT spot > 502 frac 0.5"]

    DAY = "\n".join(f"{hour}:{minute} SPY 499 | 500C 1 1.1" for hour in range(10, 16) for minute in ("00", "25", "50"))

    @pytest.mark.parametrize(
        ("text", "tape", "words"),
        [
            (plan("DO buy 50 shares @ ask"), DAY, "buys 2 of the 50 shares"),
            (plan("DO buy 1 500 C @ ask", budget="0.1R"), DAY, "buys none of the 1"),
            (
                plan("DO buy 1 500 C @ ask", ttl="T-5"),
                DAY,
                "cut-off at 15:45 comes first, and closes it before `ttl T-5`",
            ),
            (plan("DO buy 1 500 C @ ask", "EXIT time >= 15:55", ttl="expiry"), DAY, "before `EXIT time >= 15:55`"),
            (plan("WHEN T-10", "DO buy 1 500 C @ ask", ttl="15:58"), DAY, "`WHEN T-10` can never enter"),
            (
                plan("WHEN move(1m) > 1%", "DO buy 1 500 C @ ask"),
                DAY,
                "`move(1m)` is never known, since the tape has a price only every 25m",
            ),
            (
                plan("WHEN spot > ema(9, 1d)", "DO buy 1 shares @ ask", ttl="+3d"),
                bars(*[100] * 5),
                "it needs 9 earlier days",
            ),
            (
                plan("WHEN time < 11:00", "DO buy 1 shares @ ask", ttl="+3d"),
                bars(100, 100),
                "`time < 11:00` cannot mean anything",
            ),
            (plan("DO buy 1 shares @ ask"), bars(100, 100), "`ttl 15:30` runs out before it can enter"),
            (plan("WHEN spot > prev-close", "DO buy 1 shares @ ask", ttl="+3d"), bars(100, 100), None),
            (plan("DO buy max 500 C @ ask"), DAY, None),
        ],
    )
    def test_check_says_where_a_plan_will_not_do_what_it_says(self, sim, text, tape, words):
        (found,) = check([sim.write(text, tape)], None, None, None).plans
        assert [words in each for each in found.warnings] == [True] * bool(words), found.warnings


def test_a_sellers_interval_is_bounded_by_its_credit_and_counts_one_side_of_its_risk(sim):
    quotes = "498P 0.3 0.3 | 496P 0.1 0.1 | 502C 0.3 0.3 | 504C 0.1 0.1"
    rows = "".join(f"{hour}:{minute} SPY 500 | {quotes}\n" for hour in range(10, 16) for minute in ("00", "30"))
    tape = "".join(f"day {x}\n09:30 SPY 500 | {quotes}\n{rows}16:00 SPY 500\n" for x in trading_days(12))
    sides = ("DO sell 1 498 P, buy 1 496 P @ credit bid", "ALSO sell 1 502 C, buy 1 504 C @ credit bid")
    (grade,) = kestrel.grade(sim.write(plan(*sides), tape), workers=1, nulls=1)
    # Every day makes nothing, so each end is the unseen day times the 97.5th percentile of its weight, Beta(1, 12).
    # The worst is one side alone, $180, and the best is both credits, $40.
    weight = 1 - 0.025 ** (1 / 12)
    assert (grade.cohorts[0].a_day.low, grade.cohorts[0].a_day.high) == pytest.approx(
        (-0.18 * weight, 0.04 * weight), rel=0.1
    )
