"""The contracts of one root and expiry that the tape has shown so far today."""

from collections.abc import Iterable
from datetime import date

from attrs import define, field

from kestrel_runtime.base.units import Ns, Usd
from kestrel_runtime.market.contracts import Option, option, product


@define(eq=False)
class Chain:
    root: str
    expiry: date
    since: Ns
    first_seen: dict[str, dict[Usd, Ns]] = field(factory=lambda: {"C": {}, "P": {}})

    @property
    def underlying(self) -> str:
        return product(self.root).underlying

    @property
    def expiry_day(self) -> date:
        return self.option("C", 0).expiry_day

    def add(self, contract: Option, moment: Ns) -> None:
        self.first_seen[contract.right][contract.strike] = moment
        self.since = min(self.since, moment)

    def copy(self) -> "Chain":
        return Chain(self.root, self.expiry, self.since, {right: dict(own) for right, own in self.first_seen.items()})

    def strikes(self, right: str, moment: Ns) -> list[Usd]:
        return sorted(strike for strike, seen in self.first_seen[right].items() if seen <= moment)

    def paired(self, moment: Ns = 2**62) -> list[Usd]:
        """The strikes that have both a call and a put."""
        puts = self.first_seen["P"]
        return [strike for strike in self.strikes("C", moment) if puts.get(strike, moment + 1) <= moment]

    def option(self, right: str, strike: Usd) -> Option:
        return Option(self.root, self.expiry, right, strike)


def list_contracts(chains: dict[str, dict[date, Chain]], first_quotes: Iterable[tuple[str, Ns]]) -> None:
    """Add each symbol that is an option to its chain. `chains` are by root and expiry."""
    for symbol, seen in first_quotes:
        if contract := option(symbol):
            own, expiry = chains.setdefault(contract.root, {}), contract.expiry
            (own.get(expiry) or own.setdefault(expiry, Chain(contract.root, expiry, seen))).add(contract, seen)
