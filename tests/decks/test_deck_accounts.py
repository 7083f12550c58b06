"""Holdings, the arithmetic of a proposal, claims and statements."""

import os
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kestrel import KestrelError
from kestrel_runtime.deck import rebalance
from kestrel_runtime.deck.events import Holdings
from tests.support.decks import TRADES, statement
from tests.support.harness import moment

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
@pytest.mark.slow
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


def test_what_is_not_shares_is_named_and_an_exports_price_is_only_a_placeholder(deck):
    rows = "CASH,10,80\nBRK B,2,500\nNVDA 03/21/2025 200.00 C,1,5\n912828XG0,1000,99\nTSLA,-5,250"
    Path("holdings.csv").write_text(f"Symbol,Quantity,Price\n{rows}")
    view = deck.portfolio()
    assert [(each["symbol"], each["value"], each["source"]) for each in view["holdings"]] == [
        ("BRK.B", 1000, "placeholder"),
        ("CASH", 800, "placeholder"),
    ]
    assert [each[:4] for each in view["left_out"]] == ["NVDA", "9128", "TSLA"]
    assert view["live"] is False


@pytest.mark.parametrize(("text", "value"), [("Symbol,Qty,Price\nNVDA,10,150", 1500), ("Symbol,Qty\nNVDA,10", None)])
def test_the_demos_prices_never_value_other_holdings(deck, cli, text, value):
    Path("holdings.csv").write_text(text)
    assert (deck.portfolio()["value"], deck.outcomes()["NVDA"]) == (value, "no-quote")
    for command in (["deck", "portfolio"], ["deck", "review"], ["supervise", "--once"]):
        assert "the demo's made-up prices" in cli(*command, "deck.toml").output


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


VERIFIED = [("verified", "a"), ("verified", "b")]


class TestStatements:
    @pytest.fixture(autouse=True)
    def executed(self, deck):
        deck.approved()
        deck.fill("a", *TRADES[0])
        deck.fill("b", *TRADES[1])

    def test_a_statement_verifies_settles_and_counts_once(self, deck):
        assert findings(deck, *TRADES) == findings(deck, *TRADES) == VERIFIED
        assert (deck.statuses(), deck.shares(), deck.unknown()) == (["settled"], DONE, "")

    def test_split_fills_are_compared_in_total(self, deck):
        rows = ("NVDA", "Sell", 15, 199.5), ("NVDA", "Sell", 25, 200.3), ("BND", "YOU BOUGHT BOND ETF", 82, 73)
        assert (sorted(findings(deck, *rows)), deck.shares()) == (VERIFIED, DONE)

    def test_a_mismatch_is_the_same_mismatch_each_time(self, deck, cli):
        path = statement(("NVDA", "Sell", 40, 199), TRADES[1])
        first, second = (cli("deck", "reconcile", "deck.toml", path) for _ in range(2))
        assert (first.exit_code, second.exit_code, second.output) == (1, 1, first.output)
        assert "was reported, and the statement has sell 40 NVDA at 199.00" in second.output
        assert (deck.proposal(1)["reason"], deck.shares()["cash"]) == ("the statement differs", DONE["cash"] - 40)

    @pytest.mark.parametrize("wrong", [(35, 200), (45, 200), (40, 199)])
    def test_a_corrected_statement_takes_the_place_of_the_first_which_never_comes_back(self, deck, wrong):
        first = ("NVDA", "Sell", *wrong), TRADES[1]
        assert ("different", "a") in findings(deck, *first)
        assert findings(deck, *TRADES) == findings(deck, *first) == VERIFIED
        assert (deck.shares(), deck.unknown(), deck.statuses()) == (DONE, "", ["settled"])

    @pytest.mark.parametrize("order", [(15, 25), (25, 15)])
    def test_two_statements_of_parts_of_a_day_add_up(self, deck, order):
        findings(deck, ("NVDA", "Sell", order[0], 200))
        assert "sale of" in deck.unknown()
        assert sorted(findings(deck, ("NVDA", "Sell", order[1], 200), TRADES[1])) == VERIFIED
        assert (deck.shares(), deck.unknown()) == (DONE, "")

    def test_a_statement_that_was_made_earlier_corrects_nothing_though_it_is_read_later(self, deck):
        deck.at("12:00")
        findings(deck, *TRADES)
        os.utime(path := statement(("NVDA", "Sell", 35, 200), TRADES[1]), ns=(moment("11:00"),) * 2)
        deck.reconcile(path)
        assert (deck.shares(), deck.unknown()) == (DONE, "")

    def test_the_mornings_statement_undoes_nothing_when_it_comes_last(self, deck):
        findings(deck, *TRADES)
        assert (findings(deck, TRADES[0]), deck.shares(), deck.unknown()) == (VERIFIED, DONE, "")

    @pytest.mark.parametrize(("word", "held"), [("--replace", 153), ("--add", 155)])
    def test_what_may_be_a_correction_or_another_trade_waits_for_a_persons_word(self, deck, cli, word, held):
        findings(deck, *TRADES)
        deck.at("2025-03-17 17:00")
        findings(deck, ("VTI", "Buy", 2, 300), day="03/17/2025")
        findings(deck, ("VTI", "Buy", 3, 301), day="03/17/2025")
        assert "two statements differ about VTI on 2025-03-17" in deck.unknown()
        assert "not known: two statements" in deck.sweep()["watches"][0]["reason"]
        for _ in range(2):
            cli("deck", "reconcile", "deck.toml", "statement.csv", word)
            assert (deck.shares()["VTI"], deck.unknown()) == (held, "")

    def test_a_fill_that_a_statement_lacks_is_not_believed(self, deck):
        assert findings(deck, TRADES[0]) == [("verified", "a"), ("missing", "b")]
        assert "purchase of 82 BND is not in a statement" in deck.unknown()
        deck.at("2025-03-17 17:00")
        Path("s.csv").write_text(statement(TRADES[0]).read_text() + "\n03/17/2025,Buy,VTI,1,$300,")
        deck.reconcile(Path("s.csv"))
        assert (deck.unknown(), deck.statuses(), deck.outcomes()["NVDA"]) == ("", ["lapsed"], "drafted")
        assert deck.proposal(1)["reason"].endswith("left: buy 82 BND")
        assert (deck.proposal(2)["unverified_fills"], deck.proposal(2)["trades"][-1]["shares"]) == (0, 82)

    def test_a_trade_that_the_broker_has_cancelled_is_taken_out_again(self, deck):
        findings(deck, *TRADES)
        deck.at("2025-03-17 17:00")
        bought = ("VTI", "Buy", 2, 300)
        findings(deck, bought, day="03/17/2025")
        findings(deck, bought, ("VTI", "Cancel Buy", 2, 300), day="03/17/2025")
        assert (deck.shares(), deck.unknown()) == (DONE, "")

    def test_a_statement_that_may_be_another_accounts_disproves_nothing(self, deck, cli):
        deck.at("2025-03-18 10:00")
        Path("s.csv").write_text(
            "Date,Action,Symbol,Quantity,Price,Amount\n03/03/2025,Interest,,,,1\n03/17/2025,Interest,,,,1"
        )
        deck.reconcile(Path("s.csv"))
        assert "be another account's" in deck.sweep()["watches"][0]["reason"]
        cli("deck", "reconcile", "deck.toml", "s.csv", "--replace")
        assert (deck.unknown(), deck.statuses()) == ("", ["lapsed"])

    def test_a_statement_stamped_on_a_western_clock_still_has_the_fills(self, deck):
        path = statement(("NVDA", "Sell", 15, 200), ("NVDA", "Sell", 25, 200), TRADES[1])
        path.write_text(f"{path.read_text()}\n\nDate downloaded 03/14/2025 7:30 am")
        assert {each["finding"] for each in deck.reconcile(path)["findings"]} == {"verified"}

    def test_an_old_export_that_is_edited_before_any_statement_drafts_nothing_twice(self, deck):
        deck.at("11:00")
        deck.export({**START, "cash": 4500})
        assert "still lacks what has happened to BND, NVDA" in deck.sweep()["watches"][0]["reason"]

    def test_a_missing_fill_may_yet_appear(self, deck):
        findings(deck, TRADES[0])
        assert (findings(deck, TRADES[1]), deck.statuses(), deck.shares()) == (VERIFIED, ["settled"], DONE)

    def test_a_trade_from_before_the_approval_verifies_nothing(self, deck):
        assert findings(deck, *TRADES, day="03/13/2025") == [("missing", "a"), ("missing", "b")]

    def test_a_trade_that_nobody_reported_is_named_and_booked_once(self, deck):
        findings(deck, *TRADES)
        deck.at("2025-03-17 17:00")
        for day in ("03/17/2025", "2025-03-17"):
            assert findings(deck, ("VTI", "Buy", 2, 300), day=day) == [("unclaimed",)]
        assert deck.shares() == {**DONE, "VTI": 152, "cash": DONE["cash"] - 600}

    def test_a_fresh_export_that_has_the_fills_is_not_charged_for_them_again(self, deck):
        deck.at("10:05")
        deck.export(DONE)
        assert deck.portfolio()["fills_awaiting_a_statement"] == 0
        assert (findings(deck, *TRADES), deck.shares(), deck.unknown()) == (VERIFIED, DONE, "")

    def test_the_next_draft_allows_for_fills_that_await_a_statement(self, deck):
        findings(deck, ("VTI", "Buy", 1, 300), day="03/10/2025")
        deck.at("10:30")
        assert "needs no trade" in deck.sweep()["watches"][0]["reason"]

    def test_statements_that_split_or_round_a_trade_otherwise_count_it_once(self, deck):
        assert findings(deck, ("NVDA", "Sell", 15, 200), TRADES[1]) == [("verified", "b"), ("different", "a")]
        assert sorted(findings(deck, ("NVDA", "Sell", 15, 200), ("NVDA", "Sell", 25, 200))) == VERIFIED
        assert findings(deck, ("NVDA", "Sell", 40, 200.0049), TRADES[1]) == VERIFIED
        assert (deck.shares(), deck.unknown()) == ({**DONE, "cash": pytest.approx(DONE["cash"], abs=0.2)}, "")

    def test_an_own_trade_at_another_price_is_not_taken_for_the_claim(self, deck):
        rows = [("NVDA", "Sell", *each) for each in ((100, 190), (15, 200), (25, 200))]
        assert sorted(findings(deck, *rows, TRADES[1])) == [("unclaimed",), *VERIFIED]

    def test_an_old_export_that_is_edited_does_not_quietly_undo_them(self, deck):
        findings(deck, *TRADES)
        deck.at("11:00")
        deck.export({**START, "cash": 4001})
        assert "lacks what has happened to BND, NVDA" in deck.unknown()
        deck.at("11:01")
        deck.export({**START, "cash": 4001})
        assert deck.unknown() == ""

    def test_reinvested_dividends_are_paid_for_and_a_money_fund_is_cash(self, deck):
        rows = (
            "YOU SOLD NVIDIA (NVDA),NVDA,NVIDIA,-40,200,8000",
            "YOU BOUGHT BOND FUND (BND),BND,BOND FUND,82,73,-5986",
            "REINVESTMENT GOVERNMENT MONEY MARKET (SPAXX),SPAXX,GOVERNMENT MONEY MARKET,12.34,1,-12.34",
            "DIVIDEND RECEIVED GOVERNMENT MONEY MARKET (SPAXX),SPAXX,GOVERNMENT MONEY MARKET,0.000,,12.34",
            "REINVESTMENT INDEX FUND (VTI),VTI,INDEX FUND,0.5,300,-150",
            "DIVIDEND RECEIVED INDEX FUND (VTI),VTI,INDEX FUND,0.000,,150",
        )
        head = "Run Date,Action,Symbol,Description,Quantity,Price ($),Amount ($)"
        Path("s.csv").write_text("\n".join([head, *(f"03/14/2025,{row}" for row in rows)]))
        assert [each["finding"] for each in deck.reconcile(Path("s.csv"))["findings"]] == ["verified"] * 2
        assert (deck.shares(), deck.unknown()) == ({**DONE, "VTI": 150.5, "cash": 6026.34}, "")


class TestExports:
    MINE = START | {"NVDA": 200}

    def test_own_holdings_in_place_of_the_demos_lose_what_is_sold_of_them(self, deck):
        key = deck.add_owner("me")
        deck.sweep()
        deck.at("10:10")
        deck.export(self.MINE)
        deck.at("10:11")
        deck.sweep()
        trades = [tuple(each.values())[:4] for each in deck.sign(key, "approve", 2)["trades"]]
        for number, trade in enumerate(trades):
            deck.fill(f"x{number}", *trade, number=2)
        assert (trades[0], {each[0] for each in findings(deck, *trades)}) == (("NVDA", "sell", 70, 200), {"verified"})
        assert (deck.shares()["NVDA"], deck.unknown()) == (130, "")

    def test_mondays_own_trade_is_in_tuesdays_export_and_hides_no_later_sale(self, deck):
        deck.portfolio()
        deck.at("2025-03-18 08:00")
        deck.export({**START, "NVDA": 140, "cash": 8000})
        deck.portfolio()
        deck.at("2025-03-18 17:00")
        findings(deck, ("NVDA", "Sell", 20, 200), day="03/17/2025")
        findings(deck, ("NVDA", "Sell", 20, 200), day="03/18/2025")
        assert (deck.shares(), deck.unknown()) == ({**START, "NVDA": 120, "cash": 12000}, "")
        assert "regular hours" in deck.portfolio()["notes"][0]

    @pytest.mark.parametrize(
        ("row", "words"),
        [
            ("03/14/2025,Sell,NVDA,5,200,", "may be before or after the export of 2025-03-14 10:00"),
            ("03/17/2025,Stock Split,NVDA,200,,", "could not be read"),
            ("03/17/2025,Sell,NVDA,,200,", "could not be read"),
            ("03/17/2025,Sell,NVDA,900,200,", "more NVDA has been sold than was held"),
        ],
    )
    def test_what_cannot_be_known_is_said_and_a_newer_export_settles_it(self, deck, cli, row, words):
        deck.export(self.MINE)
        assert deck.outcomes()["NVDA"] == "drafted"
        deck.at("10:30" if "03/14" in row else "2025-03-17 12:00")
        Path("s.csv").write_text(f"Date,Action,Symbol,Quantity,Price,Amount\n{row}")
        done = cli("deck", "reconcile", "deck.toml", "s.csv")
        assert done.exit_code == 1
        assert words in done.output
        assert words in deck.unknown()
        assert (deck.statuses(), deck.outcomes()["NVDA"]) == (["expired"], "draft-failed")
        deck.now += 3600 * 10**9
        deck.export(now := self.MINE | {"NVDA": 400})
        assert (deck.unknown(), deck.shares(), deck.outcomes()["NVDA"]) == ("", now, "drafted")

    def reconcile(self, deck, *rows):
        Path("s.csv").write_text("\n".join(["Date,Action,Symbol,Quantity,Price,Amount", *rows]))
        deck.reconcile(Path("s.csv"))

    @pytest.mark.parametrize("row", ["Sell,NVDA,40,200,", "Stock Split,NVDA,200,,"])
    def test_an_old_file_that_is_edited_does_not_undo_what_statements_have_shown(self, deck, row):
        deck.export(self.MINE)
        deck.at("2025-03-18 10:00")
        self.reconcile(deck, f"03/17/2025,{row}")
        deck.at("2025-03-18 11:00")
        deck.export(self.MINE | {"cash": 5000})
        assert "still lacks what has happened to NVDA" in deck.unknown()

    def test_what_is_booked_after_the_export_as_of_before_it_could_be_on_either_side(self, deck):
        deck.at("2025-03-15 10:00")
        deck.export(self.MINE)
        deck.at("2025-03-18 10:00")
        self.reconcile(deck, "03/17/2025 as of 03/14/2025,Sell,NVDA,100,190,19000")
        assert "sell 100 NVDA at 190.00 on 2025-03-14 may be before or after" in deck.unknown()

    def test_a_reissue_that_moves_a_trade_to_another_day_counts_it_once(self, deck, cli):
        deck.export(self.MINE)
        deck.at("2025-03-19 10:00")
        for day in (17, 18):
            self.reconcile(deck, "03/17/2025,Interest,,,,1", f"03/{day}/2025,Sell,NVDA,40,200,")
        assert "two statements differ about NVDA" in deck.unknown()
        cli("deck", "reconcile", "deck.toml", "s.csv", "--replace")
        assert (deck.shares()["NVDA"], deck.unknown()) == (160, "")

    @pytest.mark.parametrize(
        ("paid", "cash"), [("VTI,,,150", 4000), (",,,150", 4000), ("BND,,,150", 4150), (",,,9", 4009)]
    )
    def test_a_reinvestment_costs_what_any_statement_shows_it_was_paid(self, deck, paid, cash):
        deck.export(self.MINE)
        deck.at("2025-03-19 10:00")
        self.reconcile(deck, f"03/17/2025,Dividend,{paid}")
        self.reconcile(deck, "03/18/2025,Reinvest Shares,VTI,0.5,300,-150")
        assert deck.shares() == self.MINE | {"VTI": 150.5, "cash": cash}

    @pytest.mark.parametrize(("amount", "outcome"), [(0.04, "drafted"), (5000, "draft-failed"), (-5, "draft-failed")])
    def test_a_small_credit_on_the_exports_day_is_named_and_stops_no_draft(self, deck, amount, outcome):
        deck.export(self.MINE)
        deck.at("11:00")
        self.reconcile(deck, f"03/14/2025,Interest,,,,{amount}")
        assert f"${abs(amount):,.2f}" in deck.unknown()
        assert deck.outcomes()["NVDA"] == outcome

    def test_a_file_is_as_of_its_own_date_and_an_older_one_changes_nothing(self, deck):
        deck.export(self.MINE, "As of 2025-03-12")
        findings(deck, ("NVDA", "Sell", 5, 200), day="03/13/2025")
        findings(deck, ("NVDA", "Sell", 7, 200), day="03/12/2025")
        deck.at("11:00")
        deck.export(START, "As of 2025-03-11 09:00")
        assert deck.shares()["NVDA"] == 195
        assert "a later export stands" in deck.portfolio()["notes"][0]

    def test_a_copy_of_the_same_file_is_no_newer(self, deck):
        deck.export(self.MINE)
        deck.portfolio()
        deck.at("2025-03-17 17:00")
        findings(deck, ("NVDA", "Sell", 5, 200), day="03/17/2025")
        deck.at("2025-03-18 17:00")
        deck.export(self.MINE)
        assert deck.shares()["NVDA"] == 195
        findings(deck, ("NVDA", "Sell", 500, 200), day="03/18/2025")
        assert "has been sold than was held" in deck.unknown()

    def test_days_that_lie_before_a_statements_period_are_a_gap(self, deck):
        deck.portfolio()
        deck.at("2025-03-20 08:00")
        for first, unknown in (
            ("03/19/2025", "no statement covers all of 2025-03-14 to 2025-03-18"),
            ("03/01/2025", ""),
        ):
            title = f'"Transactions for account XXXX-1234 From {first} To 03/19/2025"\n'
            Path("s.csv").write_text(title + statement(("VTI", "Buy", 1, 300), day="03/19/2025").read_text())
            deck.reconcile(Path("s.csv"))
            assert (deck.unknown().partition(".")[0], deck.shares()["VTI"]) == (unknown, 151)


def test_a_statement_that_comes_before_the_report_counts_once(deck):
    deck.approved()
    findings(deck, *TRADES)
    assert deck.proposals("approved")["proposals"] == []
    assert [deck.fill(name, *each)["status"] for name, each in zip("ab", TRADES, strict=True)] == ["settled"] * 2
    deck.at("10:30")
    assert deck.shares() == DONE
    assert "needs no trade" in deck.sweep()["watches"][0]["reason"]


def test_a_half_done_proposal_is_never_settled(deck):
    deck.approved()
    deck.fill("a", *TRADES[0])
    assert (findings(deck, TRADES[0]), deck.statuses()) == ([("verified", "a")], ["executed"])
    deck.at("16:00")
    assert (deck.statuses(), deck.proposal(1)["reason"]) == (["lapsed"], "its time ran out with this left: buy 82 BND")


def test_an_approval_lapses_and_a_late_report_of_it_still_counts(deck):
    key = deck.approved()
    deck.at("2025-03-17 10:00")
    assert (deck.proposals("approved")["proposals"], deck.outcomes()["NVDA"]) == ([], "drafted")
    for name, each in zip("ab", TRADES, strict=True):
        deck.fill(name, *each)
    with pytest.raises(KestrelError, match="the holdings have changed"):
        deck.sign(key, "approve", 2)
    assert (findings(deck, *TRADES), deck.statuses(), deck.shares()) == (VERIFIED, ["settled", "expired"], DONE)
