"""Small histories whose results can be worked out on paper, each under the default fills."""

import pytest

import kestrel
from kestrel_runtime.base.refusal import KestrelError
from tests.history.test_splits import ONCE, holding, told
from tests.support.harness import plan

DEFAULTS = dict.fromkeys(["latency", "fee", "stale_after"])
HALF_HOURS = [f"{minute // 60:02}:{minute % 60:02}" for minute in range(570, 961, 30)]
FIVE_MINUTES = [f"{minute // 60:02}:{minute % 60:02}" for minute in range(570, 960, 5)]


def three_days(*rows):
    days = zip(("2025-03-12", "2025-03-13", "2025-03-14"), rows, strict=True)
    return "".join(f"day {day}\n" + "".join(f"{time} {row}\n" for time in HALF_HOURS) for day, row in days)


class TestTwoForOne:
    SHARES = three_days("SPY 100", "SPY 50", "SPY 50")
    PUTS = three_days(
        "SPY 100 | 100C@2025-03-14 1.95 2.05 | 100P@2025-03-14 1.95 2.05",
        "SPY 50 | 50C@2025-03-14 0.75 0.85 | 50P@2025-03-14 0.75 0.85",
        "SPY 50 | 50C 0.25 0.35 | 50P 0.25 0.35",
    )
    PUT = plan("WHEN time >= 10:00", "DO buy 1 atm P @ ask", ttl="expiry")

    def test_shares_lose_only_the_spread(self, sim):
        run = sim(holding("STOP -10%"), self.SHARES, book=ONCE, fills=DEFAULTS, source=told(splits=2))
        assert run.result.pnl == -3  # 100 at 100.01, and 200 at 49.99
        assert run.result.complete is True

    def test_untold_they_are_no_result_and_fire_no_stop(self, sim):
        run = sim(holding("STOP -10%"), self.SHARES, book=ONCE, fills=DEFAULTS)
        assert [each.reason for each in run.result.fills] == ["entry"]
        assert run.result.complete is False

    def test_a_put_becomes_two_at_half_the_strike_and_gains_nothing(self, sim):
        run = sim(self.PUT, self.PUTS, book=ONCE, fills=DEFAULTS, source=told(splits=2))
        assert [each.split()[-5:-1] for each in run.fills] == [
            ["buy", "1", "100P", "2.05"],
            ["sell", "2", "50P", "0.25"],
        ]
        assert run.result.pnl == -156.95  # -205 + 50, and three fees of 0.65
        assert run.result.complete is True

    def test_untold_it_is_unsettled(self, sim):
        run = sim(self.PUT, self.PUTS, book=ONCE, fills=DEFAULTS)
        assert len(run.events("unsettled")) == 1
        assert run.result.complete is False
        assert run.result.pnl <= 0


@pytest.mark.parametrize(("source", "pnl"), [(told(dividends=2), 0), ({}, -200)])
def test_a_dividend_makes_up_the_fall_that_it_causes(sim, source, pnl):
    tape = three_days("SPY 100 100", "SPY 98 98", "SPY 98 98")
    assert sim(holding(), tape, book=ONCE, fills=DEFAULTS, source=source).result.pnl == pnl


def five_minute_bars(header, before, at_ten, after):
    rows = (f"2025-03-14 {x},{before if x < '10:00' else after if x > '10:00' else at_ten}" for x in FIVE_MINUTES)
    return "\n".join([header, *rows])


def test_a_bar_that_opens_under_the_stop_and_then_reaches_the_tp_is_a_loss(sim):
    tape = five_minute_bars("ts,open,high,low,close", "100,100.1,99.9,100", "96,104,95,103", "103,103.1,102.9,103")
    text = plan("WHEN time >= 09:40", "DO buy 100 shares @ ask", "TP +3%", "STOP -2%", budget="11R")
    run = sim(text, tape, book=ONCE, fills=DEFAULTS, source={"symbol": "SPY", "stamp": "start"})
    assert (run.result.fills[1].reason, run.result.fills[1].price) == ("stop", pytest.approx(96, abs=0.011))


class TestBarsWhoseCloseIsCalledLast:
    BARS = five_minute_bars("Time,Open,High,Low,Last", "100,100.1,99.9,100", "100,105,100,105", "105,105.1,104.9,105")
    CALLS = "\n".join(f"{x} 100C {'0.95 1.00' if x < '10:05' else '5.10 5.15'}" for x in FIVE_MINUTES)

    def run(self, sim, stamp):
        path = sim.write(plan("WHEN spot > 104", "DO buy 1 100 C @ ask"), self.CALLS, fills=DEFAULTS)
        path.with_name("bars.csv").write_text(self.BARS)
        bars = f'[[tape]]\npath = "bars.csv"\nsymbol = "SPY"\ntimezone = "America/New_York"\n{stamp}\n'
        path.write_text(path.read_text().replace("[fills]", f"{bars}[fills]"))
        return kestrel.run(path)

    def test_they_need_their_stamp(self, sim):
        with pytest.raises(KestrelError) as refused:
            self.run(sim, "")
        assert "stamp" in refused.value.hint

    def test_a_call_is_bought_only_after_the_bar_has_ended(self, sim):
        assert self.run(sim, 'stamp = "start"').pnl == -6.3  # 5.15 for 5.10, and two fees of 0.65
