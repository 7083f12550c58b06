"""Weeks of a simulated brokerage account, whose files come late, out of order, repeated and corrected."""

import os
from collections import Counter
from datetime import datetime, timedelta
from decimal import Decimal
from heapq import heappop, heappush
from itertools import count
from pathlib import Path
from random import Random

import pytest

from kestrel_runtime.deck.terms import read_terms
from tests.support.brokerage import PRICES, Account, Entry, ns, weekdays
from tests.support.decks import AGENT, draft
from tests.support.harness import NEW_YORK

MONDAY, DAYS = datetime(2025, 3, 17, tzinfo=NEW_YORK), 15
SEEDS = int(os.environ.get("KESTREL_SEEDS", 20))


class Weeks:
    def __init__(self, deck, seed):
        self.deck, self.random, self.now = deck, Random(seed), MONDAY - timedelta(hours=5)
        self.account = Account({"NVDA": 400, "VTI": 300, "BND": 900, "cash": Decimal(90_000)})
        self.has_times, self.is_dated = self.random.random() < 0.25, self.random.random() < 0.5
        self.agenda, self.order, self.read, self.tally = [], count(), [], Counter()
        self.unreported, self.listed_through = 0, MONDAY

    def at(self, when, act, *arguments):
        heappush(self.agenda, (when, next(self.order), act, arguments))

    def within(self, day, first, last):
        return day + timedelta(hours=first, seconds=self.random.randrange(1, int((last - first) * 3600)))

    def later(self):
        return self.now + timedelta(seconds=self.random.choice([70, 70, 600, 9000, 90_000, 250_000]))

    def price(self, symbol):
        return PRICES[symbol] + Decimal(self.random.randint(-150, 150)) / 100

    def hand_in(self, document):
        path = Path("holdings.csv" if document.entries is None else "statement.csv")
        path.write_text(document.text)
        os.utime(path, ns=(ns(document.made),) * 2)
        self.read.append(document)
        return path

    async def play(self, service):
        self.service = service
        for day in weekdays(MONDAY, DAYS):
            acts = (
                (self.own_trade, 0.6, 9.5, 16),
                (self.trade_twice, 0.15, 9.5, 14),
                (self.dividend, 0.3, 0, 24),
                (self.propose, 0.5, 9.5, 15),
                (self.export, 0.3, 6, 23),
                *[(self.statement, 0.45, 6, 23)] * 2,
            )
            for act, chance, *hours in acts:
                if self.random.random() < chance:
                    self.at(self.within(day, *hours), act)
        while self.agenda:
            self.now, _, act, arguments = heappop(self.agenda)
            self.deck.now = ns(self.now)
            await act(*arguments)
            await self.check()
        self.deck.now = ns(end := self.now + timedelta(minutes=2))
        self.hand_in(self.account.export(end, self.is_dated))
        self.deck.now += 86_400 * 10**9
        assert await self.check() == self.account.at(end), "a newer export always gets a deck out of trouble"

    async def check(self):
        view = await self.service.portfolio()
        self.tally["unknown" if view["unknown"] else "known"] += 1
        if view["unknown"]:
            return view["unknown"]
        held = {each["symbol"]: each["shares"] for each in view["holdings"]} | {"cash": view["cash"]["value"]}
        assert held == self.account.as_told(self.read), self.now
        self.tally["is the account"] += held == self.account.at(self.now)
        return held

    def book(self, symbol, qty):
        entry = self.account.trade(self.now, symbol, qty, self.price(symbol))
        if self.random.random() < 0.15:
            wrong = (
                (qty + (1 if qty > 0 else -1), entry.price) if self.random.random() < 0.5 else (qty, entry.price + 1)
            )
            entry.misprint, entry.corrected = self.account.trade(self.now, symbol, *wrong), self.later()
        self.account.entries.append(entry)
        return entry

    async def own_trade(self, symbol=None, side=None):
        side = side or self.random.choice([-1, 1])
        self.book(symbol or self.random.choice([*PRICES]), side * self.random.randint(1, 20))

    async def trade_twice(self):
        """With a statement of each part of the day."""
        symbol, side = self.random.choice([*PRICES]), self.random.choice([-1, 1])
        for hours in (0, 1):
            self.at(self.now + timedelta(hours=hours), self.own_trade, symbol, side)
            self.at(self.now + timedelta(hours=hours, minutes=30), self.statement, True)

    async def dividend(self):
        symbol, qty = self.random.choice([*PRICES, "SWVXX", ""]), Decimal(self.random.randint(1, 300)) / 100
        deposit = [Entry(self.now, "MoneyLink Transfer", "", Decimal(0), Decimal(0), qty * 1000)]
        paid = self.account.dividend(self.now, symbol, qty, self.random.random() < 0.6) if symbol else deposit
        self.account.entries += paid

    async def propose(self):
        nvda, bonds = self.random.randint(15, 30), self.random.randint(15, 25)
        self.deck.replies(draft(NVDA=nvda, BND=bonds, VTI=27, cash=73 - nvda - bonds))
        if (await self.service.sweep())["watches"][0]["outcome"] != "drafted":
            return
        (shown,) = (await self.service.proposals("pending"))["proposals"]
        shown = await self.service.sign(self.key, "approve", shown["id"])
        self.check_draft(read_terms(shown["signed_text"].partition("\n")[2]))
        for trade in shown["trades"]:
            left = int(trade["shares"])
            while left and self.random.random() < 0.9:
                left -= (qty := self.random.choice([left, self.random.randint(1, left)]))
                when = self.now + timedelta(seconds=self.random.randint(5, 3000))
                self.at(when, self.fill, shown["id"], trade["symbol"], qty if trade["side"] == "buy" else -qty)

    def check_draft(self, terms):
        """It stands on the account's own shares, once the deck has been told of everything."""
        exported = max(each.made for each in self.read if each.entries is None)
        shown = {x for each in self.read for x in each.entries or ()}
        since = [x for x in self.account.entries if x.when > exported]
        if not self.unreported and all((x in shown or x.is_approved) and not x.misprint for x in since):
            held = {name: qty / 1e6 for name, qty in terms.holdings.shares.items()}
            assert held | {"cash": 0} == self.account.at(self.now) | {"cash": 0}, self.now
            self.tally["drafts"] += 1

    async def fill(self, number, symbol, qty):
        entry = self.book(symbol, qty)
        entry.is_approved, self.unreported = True, self.unreported + 1
        self.at(
            self.later() if self.random.random() < 0.2 else self.now + timedelta(seconds=2), self.report, number, entry
        )

    async def report(self, number, x):
        name, self.unreported = f"fill-{next(self.order)}", self.unreported - 1
        await self.service.report(AGENT, number, name, x.symbol, x.action.lower(), float(abs(x.qty)), float(x.price))

    async def export(self):
        self.post(self.account.export(self.now, self.is_dated))

    async def statement(self, is_part=False):
        """Of some whole days up to now, or of only what has happened since the last."""
        today = self.now.replace(hour=0, minute=0, second=0)
        is_part = is_part or self.random.random() < 0.3
        since = self.listed_through if is_part else today - timedelta(self.random.choice([0, 1, 3, 7, 30]))
        self.listed_through = self.now + timedelta(seconds=1)
        self.post(self.account.statement(since, self.now, not is_part and self.random.random() < 0.5, self.has_times))

    def post(self, document):
        for _ in range(self.random.choice([1, 1, 2])):
            self.at(self.later(), self.deliver, document)

    async def deliver(self, document):
        path = self.hand_in(document)
        if document.entries is not None:
            assert await self.service.reconcile(path) == await self.service.reconcile(path)


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.slow
def test_the_holdings_are_the_accounts_or_are_said_to_be_unknown(deck, seed):
    weeks = Weeks(deck, seed)
    deck.now = ns(weeks.now)
    deck.own_prices()
    weeks.hand_in(weeks.account.export(weeks.now, weeks.is_dated))
    weeks.key = deck.add_owner("me")
    deck.run(weeks.play)
    print(weeks.tally)
    assert weeks.tally["known"] > 5 and weeks.tally["is the account"] > 0
