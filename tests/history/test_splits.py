"""Splits and dividends."""

from pathlib import Path
from zipfile import ZipFile

import pytest
import trio

import kestrel
from kestrel_actors.feed.source import as_ticks
from kestrel_runtime.core.restore import restored_pod
from tests.support.harness import moment, occ, outcome_of, plan
from tests.support.live.direct import Direct
from tests.support.live.rig import Rig

ONCE = {"rearm": "once", "budget": "30R"}
PRICES = {10: 100, 11: 100, 12: 50, 13: 49, 14: 49}


def tape(after, before=100, more=("", "", "")):
    days = zip(("2025-03-12", "2025-03-13", "2025-03-14"), (before, after, after), more, strict=True)
    return "".join(
        f"day {day}\n" + "".join(f"{x} SPY {price} {price} {own}\n" for x in ("09:30", "10:00", "16:00"))
        for day, price, own in days
    )


def holding(*lines, qty=100):
    return plan("WHEN time >= 10:00", f"DO buy {qty} shares @ ask", *lines, budget="20R", ttl="+2d")


def told(**settings):
    return {key: {"2025-03-13": value} for key, value in settings.items()}


@pytest.mark.parametrize(
    ("ratio", "after", "sold"), [(2, 50, 200), (7, 14.3, 700), ("1:10", 1000, 10), (1.5, 66.7, 150)]
)
def test_shares_their_stops_and_their_levels_carry_across_a_split(sim, ratio, after, sold):
    exits = (
        "STOP -10%",
        "STOP trail 10%",
        "TP +10%",
        "EXIT spot < 95 OR spot > 105",
        "EXIT spot < peak - 3",
        "EXIT spot < prev-close - 2%",
    )
    run = sim(holding(*exits), tape(after), book=ONCE, source=told(splits=ratio))
    assert run.fills[1:] == [f"09:30 sell {sold} SPY {after:.2f} ttl"]
    assert run.result.pnl == pytest.approx(sold * after - 10_000)
    assert run.result.complete is True
    assert kestrel.replay(run.result.run).hash == run.result.hash and not restored_pod(run.records).tally.now.holdings


def test_a_fraction_of_a_share_is_paid_in_cash(sim):
    run = sim(holding(qty=105), tape(1000), book=ONCE, source=told(splits="1:10"))
    assert (run.fills[1:], run.result.pnl) == (["09:30 sell 10 SPY 1000.00 ttl"], 0)


def test_a_jump_that_may_be_a_split_is_no_result(sim):
    run = sim(holding("STOP -10%"), tape(50.4), book=ONCE)
    assert len(run.fills) == 1
    assert run.result.pnl == 0
    assert run.result.complete is False
    assert any("splits = { 2025-03-13 = 2 }" in each for each in run.result.notes)
    assert not sim(plan("WHEN spot < 60", "DO buy 1 shares @ ask"), tape(50.4)).result.complete


@pytest.mark.parametrize(("after", "source"), [(50, told(splits=1)), (80, {})])
def test_a_real_gap_fires_the_stop(sim, after, source):
    run = sim(holding("STOP -10%"), tape(after), book=ONCE, source=source)
    assert run.fills[1:] == [f"2025-03-13 09:30 sell 100 SPY {after}.00 stop"]
    assert run.result.complete is True


@pytest.mark.parametrize(("after", "ratio", "hint"), [(1000, 10, '"1:10"'), (10, 2, "= 10 }")])
def test_a_split_that_the_prices_contradict_is_no_result(sim, after, ratio, hint):
    run = sim(holding(), tape(after), book=ONCE, source=told(splits=ratio))
    assert run.result.pnl == 0
    assert run.result.complete is False
    assert any(hint in each for each in run.result.notes)


@pytest.mark.parametrize(("limit", "fills"), [("90", False), ("min(ask, 100+2)", True)])
def test_a_waiting_tickets_limit_is_divided_too(sim, limit, fills):
    text = plan("WHEN day thu", f"DO buy 1 shares @ {limit}", ttl="+2d")
    assert bool(sim(text, tape(25.25), book=ONCE, source=told(splits=4)).fills) == fills


@pytest.mark.parametrize("after", [40, 69, 22, 290])
def test_so_is_any_jump_of_a_splits_size(sim, after):
    assert not sim(holding("STOP -10%"), tape(after), book=ONCE).result.complete


def test_a_small_split_is_taken_as_it_is_told(sim):
    assert sim(holding(), tape(99), book=ONCE, source=told(splits="21:20")).result.pnl == 105 * 99 - 10_000


def test_prices_that_are_adjusted_already_are_not_split_again(sim):
    run = sim(holding(), tape(100), book=ONCE, source=told(splits=2))
    assert run.result.pnl == 0
    assert any("already adjusted" in each for each in run.result.notes)


class TestOptions:
    PUT = plan("WHEN time >= 10:00", "DO buy 1 100 P @ ask", "STOP -50%", ttl="expiry")

    def tape(self, after, strike):
        return tape(
            after, more=["| 100P@2025-03-14 2 2", *[f"| {strike}P@2025-03-14 {strike / 50:.2f} 3"] * 2]
        ).replace(" 3\n", " 1.1\n")

    def test_they_become_more_at_a_lower_strike(self, sim):
        run = sim(self.PUT, self.tape(50, 50), book=ONCE, source=told(splits=2))
        assert (run.fills[1:], run.result.pnl) == (["15:45 sell 2 50P 1.00 cutoff"], 0)

    @pytest.mark.parametrize(("after", "source"), [(50, {}), (66.7, told(splits="3:2"))])
    def test_they_are_unsettled_where_nobody_can_tell_what_they_became(self, sim, after, source):
        run = sim(self.PUT, self.tape(after, 50), book=ONCE, source=source)
        assert len(run.events("unsettled")) == 1
        assert run.result.pnl == 0
        assert run.result.complete is False


def test_a_dividend_is_paid_and_fires_no_stop(sim):
    path = sim.write(holding("STOP -1%", "EXIT spot < peak - 1"), tape(98), book=ONCE, source=told(dividends=2.0))
    run = outcome_of(path)
    assert (run.fills[1:], run.result.pnl, run.notices) == (["09:30 sell 100 SPY 98.00 ttl"], 0, ["dividend"])
    assert [set(each.daily) for each in kestrel.grade(path, workers=1, nulls=1)[0].cohorts] == [{0}]


class TestFromFiles:
    PLAN = plan("DO buy 100 shares @ ask", budget="20R", ttl="+4d")

    @pytest.mark.parametrize(
        "header", ["divCash,splitFactor", "dividend_amount,split_coefficient", "Ex-Dividend,Split Ratio"]
    )
    def test_a_vendors_columns(self, sim, header):
        rows = (f"2025-03-{x},SPY,{p},{p},{p},{p},1,{int(x == 13)},{1 + (x == 12)}" for x, p in PRICES.items())
        path = sim.write(
            self.PLAN,
            "\n".join([f"date,symbol,open,high,low,close,Adj Close,{header}", *rows]),
            book=ONCE,
            fills={"spread": 0},
        )
        for run in (outcome_of(path), outcome_of(path)):  # the second is from the cache
            assert (run.fills[1], run.result.pnl, run.notices) == (
                "09:30 sell 200 SPY 49.00 ttl",
                0,
                ["split", "dividend"],
            )

    @pytest.mark.parametrize("closes", [(",100", ",50", ",0"), ("", "", "")])
    def test_leans_daily_zip_and_its_factor_file(self, sim, closes):
        path = sim.write(self.PLAN, "10:00 SPY 1", book=ONCE, fills={"spread": 0}, source={"path": "lean"})
        market = Path(path.parent, "lean/equity/usa")
        for folder in ("daily", "factor_files"):
            (market / folder).mkdir(parents=True)
        with ZipFile(market / "daily/spy.zip", "w") as archive:
            archive.writestr("spy.csv", "".join(f"202503{x} 00:00{f',{p}0000' * 4},9\n" for x, p in PRICES.items()))
        factors = zip(("20250311,0.98,0.5", "20250312,0.98,1", "20501231,1,1"), closes, strict=True)
        (market / "factor_files/spy.csv").write_text("\n".join(map("".join, factors)))
        run = outcome_of(path)
        assert (run.fills[1], run.result.pnl, run.notices) == ("09:30 sell 200 SPY 49.00 ttl", 0, ["split", "dividend"])


class TestAtABroker:
    @pytest.fixture
    def rig(self, tmp_path):
        rig = Rig(tmp_path)
        rig.broker, rig.step, rig.exchange.fills_at_once = Direct(rig.exchange, amends=False), 0.5, True
        rig.stream()
        return rig

    async def overnight(self, rig, text, holdings, account="A1", **quotes):
        rig.write(text, account=account)
        async with rig.running():
            await rig.until(lambda: rig.outcome.fills)
        rig.jump("2025-03-17 09:35")
        rig.exchange.positions.clear()
        rig.exchange.positions.update(holdings)
        rig.exchange.quote(**quotes)

    @pytest.mark.parametrize(("held", "price", "left"), [(2, 250, 2), (1, 250, 0), (2, 500, 2)])
    async def test_its_positions_decide_and_a_real_gap_fires_the_stop(self, autojump_clock, rig, held, price, left):
        await self.overnight(
            rig,
            plan("DO buy 1 shares @ ask", "STOP -10%", "EXIT spot < 400", ttl="+3d"),
            {"SPY": held},
            SPY=(price, price + 0.02),
        )
        async with rig.running():
            await trio.sleep(60)
            assert rig.exchange.positions["SPY"] == left
            assert ("mismatch" in rig.pod.blocks) == (price == 500)
            if (held, price) == (2, 250):
                rig.exchange.quote(SPY=(220, 220.02))
                await rig.until(lambda: not rig.exchange.positions["SPY"], within=5)
        assert rig.replays()

    async def test_in_paper_with_no_account_a_jump_like_a_split_is_no_result(self, autojump_clock, rig):
        await self.overnight(rig, plan("DO buy 1 shares @ ask", "STOP -10%", ttl="+3d"), {}, None, SPY=(250, 250.02))
        async with rig.running():
            await rig.until(lambda: "2 for 1 split" in rig.alerts)
        assert len(rig.outcome.fills) == 1 and rig.replays()

    async def test_options_that_have_split_keep_their_stop(self, autojump_clock, rig):
        old, new = "500C@2025-03-21", "250C@2025-03-21"
        rig.exchange.quote(**{old: (4, 4.1)})
        text = plan("USING 5dte", "DO buy 1 500 C @ ask", "STOP -50%", "EXIT spot < 400", ttl="+3d")
        await self.overnight(rig, text, {occ(new): 2}, SPY=(249.99, 250.01), **{new: (2, 2.1)})
        async with rig.running():
            await trio.sleep(60)
            assert not rig.pod.blocks
            rig.exchange.quote(**{new: (0.5, 0.6)})
            await rig.until(lambda: not rig.exchange.positions[occ(new)], within=5)
        assert rig.replays()

    async def test_options_of_the_owners_own_stay_apart_after_shares_split(self, autojump_clock, rig):
        call = "QQQ:400C@2025-03-21"
        rig.exchange.quote(QQQ=(399.99, 400.01), **{call: (4, 4.1)})
        rig.exchange.positions[occ(call)] = 3
        text = plan("DO buy 1 shares @ ask", ttl="+3d", budget="0.55R", name="shares")
        text += plan("USING signal QQQ exec QQQ 5dte", "DO buy 1 400 C @ ask", ttl="+3d", budget="0.45R")
        rig.write(text, book={"coverage": ["SPY", "QQQ"]})
        async with rig.running():
            await rig.until(lambda: len(rig.outcome.fills) == 2)
        rig.jump("2025-03-17 09:35")
        rig.exchange.positions["SPY"] = 2
        rig.exchange.quote(SPY=(249.99, 250.01))
        async with rig.running():
            await trio.sleep(180)
            assert rig.outcome.times("split") != []
            assert rig.pod.others == {occ(call): 3}
            assert rig.pod.blocks == {}

    GAP = plan("WHEN spot < prev-close - 20%", "DO buy 1 shares @ ask+0.05", budget="0.3R", name="gap", ttl="+3d")
    LEVEL = plan("WHEN spot > prev-close + 1%", "DO buy 1 shares @ ask+0.05", budget="0.3R", name="level", ttl="+3d")

    def fired(self, rig):
        return [each.plan for each in rig.outcome.result.fills]

    def friday_closed_at(self, rig, price):
        rig.history = as_ticks([("SPY", moment("15:59"), *[price] * 4, 100, price)], moment("16:00"))

    @pytest.mark.parametrize(("held", "history", "fires"), [(2, 500, "level"), (2, 250, "level"), (1, 500, "gap")])
    async def test_the_series_follow_the_account(self, autojump_clock, rig, held, history, fires):
        rig.write(plan("DO buy 1 shares @ ask", ttl="+3d") + self.GAP + self.LEVEL, book=ONCE)
        async with rig.running():
            await rig.until(lambda: rig.outcome.fills)
        rig.jump("2025-03-17 09:35")
        self.friday_closed_at(rig, history)
        rig.exchange.positions["SPY"] = held
        rig.exchange.quote(SPY=(259.99, 260.01))
        async with rig.running():
            await trio.sleep(60)
        assert self.fired(rig)[1:] == [fires]
        assert "afresh" not in rig.alerts
        assert rig.replays()

    @pytest.mark.parametrize(("price", "fires"), [(250, []), (510, ["level"]), (390, ["gap"])])
    @pytest.mark.parametrize("start", ["09:29", "09:35"])
    async def test_with_nothing_held_a_jump_like_a_split_fires_nothing(self, autojump_clock, rig, price, fires, start):
        rig.write((self.GAP + self.LEVEL).replace("0.3R", "0.6R"), book=ONCE)
        rig.jump(f"2025-03-17 {start}")
        self.friday_closed_at(rig, 500)
        rig.exchange.quote(SPY=(price - 0.01, price + 0.01))
        async with rig.running():
            await trio.sleep(150)
        assert self.fired(rig) == fires
        assert rig.alerts.count("2 for 1 split") == (not fires)
        assert rig.replays()

    @pytest.mark.parametrize(("held", "left"), [(25, 2), (15, 1), (105, 10)])
    async def test_a_reverse_split_of_an_odd_lot_goes_by_its_price(self, autojump_clock, rig, held, left):
        text = plan(f"DO buy {held} shares @ ask", "STOP -10%", budget="60R", ttl="+3d")
        rig.exchange.buying_power = 10**6
        rig.write(text, book={"budget": "60R", "rearm": "once"})
        async with rig.running():
            await rig.until(lambda: rig.held == {"SPY": held})
        rig.jump("2025-03-17 09:35")
        rig.exchange.positions["SPY"] = left
        rig.exchange.quote(SPY=(5199, 5200))
        async with rig.running():
            await trio.sleep(60)
            assert [(each.new, each.old) for each in rig.outcome.events("split")] == [(1, 10)]
            assert (rig.held, rig.pod.blocks) == ({"SPY": left}, {})
            rig.exchange.quote(SPY=(4000, 4001))
            await rig.until(lambda: not rig.exchange.positions["SPY"], within=5)

    async def through_the_night(self, rig, told_at, more):
        """It holds a call from the 12th, with no restart. The 14th opens at 260, after two for one."""
        old, new = "500C@2025-03-21", "250C@2025-03-21"
        rig.exchange.quote(**{old: (4, 4.1)})
        rig.write(plan("USING 5dte", "DO buy 1 500 C @ ask", ttl="+5d") + more, book=ONCE)
        rig.jump("2025-03-12 15:58")
        stops = {"12 16:20": 5, "13 09:29:50": 20, "13 15:59": 90, "13 16:20": 5, "14 09:29": 100, told_at: 90}
        async with rig.running():
            await trio.sleep(100)
            for when, seconds in sorted(stops.items()):
                rig.jump(f"2025-03-{when}")
                if when == "14 09:29":
                    rig.exchange.quote(SPY=(259.99, 260.01), **{new: (2, 2.1), old: (0, 0)})
                if when == told_at:
                    rig.exchange.positions.update({occ(old): -1, occ(new): 2})
                await trio.sleep(seconds)
            assert (rig.held["250C"], rig.pod.blocks) == (2, {})
        assert rig.replays()

    @pytest.mark.parametrize("told_at", ["13 20:30", "14 04:00"])
    async def test_a_split_that_is_told_in_the_night_divides_the_series(self, autojump_clock, rig, told_at):
        await self.through_the_night(rig, told_at, self.GAP + self.LEVEL)
        assert self.fired(rig) == ["p", "level"]

    async def test_shares_that_were_bought_after_it_are_not_split_again(self, autojump_clock, rig):
        await self.through_the_night(
            rig, "14 09:31", plan("WHEN spot < 300", "DO buy 1 shares @ 261", name="b", ttl="+5d")
        )
        assert rig.held["SPY"] == rig.exchange.positions["SPY"] == 1
