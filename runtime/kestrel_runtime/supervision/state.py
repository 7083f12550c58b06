"""A deck, as its Bus has left it."""

from collections import Counter
from datetime import date

from attrs import define, field, frozen

from kestrel_runtime.events import Record, Stage
from kestrel_runtime.supervision import events as d
from kestrel_runtime.supervision.rebalance import after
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
    reported: Ns
    finding: str = "claimed"
    rows: tuple[d.StatementRow, ...] = ()


@define
class Proposal:
    terms: Terms
    text: str
    drafted: Ns
    stage: Stage = Stage.PENDING
    reason: str = ""
    approvals: dict[str, d.Signature] = field(factory=dict)
    rejected_by: str | None = None
    approved: Ns | None = None
    claims: list[Claim] = field(factory=list)
    imported: set[str] = field(factory=set)
    """Symbols that a holdings file has changed since the approval. It has their fills already."""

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
    holdings: d.Holdings = field(factory=lambda: d.Holdings(0, {}))
    imported: d.HoldingsImported | None = None
    imported_at: Ns = 0
    watches: dict[str, Watching] = field(factory=dict)
    tripped: dict[str, Ns] = field(factory=dict)
    swept: Ns | None = None
    proposals: dict[int, Proposal] = field(factory=dict)
    claims: dict[str, Claim] = field(factory=dict)
    seen_rows: dict[str, bool] = field(factory=dict)
    """Statement rows that have been dealt with, and whether each answered a claim."""
    booked_rows: set[str] = field(factory=set)
    spent: Counter[date] = field(factory=Counter)
    reserved: tuple[date, Usd] | None = None

    @property
    def quorum(self) -> int:
        """How many owners must agree to change the owners."""
        return min(self.approvers, len(self.owners))

    @property
    def expected(self) -> d.Holdings:
        """The holdings, if the fills that await a statement are true."""
        waiting = (
            claim.execution
            for claim in self.claims.values()
            if claim.finding == "claimed" and claim.execution.symbol not in self.proposals[claim.proposal].imported
        )
        return after(self.holdings, waiting)

    def at(self, stage: Stage) -> list[Proposal]:
        return [each for each in self.proposals.values() if each.stage == stage]

    def outstanding(self, now: Ns) -> Proposal | None:
        """Approved work that may yet be traded. Until it is reported, the holdings are not known."""
        live = (*self.at(Stage.APPROVED), *self.at(Stage.EXECUTED), *self.at(Stage.SETTLED))
        return next((each for each in live if each.unreported and now < each.terms.execute_by), None)
