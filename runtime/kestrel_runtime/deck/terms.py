"""A proposal's exact terms. Their text is what is shown, stored and signed."""

from attrs import frozen
from cattrs.preconf.json import make_converter

from kestrel_runtime.base.units import Micro, Ns, Usd
from kestrel_runtime.deck.events import Holdings, Price
from kestrel_runtime.deck.rebalance import ProposedTrade

_converter = make_converter(forbid_extra_keys=True)


@frozen
class Weight:
    symbol: str
    before: Micro
    target: Micro
    after: Micro
    """What the trades come to, in whole shares."""


@frozen
class ProposalTerms:
    deck: str
    proposal: int
    watch: str
    cause: str
    model: str
    title: str
    reasoning: str
    holdings: Holdings
    claimed: int
    """How many reported fills those holdings count, though no statement has shown them."""
    prices: tuple[Price, ...]
    value: Usd
    allocation: tuple[Weight, ...]
    trades: tuple[ProposedTrade, ...]
    drift: Micro
    """How far a traded price may move, in percent, before it must be drafted again."""
    approvers: int
    expires: Ns
    execute_by: Ns

    @property
    def live(self) -> bool:
        return all(each.live for each in self.prices)

    def was_live(self, symbol: str) -> bool:
        return any(each.live and each.symbol == symbol for each in self.prices)

    @property
    def text(self) -> str:
        return _converter.dumps(self, sort_keys=True, separators=(",", ":"))


def read_terms(text: str) -> ProposalTerms:
    return _converter.loads(text, ProposalTerms)
