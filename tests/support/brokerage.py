"""A brokerage account that knows the truth, and the files that its broker would give. It shares no code with a deck."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal

PRICES = {"NVDA": 200, "VTI": 300, "BND": 73}


def ns(when):
    return int(when.timestamp()) * 10**9


@dataclass(eq=False)
class Entry:
    when: datetime
    action: str
    symbol: str
    qty: Decimal
    """Negative for a sale."""
    price: Decimal
    cash: Decimal
    misprint: "Entry | None" = None
    corrected: datetime | None = None
    is_approved: bool = False

    def as_of(self, made):
        return self.misprint if self.corrected and made < self.corrected else self

    @property
    def shares(self):
        return {} if self.symbol in ("", "SWVXX") else {self.symbol: self.qty}


@dataclass(eq=False)
class Document:
    made: datetime
    text: str
    entries: list | None = None
    """A statement's. An export has none."""


@dataclass
class Account:
    opening: dict
    entries: list = field(default_factory=list)

    def at(self, when, also=()):
        held = Counter(self.opening)
        for entry in [*(each for each in self.entries if each.when <= when), *also]:
            held.update({**entry.shares, "cash": entry.cash})
        return {name: float(qty) for name, qty in held.items() if qty or name == "cash"}

    def trade(self, when, symbol, qty, price):
        fee = Decimal("0.03") * (qty < 0)
        return Entry(when, "Buy" if qty > 0 else "Sell", symbol, Decimal(qty), price, -qty * price - fee)

    def dividend(self, when, symbol, qty, is_reinvested):
        price = Decimal(PRICES.get(symbol, 1))
        paid = [Entry(when, "Cash Dividend", symbol, Decimal(0), Decimal(0), qty * price)]
        # A money fund is cash, so buying more of it changes nothing.
        cost = 0 if symbol == "SWVXX" else -qty * price
        return paid + [Entry(when, "Reinvest Shares", symbol, qty, price, Decimal(cost))] * is_reinvested

    def export(self, when, is_dated):
        title = f'"Positions for account XXXX-1234 as of {when:%I:%M %p} ET, {when:%m/%d/%Y}"\n\n' * is_dated
        held = self.at(when)
        rows = [
            f"{name},{qty:.4f},{PRICES[name]},{qty * PRICES[name]:.2f}" for name, qty in held.items() if name != "cash"
        ]
        lines = ["Symbol,Quantity,Price,Market Value", *rows, f"Cash & Cash Investments,--,--,{held['cash']:.2f}"]
        return Document(when, title + "\n".join(lines))

    def statement(self, since, made, has_period, has_times):
        """Newest first, as brokers list them."""
        entries = [each for each in self.entries if since <= each.when <= made]
        lines = [f'"Transactions for account XXXX-1234 From {since:%m/%d/%Y} To {made:%m/%d/%Y}"'] * has_period
        lines.append("Date,Action,Symbol,Quantity,Price,Fees & Comm,Amount")
        for x in (each.as_of(made) for each in reversed(entries)):
            day = f"{x.when:%Y-%m-%d %H:%M:%S}" if has_times else f"{x.when:%m/%d/%Y}"
            amount = -x.qty * x.price if x.action == "Reinvest Shares" else x.cash
            fee = "0.03" * (x.action == "Sell")
            lines.append(f"{day},{x.action},{x.symbol},{abs(x.qty) or ''},{x.price or ''},{fee},{amount:.2f}")
        return Document(made, "\n".join(lines), entries)

    def as_told(self, documents):
        """The account at the latest of these exports, with each later entry as these statements last had it."""
        exported = max(each.made for each in documents if each.entries is None)
        statements = sorted((each for each in documents if each.entries is not None), key=lambda each: each.made)
        shown = {x: x.as_of(each.made) for each in statements for x in each.entries if x.when > exported}
        return self.at(exported, shown.values())


def weekdays(first, count):
    days = (first + timedelta(each) for each in range(2 * count))
    return [each for each in days if each.weekday() < 5][:count]
