"""Daily chains and bars, bars of any length, and the days around those that are run."""

import csv
import gzip
from datetime import date

import numpy as np
import pytest

import kestrel
from kestrel.tapes.source import Days, FileSource
from kestrel.tapes.tape import open_tape
from kestrel_runtime.market import calendar, fair_value
from kestrel_runtime.market.contracts import option
from kestrel_runtime.market.market import Market
from kestrel_runtime.spec import FillSpec
from tests.support.harness import clock, outcome_of, plan, toml_of

USUAL = {"latency": "100ms", "stale_after": None}
ONCE = {"rearm": "once", "budget": "30R"}


def trading_days(count, first=date(2025, 3, 10)):
    return [calendar.sessions_later(first, each).day for each in range(count)]


def bars(*rows, first=date(2025, 3, 10), symbol="SPY"):
    """Each row is an open, a high, a low and a close, or one price for all four."""
    prices = (",".join(map(str, row if isinstance(row, tuple) else [row] * 4)) for row in rows)
    lines = (f"{day},{symbol},{own}" for day, own in zip(trading_days(len(rows), first), prices, strict=True))
    return "\n".join(["date,symbol,open,high,low,close", *lines, ""])


def chain(bids, time="", expiry="2025-04-17", spot=100):
    days = trading_days(len(bids))
    rows = (f"{x}{time},SPY,{expiry},call,100,{bid},{bid + 0.1:.2f},{spot}" for x, bid in zip(days, bids, strict=True))
    return "\n".join(["quote_date,symbol,expiration,type,strike,bid,ask,underlying_price", *rows, ""])


def shares(sim, tape, *lines, ttl="+9d", **options):
    text = plan(*lines, *["DO buy 100 shares @ ask"] * all("DO" not in x for x in lines), budget="25R", ttl=ttl)
    return sim(text, tape, fills=USUAL, book=ONCE, **options)


def beside(path, name, text):
    path.with_name(name).write_text(text)
    path.write_text(path.read_text().replace("[fills]", f'[[tape]]\npath = "{name}"\n[fills]'))
    return path


class TestDailyChains:
    @pytest.mark.parametrize(
        ("time", "at"), [("", "16:00"), (" 16:00", "16:00"), (" 16:15", "16:00"), (" 15:45", "15:45")]
    )
    def test_a_plan_trades_at_the_snapshot_and_its_ttl_lands_on_a_later_one(self, sim, time, at):
        run = sim(
            plan("DO buy 1 atm C @ ask", "STOP -90%", ttl="+2d"),
            chain([3, 3.5, 4, 5], time),
            fills=USUAL,
            book=ONCE,
            source={"size": 9},
        )
        assert run.fills == [
            f"2025-03-10 {at}:00.1 buy 1 100C 3.10 entry",
            f"2025-03-12 {at}:00.1 sell 1 100C 4.00 ttl",
        ]
        assert run.notices == []
        assert run.result.complete is True
        assert len(run.result.notes) == 1
        assert kestrel.replay(run.result.run).hash == run.result.hash

    @pytest.mark.parametrize(
        ("line", "fill"),
        [
            ("STOP -50%", "2025-03-12 16:00:00.1 sell 1 100C 1.00 stop"),
            ("TP +10%", "2025-03-11 16:00 sell 1 100C 3.41 tp"),
            ("EXIT dte <= 1", "2025-03-12 16:00:00.1 sell 1 100C 1.00 exit"),
            ("", "2025-03-13 16:00:00.1 sell 1 100C 0.50 cutoff"),
        ],
    )
    def test_each_exit_lands_on_a_snapshot(self, sim, line, fill):
        tape = chain([3, 3.5, 1, 0.5], expiry="2025-03-13")
        run = sim(plan("DO buy 1 atm C @ ask", line, ttl="expiry"), tape, fills=USUAL, book=ONCE, source={"size": 9})
        assert (run.fills[1:], run.notices) == ([fill], [])

    @pytest.mark.parametrize(("left", "strike", "settles"), [(0.01, 100, True), (2, 100, False), (2, 150, True)])
    def test_a_snapshot_from_well_before_the_close_settles_nothing_near_the_money(self, sim, left, strike, settles):
        quotes = f"XSP:100C@2025-03-14 {left} {left} | XSP:100P@2025-03-14 {left} {left} | XSP:150C@2025-03-14 0 0.05"
        tape = "".join(f"day 2025-03-{day}\n16:00 XSP last 100 | {quotes}\n" for day in (13, 14))
        run = sim(plan(f"DO buy 1 {strike} C @ ask", ttl="expiry"), tape, book={"coverage": ["XSP"], "rearm": "once"})
        assert (len(run.events("settled")), run.result.complete) == (settles, settles)

    def test_a_ladder_with_ttl_expiry_enters_on_every_day_past_its_first_expiry(self, sim):
        days, fridays = trading_days(10), ["2025-03-14", "2025-03-21", "2025-03-28"]
        rows = [f"{day},SPY,{each},call,100,1,1.1,100" for day in days for each in fridays if str(day) <= each]
        tape = "\n".join([chain([]).strip(), *rows])
        ladder = plan("USING 2dte", "DO buy 1 atm C @ ask", "REPEAT 100 every 1d", ttl="expiry", budget="5R")
        run = sim(ladder, tape, book={"budget": "5R"}, source={"size": 9})
        assert [each.ts[:10] for each in run.result.fills if each.reason == "entry"] == list(map(str, days))


class TestDailyBars:
    def test_shares_trade_at_the_next_open_whichever_way_it_gaps(self, sim):
        tape = bars(100, (104, 106, 103, 105), (105, 111, 105, 110), (90, 91, 89, 90))
        run = shares(sim, tape, "EXIT spot > 108")
        assert run.fills == [
            "2025-03-11 09:30:00.1 buy 100 SPY 104.01 entry",
            "2025-03-13 09:30:00.1 sell 100 SPY 89.99 exit",
        ]
        assert run.notices == []
        assert run.result.complete is True
        assert kestrel.replay(run.result.run).hash == run.result.hash

    def test_no_trigger_is_read_at_the_open(self, sim):
        assert shares(sim, bars(100, (120, 121, 99, 100), 100), "WHEN spot > 110").fills == []

    @pytest.mark.parametrize(
        ("day", "fill"),
        [
            ((100, 101, 97, 100), "2025-03-12 16:00 sell 100 SPY 97.99 stop"),
            ((100, 104, 97, 103), "2025-03-12 16:00 sell 100 SPY 97.99 stop"),
            ((100, 104, 99, 100), "2025-03-12 16:00 sell 100 SPY 103.02 tp"),
            ((95, 104, 94, 103), "2025-03-12 09:30:00.1 sell 100 SPY 94.99 stop"),
            ((105, 106, 90, 91), "2025-03-12 09:30:00.1 sell 100 SPY 104.99 tp"),
        ],
    )
    def test_a_stop_sees_the_open_and_the_range_and_where_both_could_be_hit_the_worse_is(self, sim, day, fill):
        assert shares(sim, bars(100, 100, day, 100), "TP +3%", "STOP -2%").fills[1:] == [fill]

    def test_a_stop_sees_the_rest_of_the_day_that_it_entered_on(self, sim):
        run = shares(sim, bars(100, (100, 100, 90, 100), 100), "STOP -2%")
        assert run.fills[1:] == ["2025-03-11 16:00 sell 100 SPY 97.99 stop"]

    def test_a_trailing_stop_trails_the_highs(self, sim):
        run = shares(sim, bars(100, 100, (100, 120, 100, 115), (115, 115, 107, 114), 114), "STOP trail 10%")
        assert run.fills[1:] == ["2025-03-13 16:00 sell 100 SPY 107.99 stop"]

    def test_a_stop_comes_before_a_reload_that_rests_under_it(self, sim):
        run = shares(sim, bars(100, 100, (100, 100, 94, 99), 99), "RELOAD WHEN spot > 0 buy 50 shares @ 95", "STOP -3%")
        assert run.fills[1:] == ["2025-03-12 16:00 sell 100 SPY 96.99 stop"]

    def test_repeat_every_day_enters_every_day(self, sim):
        run = shares(sim, bars(*[100] * 5), "DO buy 1 shares @ ask", "REPEAT 9 every 1d")
        assert [each.ts[:10] for each in run.result.fills] == list(map(str, trading_days(5)[1:]))

    def test_a_long_average_is_warmed_by_the_days_before_start_and_passes_over_a_missing_one(self, sim):
        lines = bars(*[100] * 250, 101, 101, first=date(2024, 1, 2)).splitlines()
        days = trading_days(252, date(2024, 1, 2))
        run = shares(sim, "\n".join(lines[:200] + lines[201:]), "WHEN spot > ema(200, 1d)", start=str(days[249]))
        assert (run.result.days, run.result.fills[0].ts[:10]) == (list(map(str, days[249:])), str(days[251]))
        assert kestrel.replay(run.result.run).hash == run.result.hash

    def test_such_days_are_complete_for_the_grade(self, sim):
        text = plan("DO buy 1 shares @ ask", ttl="+2d")
        (grade,) = kestrel.grade(sim.write(text, bars(*range(100, 130))), workers=1, nulls=2)
        assert [(each.marks, len(each.days)) for each in grade.cohorts] == [([], 29), (["incomplete"], 1)]  # still held

    @pytest.mark.parametrize("ttl", ["+1d", "+3d"])
    @pytest.mark.parametrize("day", range(7))
    def test_a_plan_that_is_armed_daily_misses_no_close(self, sim, ttl, day):
        text = plan("WHEN spot > 104", "DO buy 1 shares @ ask", ttl=ttl)
        run = sim(text, bars(*(105 if each == day else 100 for each in range(12))), fills=USUAL)
        assert [clock(each.ts)[-10:] for each in run.result.fills] == ["09:30:00.1"] * 2
        assert run.result.fills[0].ts[:10] == str(trading_days(12)[day + 1]) and kestrel.replay(run.result.run)

    def test_missing_days_are_named(self, sim):
        lines = bars(*[100] * 9).splitlines()
        notes = shares(sim, "\n".join(lines[:3] + lines[4:7] + lines[8:])).result.notes
        assert "the tape lacks 2 trading days, on which no exit could fire: 2025-03-12, 2025-03-18" in notes

    def test_a_stop_after_a_tp_sees_a_close_beyond_it_in_the_same_bar(self, sim):
        run = shares(sim, bars(100, 100, (100, 104, 90, 91), 80), "TP +3% frac 0.5", "STOP -1% after tp")
        assert run.fills[2] == "2025-03-12 16:00 sell 50 SPY 98.99 stop"

    @pytest.mark.parametrize("tickets", [("100 shares", "1 atm C"), ("1 atm C", "100 shares")])
    def test_one_plans_options_trade_at_the_snapshot_and_its_shares_at_the_next_open(self, sim, tickets):
        text = plan(f"DO buy {tickets[0]} @ ask", f"ALSO buy {tickets[1]} @ ask", budget="20R", ttl="+9d")
        path = sim.write(text, chain([3, 3, 3]), book=ONCE, source={"size": 9})
        run = outcome_of(beside(path, "bars.csv", bars(100, 101, 101)))
        assert run.fills == ["2025-03-10 16:00 buy 1 100C 3.10 entry", "2025-03-11 09:30 buy 100 SPY 101.01 entry"]


class TestLongBars:
    TIMES = ("09:30", "10:30", "11:30", "12:30", "13:30", "14:30", "15:30")

    def tape(self, *rows):
        rows = [*rows, *[rows[-1]] * (7 - len(rows))]
        return "ts,open,high,low,close\n" + "".join(
            f"2025-03-14 {x},{y}\n" for x, y in zip(self.TIMES, rows, strict=True)
        )

    def run(self, sim, tape, *lines, ttl="15:45"):
        return shares(sim, tape, *lines, ttl=ttl, source={"symbol": "SPY", "stamp": "start"})

    def test_a_ttl_inside_the_last_bar_closes_at_its_end(self, sim):
        run = self.run(sim, self.tape(*["100,100,100,100"] * 6, "100,100,95,96"))
        assert run.fills[1:] == ["16:00 sell 100 SPY 95.99 ttl"]
        assert run.result.complete is True

    def test_two_bars_a_day_leave_no_hole(self, sim):
        tape = "ts,open,high,low,close\n2025-03-14 09:30,1,1,1,1\n2025-03-14 13:30,1,1,1,1"
        assert sim("", tape, source={"symbol": "SPY", "stamp": "start", "bar": "4h"}).events("day_closed")[0].gaps == ()

    def test_a_bar_that_opens_past_the_stop_is_no_profit(self, sim):
        run = self.run(sim, self.tape(*["100,100,100,100"] * 3, "96,104,95,103"), "TP +3%", "STOP -2%")
        assert run.fills[1:] == ["13:30 sell 100 SPY 95.99 stop"]


class TestADailyFileBesideAnIntradayOne:
    TODAY = "10:00 SPY 103 \n 10:01 SPY 103 \n 16:00 SPY 103"

    @pytest.mark.parametrize(
        ("when", "fires"),
        [("VIX.prev-close > 23.5", True), ("VIX.prev-close > 24", False), ("VIX.ema(3, 1d) > 0", True)],
    )
    def test_another_symbols_earlier_days_are_known_all_day(self, sim, when, fires):
        path = sim.write(plan(f"WHEN {when}", "DO buy 1 shares @ ask"), self.TODAY)
        run = outcome_of(beside(path, "vix.csv", bars(21, 22, 23, 24, 99, 99, symbol="VIX")))
        assert run.result.days == ["2025-03-14"]
        assert bool(run.fills) == fires

    def test_its_own_daily_bars_warm_it_and_show_nothing_of_today(self, sim):
        path = sim.write(plan("WHEN spot > ema(4, 1d) AND HOD < 104", "DO buy 1 shares @ ask", "STOP -5%"), self.TODAY)
        run = outcome_of(beside(path, "daily.csv", bars(100, 100, 100, 100, (100, 200, 50, 103))))
        assert run.fills == ["10:01 buy 1 SPY 103.01 entry", "15:30 sell 1 SPY 102.99 ttl"]


class TestStartAndSkip:
    TAPE = """day 2025-03-12
              10:00 SPY 100 \n 16:00 SPY 100
              day 2025-03-13
              10:00 SPY 90 \n 16:00 SPY 90
              day 2025-03-14
              10:00 SPY 97 \n 16:00 SPY 97"""

    def test_the_days_before_start_warm_the_series(self, sim):
        run = sim(plan("WHEN spot > prev-close + 5%", "DO buy 1 shares @ ask"), self.TAPE, start="2025-03-14")
        assert (run.result.days, run.fills[0]) == (["2025-03-14"], "10:00 buy 1 SPY 97.01 entry")

    def test_a_skipped_day_fires_stops_and_no_entries(self, sim):
        held = plan("DO buy 1 shares @ ask", "STOP -5%", "REPEAT 2", ttl="+5d")
        assert sim(held, self.TAPE, skip="2025-03-13").fills == [
            "2025-03-12 10:00 buy 1 SPY 100.01 entry",
            "2025-03-13 10:00 sell 1 SPY 89.99 stop",
            "10:00 buy 1 SPY 97.01 entry",
        ]

    def test_a_sweep_of_short_and_very_long_holds_makes_what_each_run_does(self, sim):
        prices = [100 + (7 * day) % 11 + day / 4 for day in range(200)]

        def pod(days, count):
            text = plan("DO buy 10 shares @ ask", budget="2R", ttl=f"+{days}d")
            return sim.write(text, bars(*prices[:count]), book={"budget": "30R"})

        (grade,) = kestrel.grade(pod(2, 200), vary=["ttl +{2,9,70}d"], holdout=0.1, workers=1, nulls=1)
        # Of the 180 days that choose, the last is left out, since a position is still held at its close.
        runs = {f"ttl +{days}d": kestrel.run(pod(days, 179)).r for days in (2, 9, 70)}
        assert {each.choices[0]: each.r for each in grade.sweep.leaderboard} == pytest.approx(runs)
        assert len(set(runs.values())) == 3

    def test_a_skipped_day_is_still_yesterday_and_is_not_graded(self, sim):
        path = sim.write(plan("WHEN prev-close < 95", "DO buy 1 shares @ ask"), self.TAPE, skip="2025-03-13")
        (grade,) = kestrel.grade(path, workers=1, nulls=1)
        assert sorted(day for each in grade.cohorts for day in each.days) == ["2025-03-12", "2025-03-14"]
        assert sum(each.trades for each in grade.cohorts) == 1


@pytest.mark.xdist_group("spx")
class TestTheWholeSpxChain:
    def test_a_put_spread_of_30_days_fills_at_the_files_rows_and_is_graded(self, real_data, tmp_path):
        text = plan("USING 30dte", "DO sell 1 30d P, buy 1 wing 25 P @ credit bid", "EXIT dte <= 21", ttl="expiry")
        book = toml_of({"name": "b", "budget": "9R", "coverage": ["SPX"], "text": text})
        path = toml_of({"path": str(real_data / "spx_daily" / "*.csv.gz")})
        (pod := tmp_path / "pod.toml").write_text(f"r_usd = 10000\n[[tape]]\n{path}[[book]]\n{book}")
        result = kestrel.run(pod)
        assert len(result.fills) >= 10 and len(result.days) == 29 and not result.notices and len(result.notes) == 3
        for fill in result.fills:
            with gzip.open(real_data / "spx_daily" / f"SPX_{fill.ts[:10].replace('-', '')}.csv.gz", "rt") as file:
                row = next(each for each in csv.DictReader(file) if each["optionroot"] == fill.symbol)
            assert fill.price == float(row["ask" if fill.side == "buy" else "bid"])
        (grade,) = kestrel.grade(pod, workers=1, nulls=2)
        assert (grade.failed, grade.cohorts[0].marks, len(grade.cohorts[0].days)) == ({}, [], 29)
        assert sum(each.r for each in grade.cohorts) == pytest.approx(result.r, abs=1e-5)

    def test_fair_lies_inside_the_quotes_of_every_expiry(self, real_data):
        with open_tape([FileSource(real_data, "spx_daily/SPX_20190513.csv.gz")], Days()) as tape:
            (batch,), today = tape.batches(), calendar.session_by(date(2019, 5, 13))
        (market := Market(today, FillSpec(), tape.manifest)).add(batch)
        near = {
            x: own for x, own in batch.quotes.items() if abs(option(x).strike / 2812.98e6 - 1) <= 0.1 and own.bid[0]
        }
        inside = {x: own.bid[0] <= fair_value.fair(market, x).at(today.close) <= own.ask[0] for x, own in near.items()}
        assert len(inside) > 6000 and np.mean(list(inside.values())) >= 0.99 and inside["SPX190920P03000000"]
