"""Holdings, the arithmetic of a proposal, claims and statements."""

from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kestrel import KestrelError
from kestrel_runtime.supervision import rebalance
from kestrel_runtime.supervision.events import Holdings
from tests.decks import TRADES, statement

ONE = 10**6
START = {"BND": 260, "NVDA": 160, "VTI": 150, "cash": 4000}
DONE = {"BND": 342, "NVDA": 120, "VTI": 150, "cash": 4000 + 8000 - 5986}


@st.composite
def portfolios(draw):
    symbols = [f"S{n}" for n in range(draw(st.integers(1, 6)))]
    prices = {each: draw(st.integers(1, 10**6)) * 10**4 for each in symbols}
    amounts = st.integers(0, 10**4).map(lambda whole: whole * ONE) | st.integers(0, 10**10)
    holdings = Holdings(draw(st.integers(1, 10**12)), {each: draw(amounts) for each in symbols})
    cuts = [0, *sorted(draw(st.lists(st.integers(0, 10**4), min_size=len(symbols), max_size=len(symbols)))), 10**4]
    return holdings, prices, {name: (cuts[n + 1] - cuts[n]) * 10**4 for n, name in enumerate([*symbols, "cash"])}


def exact(holdings, prices):
    return {each: Fraction(holdings.shares.get(each, 0) * prices[each], ONE) for each in prices} | {
        "cash": holdings.cash
    }


@given(portfolios())
def test_trades_keep_the_value_borrow_nothing_and_only_move_toward_the_target(case):
    holdings, prices, target = case
    trades = rebalance.trades(holdings, prices, target)
    before, after = exact(holdings, prices), exact(rebalance.after(holdings, trades), prices)
    total = sum(before.values())
    assert abs(sum(after.values()) - total) <= len(trades) and min(after.values()) >= 0
    assert len({each.symbol for each in trades}) == len(trades)
    for each in trades:
        wanted = total * target[each.symbol] / (100 * ONE)
        assert abs(after[each.symbol] - wanted) <= abs(before[each.symbol] - wanted) + 2
        assert each.notional == int(Fraction(each.qty * prices[each.symbol], ONE))
        assert each.qty % ONE == 0 or (each.side, each.qty) == ("sell", holdings.shares[each.symbol])
    # Each holding misses by no more than the roundings of all of them, and the hundredths that count as no change.
    slack = 2 * sum(prices.values()) + len(prices) * total / 10**4
    assert all(abs(after[each] - total * target[each] / (100 * ONE)) <= slack for each in prices)


@given(portfolios())
def test_weights_add_up_to_100_and_repeating_them_trades_nothing(case):
    holdings, prices, _ = case
    amounts = rebalance.values(holdings, prices)
    weights = rebalance.weights(amounts)
    assert sum(weights.values()) == 100 * ONE
    assert all(
        abs(weights[each] - Fraction(100 * ONE * amounts[each], sum(amounts.values()))) < 10**4 for each in amounts
    )
    assert rebalance.trades(holdings, prices, weights) == []


EXPORTS = {
    "titles, totals and dollar signs": """"Positions for account ...123 as of 09:00 AM ET, 2025/03/14"

"Symbol","Description","Qty (Quantity)","Price","Mkt Val (Market Value)",
"BND","BOND ETF","260","$73.00","$18,980.00",
"NVDA","CHIPS, INC","160","$200.00","$32,000.00",
"VTI","ALL","150","$300.00","$45,000.00",
"Cash & Cash Investments","--","--","--","$4,000.00",
"Account Total","--","--","--","$99,980.00",
""",
    "two accounts, a money fund and disclaimers": """Account Number,Symbol,Description,Quantity,Last Price,Current Value
X1,SPAXX**,HELD IN MONEY MARKET,,,$4100.00,
X1,NVDA,CHIPS,100,$200,$20000,
X2,NVDA,CHIPS,60.000,$200,$12000,
X2,BND,BONDS,260,$73,$18980,
X2,VTI,ALL,150,$300,$45000,
X2,Pending Activity,,,,($100.00),

"The data in this spreadsheet is provided, as is, for your use."
""",
    "transactions below": """Account Number,Investment Name,Symbol,Shares,Share Price,Total Value,
1,FEDERAL MONEY MARKET,VMFXX,4000,1,4000,
1,BONDS,BND,260,73,18980,
1,CHIPS,NVDA,160,200,32000,
1,ALL,VTI,150,300,45000,

Account Number,Trade Date,Transaction Type,Symbol,Shares,Share Price,
1,2025-03-01,Buy,NVDA,10,180,
""",
    "a European spreadsheet": "\ufeffTICKER;QTY\r\n\r\nbnd;260,0\r\n nvda ;160\r\n;\r\nvti;150\r\ncash;4.000,00\r\n",
}


@pytest.mark.parametrize("how", EXPORTS)
def test_holdings_as_brokers_export_them(deck, how):
    Path("holdings.csv").write_bytes(EXPORTS[how].encode())
    assert (deck.shares(), deck.portfolio()["left_out"]) == (START, [])


def test_what_is_not_shares_is_named_and_an_exports_price_is_only_a_placeholder(deck):
    rows = "CASH,10,80\nBRK B,2,500\nNVDA 03/21/2025 200.00 C,1,5\n912828XG0,1000,99\nTSLA,-5,250"
    Path("holdings.csv").write_text(f"Symbol,Quantity,Price\n{rows}")
    view = deck.portfolio()
    assert [(each["symbol"], each["value"], each["source"]) for each in view["holdings"]] == [
        ("BRK.B", 1000, "placeholder"),
        ("CASH", 800, "placeholder"),
    ]
    assert ([each[:4] for each in view["left_out"]], view["live"]) == (["NVDA", "9128", "TSLA"], False)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Symbol,Quantity\nNVDA,1,200", "line 2: it does not have the header's number"),
        ("Symbol,Quantity\nNVDA,1O", "not a number"),
        ("Symbol,Quantity\nNVDA,\nVTI,1", "NVDA has no quantity"),
        ("Symbol;Quantity\nNVDA;1.200", "thousands"),
        ("Name,Amount\nNVDA,1", "no header with these columns: symbol, quantity"),
        ("Symbol,Quantity\n", "from 1 to 500"),
    ],
)
def test_bad_holdings_are_refused_with_their_line(deck, text, words):
    Path("holdings.csv").write_text(text)
    with pytest.raises(KestrelError, match=words):
        deck.portfolio()


def findings(deck, *rows, **options):
    return [(each["finding"], *each["fills"]) for each in deck.reconcile(statement(*rows, **options))["findings"]]


def test_a_report_counts_once_and_only_inside_what_was_approved(deck):
    deck.sweep()
    with pytest.raises(KestrelError, match="pending, and not approved"):
        deck.fill("a", *TRADES[0])
    deck.approved()
    assert [deck.fill("a", "NVDA", "sell", 30, 200)["repeated"] for _ in range(2)] == [False, True]
    for name, trade, words in (
        ("a", ("NVDA", "sell", 5, 200), "other details"),
        ("b", ("NVDA", "sell", 11, 200), "has 10 of that left"),
        ("b", ("NVDA", "buy", 1, 200), "has 0"),
        ("b", ("VTI", "sell", 1, 200), "has 0"),
        ("b", ("NVDA", "sell", 1, 20000), "far from the 200.00"),
        ("b", ("NVDA", "sell", -1, 200), "above zero"),
    ):
        with pytest.raises(KestrelError, match=words):
            deck.fill(name, *trade)
    assert (len(deck.proposal(1)["fills"]), deck.statuses(), deck.shares()) == (1, ["executed"], START)


class TestStatements:
    @pytest.fixture(autouse=True)
    def executed(self, deck):
        deck.approved()
        deck.fill("a", *TRADES[0])
        deck.fill("b", *TRADES[1])

    def test_a_statement_verifies_settles_and_counts_once(self, deck):
        assert findings(deck, *TRADES) == [("verified", "a"), ("verified", "b")]
        assert (findings(deck, *TRADES), deck.statuses(), deck.shares()) == ([], ["settled"], DONE)

    def test_split_fills_are_compared_in_total(self, deck):
        rows = ("NVDA", "Sell", 15, 199.5), ("NVDA", "Sell", 25, 200.3), ("BND", "YOU BOUGHT BOND ETF", 82, 73)
        assert (sorted(findings(deck, *rows)), deck.shares()) == ([("verified", "a"), ("verified", "b")], DONE)

    def test_the_statement_is_believed_and_a_missing_fill_may_yet_appear(self, deck, cli):
        assert findings(deck, ("NVDA", "Sell", 35, 199, 1.5)) == [("different", "a"), ("missing", "b")]
        assert (deck.shares(), deck.statuses()) == ({**START, "NVDA": 125, "cash": 4000 + 6965 - 1.5}, ["executed"])
        assert cli("deck", "reconcile", "deck.toml", "statement.csv").exit_code == 1
        assert (findings(deck, TRADES[1]), deck.statuses()) == ([("verified", "b")], ["settled"])

    def test_a_trade_from_before_the_approval_verifies_nothing(self, deck):
        assert findings(deck, *TRADES, day="03/13/2025") == [("missing", "a"), ("missing", "b")]

    def test_a_trade_that_nobody_reported_is_named_and_booked_once(self, deck):
        findings(deck, *TRADES)
        assert findings(deck, ("VTI", "Buy", 2, 300), ("VTI", "Dividend", 1, 1), day="03/17/2025") == [("unclaimed",)]
        assert findings(deck, ("VTI", "Buy", 2, 300), day="2025-03-17") == []
        assert deck.shares() == {**DONE, "VTI": 152, "cash": DONE["cash"] - 600}

    def test_a_fresh_export_that_has_the_fills_is_not_charged_for_them_again(self, deck):
        Path("holdings.csv").write_text("Symbol,Quantity\n" + "".join(f"{key},{qty}\n" for key, qty in DONE.items()))
        assert (findings(deck, *TRADES), deck.shares()) == ([("verified", "a"), ("verified", "b")], DONE)

    def test_the_next_draft_allows_for_fills_that_await_a_statement(self, deck):
        deck.at("10:30")
        assert "needs no trade" in deck.sweep()["watches"][0]["reason"]

    def test_statements_that_split_or_round_a_trade_otherwise_count_it_once(self, deck):
        assert findings(deck, ("NVDA", "Sell", 15, 200), TRADES[1]) == [("verified", "b"), ("different", "a")]
        assert findings(deck, ("NVDA", "Sell", 15, 200), ("NVDA", "Sell", 25, 200)) == [("verified", "a")]
        assert (findings(deck, ("NVDA", "Sell", 40, 200.0049), TRADES[1]), deck.shares()) == ([], DONE)

    def test_an_own_trade_at_another_price_is_not_taken_for_the_claim(self, deck):
        rows = [("NVDA", "Sell", *each) for each in ((100, 190), (15, 200), (25, 200))]
        assert sorted(findings(deck, *rows, TRADES[1])) == [("unclaimed",), ("verified", "a"), ("verified", "b")]

    def test_an_earlier_statement_does_not_have_the_same_trades_drafted_again(self, deck):
        findings(deck, ("VTI", "Buy", 1, 300), day="03/10/2025")
        deck.at("10:30")
        assert "needs no trade" in deck.sweep()["watches"][0]["reason"]

    @pytest.mark.parametrize(
        ("edits", "more"), [([("BND,260", "BND,260.8")], 0.8), ([("NVDA,160", "NVDA,150"), ("4000", "6000")], 0)]
    )
    def test_an_export_that_has_part_of_a_trade_gets_the_rest(self, deck, edits, more):
        for each in edits:
            deck.edit(*each, "holdings.csv")
        findings(deck, *TRADES)
        assert deck.shares() == {**DONE, "BND": 342 + more}

    def test_an_edited_old_export_does_not_undo_them(self, deck):
        findings(deck, *TRADES)
        deck.edit("4000", "4001", "holdings.csv")
        with pytest.raises(KestrelError, match="lacks the reconciled trades in BND, NVDA"):
            deck.portfolio()


def test_a_statement_that_comes_before_the_report_counts_once(deck):
    deck.approved()
    findings(deck, *TRADES)
    assert [deck.fill(name, *each)["status"] for name, each in zip("ab", TRADES, strict=True)] == ["settled"] * 2
    deck.at("10:30")
    assert (deck.shares(), "needs no trade" in deck.sweep()["watches"][0]["reason"]) == (DONE, True)


@pytest.mark.parametrize(
    "text",
    [
        "Account,Symbol,Quantity\nIRA,NVDA,100\nTaxable,NVDA,60\nTotal,NVDA,160\nIRA,USD,4000",
        "Symbol,Position,LevelOfDetail\nNVDA,160,SUMMARY\nNVDA,100,LOT\nNVDA,60,LOT\nCash,4000,",
        "Symbol,Quantity\nNVDA,160\nCash,4000\nCash & Cash Equivalents Total,4000\nSymbol,Date/Time,Qty\nNVDA,x,60",
        "Symbol,Side,Type,Qty\nNVDA,long,Stock,160\nNVDA,long,Call,5\nTSLA,short,Stock,50\nCash,,,4000",
    ],
)
def test_totals_lots_trades_shorts_and_options_are_not_counted_as_shares(deck, text):
    Path("holdings.csv").write_text(text)
    assert deck.shares() == {"NVDA": 160, "cash": 4000}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Date,Way,Symbol,Qty,Price\n03/14/2025,Sell,X,4,2", "a buy or a sale"),
        ("Date,B/S,Symbol,Qty,Price\n03/14/2025,Buy,X,-4,2", "reverses"),
    ],
)
def test_a_statement_that_could_be_read_backward_is_refused(deck, text, words):
    Path("s.csv").write_text(text)
    with pytest.raises(KestrelError, match=words):
        deck.reconcile(Path("s.csv"))
