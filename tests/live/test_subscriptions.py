"""A feed of 80 options reaches the strikes and expiries that tickets name, among thousands."""

from math import log, sqrt
from statistics import NormalDist

import pytest
import trio

from tests.support.harness import occ, plan
from tests.support.live.direct import DirectSource
from tests.support.live.rig import Rig

WEEK, QUARTER = "2025-03-21", "2025-06-12"
DAYS = {"2025-03-14": 0.25, WEEK: 7.25, QUARTER: 90.25}


def chain(expiry, forward):
    """Black's prices at a volatility of 20%."""
    spread, normal = 0.2 * sqrt(DAYS[expiry] / 365), NormalDist().cdf
    for strike in range(380, 580):
        d = log(forward / strike) / spread + spread / 2
        call = forward * normal(d) - strike * normal(d - spread)
        for right, value in (("C", call), ("P", call - forward + strike)):
            yield occ(f"{strike}{right}@{expiry}"), (max(0, round(value - 0.01, 2)), round(value + 0.01, 2))


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    rig.step = 1
    for expiry in DAYS:
        rig.exchange.quotes |= chain(expiry, 505 if expiry == QUARTER else 500)
    source = DirectSource(rig.exchange, rig.step)
    source.limit = 80
    rig.stream(source)
    return rig


def write(rig, text):
    rig.write(text, book={"budget": "120R"}, account=None)


def held(rig):
    return {leg.symbol for each in rig.pod.open_positions.values() if each.held for leg in each.package.legs}


# Ninety days out, the spread is 0.0995. A put of 5 delta is at 505 exp(0.0049 - 1.645 x 0.0995) = 430.9, and a call of
# 80 delta at 505 exp(0.0049 - 0.842 x 0.0995) = 466.7. Black's formula makes the 430 put worth 1.03, and the 429 0.98.
@pytest.mark.parametrize(
    ("ticket", "strikes"),
    [
        ("sell 1 5d P, buy 1 wing 25 P @ credit bid", ["431P", "406P"]),
        ("buy 1 ~1.00 P @ ask", ["429P"]),
        ("buy 1 80d C @ ask", ["467C"]),
        ("buy 1 -15% P, buy 1 +60 C @ debit ask", ["425P", "560C"]),
    ],
)
async def test_far_strikes_are_quoted(autojump_clock, rig, ticket, strikes):
    write(rig, plan("USING ~90dte", f"DO {ticket}", budget="9R"))
    async with rig.running():
        await rig.until(lambda: held(rig))
    assert held(rig) == {occ(f"{each}@{QUARTER}") for each in strikes}


async def test_each_leg_has_its_own_expiry(autojump_clock, rig):
    write(rig, plan("DO sell 1 -5% P 7dte, buy 1 same P ~80dte @ debit ask"))
    async with rig.running():
        await rig.until(lambda: held(rig))
    assert held(rig) == {occ(f"475P@{WEEK}"), occ(f"475P@{QUARTER}")}


async def test_a_sequel_waits_for_its_own_expiry_to_be_listed(autojump_clock, rig):
    first = plan("DO buy 1 shares @ ask", "EXIT spot > 500.5", "ON exit THEN q")
    write(rig, first + plan("USING ~80dte", "DO buy 1 atm C @ ask", name="q", budget="3R"))
    async with rig.running():
        await rig.until(lambda: held(rig) == {"SPY"})
        await trio.sleep(20)
        rig.exchange.quote(SPY=(500.99, 501.01))
        await rig.until(lambda: held(rig) - {"SPY"})
    assert held(rig) == {occ(f"501C@{QUARTER}")}


async def test_the_options_behind_an_iv_are_quoted(autojump_clock, rig):
    write(rig, plan("WHEN iv(10d P, 60dte) > 19% AND iv(7dte) < 21%", "DO buy 1 shares @ ask"))
    async with rig.running():
        await rig.until(lambda: held(rig))
    assert held(rig) == {"SPY"}


async def test_a_roll_out_has_quotes_in_the_expiry_after_the_one_held(autojump_clock, rig):
    rig.write(
        plan("DO buy 1 atm C @ ask", "ROLL WHEN spot > 500.5 out 1dte", budget="2R"),
        book={"budget": "2R"},
        account=None,
    )
    async with rig.running():
        await rig.until(lambda: held(rig))
        rig.exchange.quote(SPY=(501.99, 502.01), **{"500C": (2, 2.1)})
        await rig.until(lambda: held(rig) == {occ(f"502C@{WEEK}")})


async def test_a_roll_in_the_same_expiry_has_quotes_on_later_days(autojump_clock, rig):
    roll = "ROLL WHEN spot > 500.5 same expiry"
    rig.write(
        plan("USING 7dte", "DO buy 1 atm C @ ask", roll, budget="2R", ttl="+5d"), book={"budget": "2R"}, account=None
    )
    async with rig.running():
        await rig.until(lambda: held(rig))
    rig.jump("2025-03-17 10:00")
    rig.exchange.quote(SPY=(501.99, 502.01), **{"500C@2025-03-17": (2, 2.1)})
    async with rig.running():
        await rig.until(lambda: held(rig) == {occ(f"502C@{WEEK}")})
