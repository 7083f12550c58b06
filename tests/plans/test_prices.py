"""Strikes, prices, quantities and fair value."""

import math

import numpy as np
import pytest

from kestrel_runtime.market import black76
from tests.support.harness import plan, short


def black(spot, strike, vol, hours, right="C"):
    """The textbook formula."""
    spread = vol * math.sqrt(hours / (365 * 24))
    d1 = math.log(spot / strike) / spread + spread / 2
    call = spot * (1 + math.erf(d1 / 2**0.5)) / 2 - strike * (1 + math.erf((d1 - spread) / 2**0.5)) / 2
    return call if right == "C" else call - spot + strike


def chain(time="10:00", spot=500.0, hours=6, vol=0.3, strikes=range(490, 511)):
    prices = [(f"{k}{right}", black(spot, k, vol, hours, right)) for k in strikes for right in "CP"]
    return f"{time} SPY {spot} | " + " | ".join(
        f"{name} {max(0, mid - 0.01):.4f} {mid + 0.01:.4f}" for name, mid in prices
    )


def sent(sim, ticket, tape, *lines, **options):
    return sim(plan(f"DO {ticket}", *lines), tape, **options).events("order_sent")[0]


def fair(sim, contract, tape, when="10:00"):
    """The fair value that an entry's receipt gives, or the refusal."""
    run = sim(
        plan(f"WHEN time >= {when}", f"DO buy 1 {contract} @ max(fair, 0.01)", budget="5R"), tape, book={"budget": "5R"}
    )
    return run.events("order_sent")[0].receipts[0] if run.events("order_sent") else run.refusals


@pytest.mark.parametrize(
    ("price", "limit"),
    [
        ("bid", 1.00),
        ("ask", 1.21),
        ("mid", 1.10),
        ("last", 1.07),
        ("join", 1.00),
        ("improve", 1.01),
        ("intrinsic", 0.50),
        ("fair", 1.16),  # 0.50 and the put's mid of 0.66
        ("1.03", 1.03),
        ("bid+3c", 1.03),
        ("ask - 0.05", 1.16),
        ("bid-10%", 0.90),
        ("lean(bid, fair, 0.5)", 1.08),
        ("min(fair, mid)", 1.10),
        ("max(fair, mid, bid)+1c", 1.17),
        ("ask cap fair", 1.16),
        ("bid floor 1.05", 1.05),
    ],
)
def test_price_anchors(sim, price, limit):
    tape = "10:00 SPY 500.5 | 500C 1.00 1.21 | 500C last 1.07 | 500P 0.64 0.68"
    assert sent(sim, f"buy 1 500 C @ {price}", tape).limit == round(limit * 1e6)


@pytest.mark.parametrize(
    ("price", "credit"),
    [
        ("bid", 0.70),
        ("ask", 0.90),
        ("mid", 0.80),
        ("fair-3c", 0.77),
        ("join", 0.90),
        ("improve", 0.89),
        ("bid floor 0.85", 0.85),
    ],
)
def test_a_credit_is_sold_at_a_positive_price(sim, price, credit):
    order = sent(
        sim, f"sell 1 500 P, buy 1 wing 5 P @ credit {price}", "10:00 SPY 501 | 500P 1.00 1.10 | 495P 0.20 0.30"
    )
    assert order.limit == -round(credit * 1e6)


@pytest.mark.parametrize(
    ("spot", "strike", "chosen"),
    [
        (500.4, "atm C", "500C"),
        (500.5, "atm C", "500C"),
        (500.51, "atm P", "501P"),
        (500, "+2 C", "502C"),
        (500, "-3 C", "497C"),
        (500, "+1 P", "501P"),
        (500, "505 C", "505C"),
        (500, "16d C", "504C"),  # one standard deviation is 3.93
        (500, "16d P", "496P"),
        (500, "70d C", "498C"),
        (500, "~0.50 C", "503C"),  # worth 0.51
        (500, "~3.50 P", "503P"),
    ],
)
def test_strikes(sim, spot, strike, chosen):
    assert short(sent(sim, f"buy 1 {strike} @ ask", chain(spot=spot)).package.legs[0].symbol) == chosen


def test_only_strikes_seen_so_far_are_listed(sim):
    tape = "10:00 SPY 500 | 505C 0.10 0.12 \n 10:01 SPY 500 | 500C 1.00 1.10"
    assert sim(plan("DO buy 1 atm C @ ask"), tape).fills[0] == "10:00 buy 1 505C 0.12 entry"


def test_a_ticket_waits_until_it_can_be_priced_and_says_why_once(sim):
    tape = "10:00 SPY 500 | 505C 0.10 0.12 \n 10:01 SPY 500 \n 10:02 SPY 500 | 500C 1.00 1.10"
    run = sim(plan("DO buy 1 500 C @ ask"), tape)
    assert (run.refusals, run.fills[0]) == (["no_strike"], "10:02 buy 1 500C 1.10 entry")


@pytest.mark.parametrize(
    ("using", "expiry"),
    [("exec SPY", "250317"), ("1dte", "250317"), ("4dte", "250321"), ("0dte", None), ("30dte", None)],
)
def test_expiries(sim, using, expiry):
    tape = "10:00 SPY 500 | 500C@2025-03-21 2 2.1 | 500C@2025-03-17 1 1.1"
    run = sim(plan(f"USING {using}", "DO buy 1 atm C @ ask"), tape)
    assert [fill.symbol[3:9] for fill in run.result.fills[:1]] == ([expiry] if expiry else [])
    assert run.refusals == ([] if expiry else ["no_expiry"])


def test_a_plan_may_read_one_symbol_and_trade_another(sim):
    tape = "10:00 SPY 500 | VIX last 18 | 500P 1 1.1 \n 10:01 VIX last 21"
    assert (
        sim(plan("USING signal VIX", "WHEN spot > 20", "DO buy 1 atm P @ ask"), tape).fills[0]
        == "10:01 buy 1 500P 1.10 entry"
    )


@pytest.mark.parametrize(
    ("ticket", "qty"),
    [
        ("buy max 500 C @ ask", 8),  # 1000 // 111.30
        ("buy 0.3R 500 C @ ask", 2),
        ("buy max shares @ ask", 1),  # shares count at their full price
        ("sell max 500 C, buy 1 502 C @ credit bid", 7),  # (2.00 - 0.60) * 100 + 2.60
        ("buy 0.2R 500 C, sell 0.2R 502 C @ debit ask", 2),  # 0.75 * 100 + 2.60
        ("buy 2 500 C, sell 4 501 C, buy 2 502 C @ debit ask", 2),
    ],
)
def test_quantities(sim, ticket, qty):
    tape = "10:00 SPY 500 | 500C 1.00 1.10 | 501C 0.60 0.65 | 502C 0.35 0.40"
    run = sim(plan(f"DO {ticket}"), tape, fills={"fee": 0.65})
    assert run.events("order_sent")[0].qty == qty
    assert run.notices[:1] != ["clamped"]


def test_a_risk_that_buys_nothing_is_refused(sim):
    assert sim(plan("DO buy 0.1R 500 C @ ask"), "10:00 SPY 500 | 500C 1.00 1.10").refusals == ["over_budget"]


class TestFair:
    def test_two_hours_before_expiry_at_20_percent_it_is_about_60_cents(self, sim):
        receipt = fair(sim, "500 C", chain("10:00", hours=6, vol=0.2) + "\n14:00 SPY 500", when="14:00")
        assert receipt.value / 1e6 == pytest.approx(0.603, abs=0.001)
        assert receipt.volatility / 1e6 == pytest.approx(20, abs=0.01)
        spot = np.array([500.0])
        assert black76.call_delta(spot, 500, np.array([0.2 * math.sqrt(2 / 8760)]))[0] == pytest.approx(0.5, abs=0.001)

    def test_nothing_divides_by_zero_at_expiry(self, sim):
        tape = (
            chain("15:59", hours=1 / 60)
            .replace("SPY 500.0", "XSP last 500")
            .replace("| 4", "| XSP:4")
            .replace("| 5", "| XSP:5")
        )
        holds = plan("DO buy 1 499 C @ ask", "STOP -90%", "EXIT iv > 500% OR pnl < -5", ttl="expiry")
        run = sim(holds, f"{tape} \n 16:00 XSP last 500 \n 16:01 XSP last 500", book={"coverage": ["XSP"]})
        assert (len(run.fills), run.events("settled")[0].net) == (1, 1_000_000)

    @pytest.mark.parametrize(("contract", "right"), [("498 C", "C"), ("503 C", "C"), ("503 P", "P")])
    def test_it_follows_spot_between_option_quotes(self, sim, contract, right):
        receipt = fair(sim, contract, chain() + "\n10:30 SPY 501.2", when="10:30")
        assert receipt.value / 1e6 == pytest.approx(black(501.2, int(contract[:3]), 0.3, 5.5, right), abs=0.001)

    def test_an_in_the_money_quote_is_ignored(self, sim):
        receipt = fair(sim, "495 C", "10:00 SPY 500 | 495C 4.00 4.40 | 495P 0.20 0.22")
        assert (receipt.value, receipt.quotes) == (5_210_000, ("SPY250314P00495000",))

    def test_a_strike_without_a_sane_quote_is_read_from_its_neighbours(self, sim):
        receipt = fair(sim, "497 C", chain() + " | 497P 0.05 10.00")
        assert receipt.value / 1e6 == pytest.approx(black(500, 497, 0.3, 6), abs=0.001)
        assert list(map(short, receipt.quotes)) == ["496P", "498P"]

    def test_no_bid_and_an_ask_of_five_cents_is_worth_nothing(self, sim):
        assert fair(sim, "510 C", "10:00 SPY 500 | 510C 0 0.05").value == 0
        assert fair(sim, "490 C", "10:00 SPY 500 | 490C 9.8 10.1 | 490P 0 0.05").value == 10_000_000

    @pytest.mark.parametrize("quotes", ["495C 5.10 5.30", "495C 5.10 5.30 | 495P 0 0.06"])
    def test_without_such_quotes_it_is_unknown_and_never_mid(self, sim, quotes):
        assert fair(sim, "495 C", f"10:00 SPY 500 | {quotes}") == ["price_unknown"]

    def test_implied_volatility_is_recovered_from_minutes_to_years(self):
        cases = [
            (k, vol, hours)
            for k in (300, 480, 499, 500, 505, 900)
            for vol in (0.05, 0.3, 2)
            for hours in (0.05, 6, 17520)
        ]
        cases = [
            (k, vol, hours, value)
            for k, vol, hours in cases
            if (value := black(500, k, vol, hours, "C" if k >= 500 else "P")) > 0.004
        ]
        strikes, vols, hours, values = (np.array(column, float) for column in zip(*cases, strict=True))
        assert len(cases) > 25
        assert black76.implied_spread(np.full(len(cases), 500.0), strikes, values) / np.sqrt(
            hours / 8760
        ) == pytest.approx(vols, rel=1e-6)
