"""A deck, as its Bus has left it."""

from collections import Counter
from datetime import date

from attrs import define, field, frozen

from kestrel_runtime.events import Record, Stage
from kestrel_runtime.spec import Signature
from kestrel_runtime.supervision import events as d
from kestrel_runtime.supervision.accounts import Accounts
from kestrel_runtime.supervision.terms import Terms
from kestrel_runtime.units import MINUTE, ONE, Micro, Ns, Usd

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
    watch: d.Watch
    in_file: bool
    paused: bool = False
    outcome: d.Outcome | None = None
    reason: str = ""


@define
class Claim:
    id: str
    proposal: int
    execution: d.Execution
    day: date
    """On which it was reported."""
    finding: str = "claimed"
    rows: tuple[d.StatementRow, ...] = ()


@define
class Proposal:
    terms: Terms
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
            left[claim.execution.symbol, claim.execution.side] -= claim.execution.qty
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
    proposals: dict[int, Proposal] = field(factory=dict)
    claims: dict[str, Claim] = field(factory=dict)
    spent: Counter[date] = field(factory=Counter)
    reserved: tuple[date, Usd] | None = None

    @property
    def quorum(self) -> int:
        """How many owners must agree to change the owners."""
        return min(self.approvers, len(self.owners))

    @property
    def expected(self) -> d.Holdings:
        """The holdings, if the fills that await a statement are true."""
        return self.accounts.with_claims((each.day, each.execution) for each in self.awaited)

    @property
    def awaited(self) -> list[Claim]:
        """One that is missing is believed until a statement has gone past its day."""
        reach = max((day for day, _, _ in self.accounts.lots), default=date.min)
        return [
            each
            for each in self.claims.values()
            if not each.rows and not (each.finding == "missing" and reach > each.day)
        ]

    def at(self, stage: Stage) -> list[Proposal]:
        return [each for each in self.proposals.values() if each.stage == stage]

    def outstanding(self, now: Ns) -> Proposal | None:
        """Approved work that may yet be traded. Until it is reported, the holdings are not known."""
        live = (*self.at(Stage.APPROVED), *self.at(Stage.EXECUTED), *self.at(Stage.SETTLED))
        return next((each for each in live if each.unreported and now < each.terms.execute_by), None)
