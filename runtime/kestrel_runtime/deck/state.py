"""A deck, as its Bus has left it."""

from collections import Counter
from datetime import date

from attrs import define, field, frozen

from kestrel_runtime.base.units import MINUTE, ONE, Micro, Ns, Usd
from kestrel_runtime.bus.events import Record, Stage
from kestrel_runtime.deck import events as d
from kestrel_runtime.deck.holdings import Accounts
from kestrel_runtime.deck.match_fills import Claim
from kestrel_runtime.deck.terms import ProposalTerms
from kestrel_runtime.spec import Signature

MAX_WATCHES = 200


@frozen
class Settings:
    """From the deck file. Whoever can edit that can change these, so none of them can approve anything."""

    name: str
    universe: tuple[str, ...] = ()
    cooldown: Ns = 30 * MINUTE
    expires: Ns = 60 * MINUTE
    drift: Micro = ONE
    any_hour: bool = False
    spend_cap: Usd = 5 * ONE


@define
class Watching:
    watch: d.PriceWatch
    in_file: bool
    paused: bool = False
    outcome: d.Outcome | None = None
    reason: str = ""
    failure: str = ""
    """Why its last draft failed, for as long as it stays tripped."""


@define
class DeckProposal:
    terms: ProposalTerms
    text: str
    drafted: Ns
    stage: Stage = Stage.PENDING
    reason: str = ""
    approvals: dict[str, Signature] = field(factory=dict)
    rejected_by: str | None = None
    approved: Ns | None = None
    claims: list[Claim] = field(factory=list)

    @property
    def number(self) -> int:
        return self.terms.proposal

    @property
    def unreported(self) -> dict[tuple[str, str], Micro]:
        left = Counter({(each.symbol, each.side): each.qty for each in self.terms.trades})
        for claim in self.claims:
            left[claim.lot] -= claim.execution.qty
        return +left


@define
class Deck:
    id: str = ""
    records: list[Record] = field(factory=list)
    owners: dict[str, str] = field(factory=dict)
    approvers: int = 1
    revision: int = 0
    """How many times its owners have been set."""
    tokens: dict[str, str] = field(factory=dict)
    accounts: Accounts = field(factory=Accounts)
    watches: dict[str, Watching] = field(factory=dict)
    tripped: dict[str, Ns] = field(factory=dict)
    swept: Ns | None = None
    sweep_failure: str = ""
    proposals: dict[int, DeckProposal] = field(factory=dict)
    claims: dict[str, Claim] = field(factory=dict)
    unclaimed: set[d.StatementRow] = field(factory=set)
    """Those that the ledger has named."""
    spent: Counter[date] = field(factory=Counter)
    reserved: tuple[date, Usd] | None = None

    @property
    def quorum(self) -> int:
        """How many owners must agree to change the owners."""
        return min(self.approvers, len(self.owners))

    def at(self, stage: Stage) -> list[DeckProposal]:
        return [each for each in self.proposals.values() if each.stage == stage]

    def outstanding(self, now: Ns) -> DeckProposal | None:
        """Approved work that may yet be traded. Until it is reported, the holdings are not known."""
        live = (*self.at(Stage.APPROVED), *self.at(Stage.EXECUTED))
        return next((each for each in live if each.unreported and now < each.terms.execute_by), None)

    def unknown(self, now: Ns) -> list[str]:
        """Why the holdings may be wrong."""
        waiting = self.outstanding(now)
        unreported = [f"proposal {waiting.number} is approved and not yet reported"] if waiting else []
        return unreported + self.accounts.unknown


def moment(ts: Ns, seq: int) -> Ns:
    """Events of one instant keep their order."""
    return ts + seq
