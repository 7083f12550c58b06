"""Cash and holdings through today, from which a result can be worked out at any moment."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from attrs import define, field

from kestrel_runtime.base.units import Ns, Usd
from kestrel_runtime.market.package import Package


class Balance(NamedTuple):
    since: Ns = 0
    cash: Usd = 0
    holdings: Mapping[str, int] = MappingProxyType({})
    """By symbol, in shares: a contract counts as its multiplier."""
    units: int = 0
    positions: int = 0
    """Held or on order. Only a Plan's are counted."""
    realised: Usd = 0


@define
class Tally:
    history: list[Balance] = field(factory=lambda: [Balance()])
    cash_to_date: Usd = 0
    """Since the run began."""

    @property
    def now(self) -> Balance:
        return self.history[-1]

    @property
    def to_date(self) -> Balance:
        return Balance(cash=self.cash_to_date, holdings=self.now.holdings)

    def add(self, ts: Ns, cash: Usd, package: Package, units: int, realised: Usd = 0) -> None:
        self.cash_to_date += cash
        holdings = dict(self.now.holdings)
        for leg in package.legs:
            if total := holdings.pop(leg.symbol, 0) + leg.weight * units * package.multiplier:
                holdings[leg.symbol] = total
        now = self.now
        self.history.append(
            Balance(ts, now.cash + cash, holdings, now.units + units, now.positions, now.realised + realised)
        )

    def shift(self, ts: Ns, cash: Usd) -> None:
        self.history.append(self.now._replace(since=ts, cash=self.now.cash + cash, realised=self.now.realised + cash))

    def count(self, ts: Ns, positions: int) -> None:
        self.history.append(self.now._replace(since=ts, positions=positions))

    def start_day(self, cash: Usd) -> None:
        self.history = [self.now._replace(since=0, cash=cash, realised=0)]
