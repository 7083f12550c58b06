"""The ledger: the one place where fills, settlements, dividends and splits become trades and cash.

Applying a Bus keeps it, so the Gate, the result, the Grade, the cockpit and reports all read the same numbers.
"""

from fractions import Fraction

from attrs import define, field, frozen

from kestrel_runtime.base.units import Ns, Usd
from kestrel_runtime.market.package import Package


@define
class Trade:
    """A position from its first fill to its last, with what it was rolled into and the legs that it left behind."""

    id: int
    """Its position's."""
    book: str
    plan: str
    package: Package
    entered: Ns = 0
    exited: Ns = 0
    bought: int = 0
    closed: int = 0
    exits: int = 0
    paid: Usd = 0
    """Net prices, summed over the units bought. `received` is the same for those closed, and takes in all that
    later Holdings brought or cost."""
    received: Usd = 0
    reasons: list[str] = field(factory=list)
    fees: Usd = 0
    cash: Usd = 0
    """After fees."""
    value: Usd = 0
    """Of all its Holdings."""
    left: int = 0
    """How many units of any kind are still held or unsettled. Until it is 0, `pnl` is not final."""
    with_heirs: int = 0
    """How many of those are in Holdings that came after its first."""
    rolled_into: list[Package] = field(factory=list)

    @property
    def is_closed(self) -> bool:
        return self.closed == self.bought and not self.with_heirs

    @property
    def pnl(self) -> Usd:
        return self.cash + self.value


@frozen
class Posting:
    """What a change to a Holding does to its Plan, its Book and the Pod."""

    cash: Usd
    units: int = 0
    realised: Usd = 0
    """What envelopes count."""


@define(kw_only=True)
class Holding:
    """What a Trade holds of one package."""

    trade: Trade
    package: Package
    left_behind: bool = False
    """A long leg that had no bid when the rest was closed. It has no exits but expiry and FLATTEN.
    A broker's own acts can also leave short legs and shares."""
    is_heir: bool = False
    """It carries on a Trade that another began."""
    held: int = 0
    bought: int = 0
    cost: Usd = 0
    """Of what is held, before fees."""
    entry_fees: Usd = 0
    value: Usd = 0
    """What all of it could be closed for at the last close. What was bought since counts at its cost."""
    is_marked: bool = False
    """It has been through a close."""
    is_worthless: bool = False
    given_up: int = 0
    """What it held when it was found to be unsettled."""

    @property
    def basis(self) -> Usd:
        """The average net entry price of a unit."""
        return round(self.cost / (self.held * self.package.multiplier))

    @property
    def sign(self) -> int:
        """Turns a net price into the one that traders quote: -1 for a credit."""
        return -1 if self.cost < 0 else 1

    def enter(self, ts: Ns, qty: int, net: Usd, fee: Usd) -> Posting:
        trade, cost = self.trade, net * qty * self.package.multiplier
        self.receive(qty, cost)
        self.entry_fees += fee
        trade.entered = trade.entered or ts
        if self.is_heir:
            trade.received -= cost // trade.package.multiplier
            trade.rolled_into += [self.package] if self.bought == qty else []
        else:
            trade.bought += qty
            trade.paid += net * qty
        trade.fees += fee
        trade.cash -= fee
        return Posting(-cost - fee, qty)

    def receive(self, qty: int, cost: Usd) -> None:
        """On its own, this is a leg that is left behind. Envelopes hear of that only when it is closed."""
        self.held += qty
        self.bought += qty
        self.cost += cost
        self._revalue(self.value + cost)
        self.trade.cash -= cost
        self.trade.left += qty
        self.trade.with_heirs += qty * self.is_heir

    def close(self, ts: Ns, qty: int, net: Usd, fee: Usd, reason: str) -> Posting:
        """By a fill or a settlement, in which each unit brought `net`."""
        trade, cash = self.trade, net * qty * self.package.multiplier
        trade.fees += fee
        self._count_out(qty)
        if not self.left_behind:
            trade.exited = ts
            trade.exits += 1
            self.note(cash, reason)
        return self._release(qty, cash - fee)

    def note(self, cash: Usd, reason: str | None) -> None:
        self.trade.received += cash // self.trade.package.multiplier
        if reason and reason not in self.trade.reasons:
            self.trade.reasons.append(reason)

    def carry_on_as(self, heir: "Holding", qty: int, cash: Usd = 0) -> None:
        """That many units hand on their cost, less any cash that they brought. Nothing is realised."""
        heir.cost += self.cost * qty // self.held - cash
        heir.entry_fees += self.entry_fees * qty // self.held
        heir._revalue(heir.value + self.value * qty // self.held - cash)
        self._count_out(qty)
        self._release(qty, cash)

    def fees_of(self, contracts: int) -> Usd:
        """That many contracts' share of its entry fees."""
        return self.entry_fees * contracts // (self.held * self.package.contracts)

    def share_with(self, other: "Holding", cost: Usd, fees: Usd) -> None:
        """Another Holding of its Trade takes over that much of what it cost."""
        for each, sign in (self, -1), (other, 1):
            each.cost, each.entry_fees = each.cost + sign * cost, each.entry_fees + sign * fees
            each._revalue(each.value + sign * cost)

    def close_into(self, whole: "Holding", ts: Ns, net: Usd, reason: str) -> None:
        """Its Trade ends at that price, and the other's takes it over. Envelopes still see what it cost."""
        worth = net * self.held * self.package.multiplier
        whole.cost += self.cost
        whole.entry_fees += self.entry_fees
        whole.trade.cash -= worth
        whole.note(-worth, None)
        whole._revalue(whole.value + worth)
        self.close(ts, self.held, net, 0, reason)

    def give_up(self, value: Usd, at_risk: Usd) -> Posting:
        """Nobody knows how it came out. Its Trade counts its last value, and its envelope the worst."""
        self.given_up = self.held
        released = self._release(self.held, value)
        return Posting(released.cash, released.units, -at_risk)

    def mark(self, value: Usd, is_worthless: bool) -> None:
        self._revalue(value)
        self.is_marked, self.is_worthless = True, is_worthless

    def take_dividend(self, each: Usd) -> Posting:
        """It comes off the cost, so that stops and targets step down with the price, as a broker's do."""
        cash = each * self.held * self.package.shares
        relief = max(0, min(cash, self.cost // 2))
        self.cost -= relief
        self.trade.cash += cash
        return Posting(cash, realised=cash - relief)

    def split(self, package: Package, ratio: Fraction) -> None:
        """From here on, the Trade is told in the new terms."""
        trade, held = self.trade, int(self.held * ratio)
        trade.left += held - self.held
        trade.with_heirs += (held - self.held) * self.is_heir
        self.package, self.held, self.bought = package, held, int(self.bought * ratio)
        if not (self.left_behind or self.is_heir):
            trade.package, trade.closed = package, int(trade.closed * ratio)
            trade.bought = trade.closed + held

    def _count_out(self, qty: int) -> None:
        self.trade.left -= qty
        if self.is_heir:
            self.trade.with_heirs -= qty
        elif not self.left_behind:
            self.trade.closed += qty

    def _release(self, qty: int, cash: Usd) -> Posting:
        cost, fees = self.cost * qty // self.held, self.entry_fees * qty // self.held
        self._revalue(self.value - self.value * qty // self.held)
        self.cost -= cost
        self.entry_fees -= fees
        self.held -= qty
        self.trade.cash += cash
        if self.left_behind:
            return Posting(cash - cost, realised=cash - cost)
        return Posting(cash, -qty, cash - cost - fees)

    def _revalue(self, value: Usd) -> None:
        self.trade.value += value - self.value
        self.value = value
