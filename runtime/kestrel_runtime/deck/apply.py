"""How each event changes a deck. Signatures are checked here, so an event that is written straight into the file
counts for no more than one that was asked for."""

from datetime import timedelta

from attrs import evolve

from kestrel_runtime.base.units import ONE, Ns
from kestrel_runtime.bus import events as e
from kestrel_runtime.bus.events import Stage
from kestrel_runtime.bus.signing import message, owners_message, signers
from kestrel_runtime.deck import events as d
from kestrel_runtime.deck.match_fills import Claim
from kestrel_runtime.deck.rebalance import worth
from kestrel_runtime.deck.state import Deck, DeckProposal, Watching, moment
from kestrel_runtime.deck.terms import read_terms
from kestrel_runtime.market import calendar
from kestrel_runtime.state.proposal_stage import FOLLOWS, moved

AGAIN = ", so it must be drafted again"
"""Ends the reason of an expiry that lifts its watch's cooldown."""


class Forged(ValueError):
    """The event lacks the authority that it needs. It has changed nothing."""


def apply(deck: Deck, record: e.Record) -> None:
    event = record.event
    if isinstance(event, d.DeckOpened) == bool(deck.records):
        raise Forged("a deck is opened once, by its first event")
    match event:
        case d.DeckOpened():
            deck.id = event.deck
        case d.OwnersSet():
            _set_owners(deck, event)
        case d.TokenSet(name, digest):
            deck.tokens.pop(name, None)
            if digest:
                deck.tokens[name] = digest
        case e.Proposed(number, text):
            terms = read_terms(text)
            if (terms.deck, terms.proposal, terms.text) != (deck.id, number, text) or number in deck.proposals:
                raise Forged(f"these are not the terms of a new proposal {number} on this deck")
            deck.proposals[number] = DeckProposal(terms, text, record.ts)
        case d.Signed():
            _sign(deck, deck.proposals[event.proposal], event)
        case e.Decided():
            _decide(deck, deck.proposals[event.proposal], event, record)
        case d.HoldingsImported() | d.Claimed() | d.StatementTaken() | d.StatementRead() | d.Reconciled():
            _keep_accounts(deck, record)
        case _:
            _keep_watch(deck, record)
    deck.records.append(record)


def _set_owners(deck: Deck, event: d.OwnersSet) -> None:
    text = owners_message(deck.id, deck.revision, event.owners, event.approvers)
    if event.approvers < 1 or len(set(event.owners.values())) < len(event.owners) or (deck.owners and not event.owners):
        raise Forged("a deck keeps at least one owner, and each has a key of their own")
    new = {name: key for name, key in event.owners.items() if deck.owners.get(name) != key}
    old, fresh = (signers(event.signatures, text, each) for each in (deck.owners, new))
    if fresh != set(new) or old | fresh != {each.owner for each in event.signatures}:
        raise Forged("only owners may sign this, and a new one must")
    only_tightens = event.owners == deck.owners and event.approvers >= deck.approvers
    if not only_tightens and len(old) < deck.quorum:
        raise Forged(f"changing the owners takes the signatures of {deck.quorum} of them")
    deck.owners, deck.approvers, deck.revision = dict(event.owners), event.approvers, deck.revision + 1
    for proposal in deck.at(Stage.PENDING):
        proposal.approvals = {name: x for name, x in proposal.approvals.items() if deck.owners.get(name) == x.key}


def _sign(deck: Deck, proposal: DeckProposal, event: d.Signed) -> None:
    if not signers([event.signature], message(event.act, proposal.text), deck.owners):
        raise Forged("that is not an owner's signature of these terms")
    if (Stage.APPROVED if event.act == "approve" else Stage.REJECTED) not in FOLLOWS.get(proposal.stage, ()):
        raise Forged(f"proposal {proposal.number} is {proposal.stage}")
    if event.act == "approve":
        proposal.approvals[event.signature.owner] = event.signature
    else:
        proposal.rejected_by = event.signature.owner


def _decide(deck: Deck, proposal: DeckProposal, event: e.Decided, record: e.Record) -> None:
    if event.outcome == Stage.APPROVED and (len(proposal.approvals) < deck.approvers or proposal.rejected_by):
        raise Forged(f"proposal {proposal.number} lacks the signatures that approve it")
    if event.outcome == Stage.REJECTED and not proposal.rejected_by:
        raise Forged(f"nobody has signed the rejection of proposal {proposal.number}")
    proposal.stage, proposal.reason = moved(proposal.stage, event.outcome), event.reason
    if event.outcome == Stage.APPROVED:
        proposal.approved = moment(record.ts, record.seq)
    is_owed_a_draft = event.outcome == Stage.EXPIRED and event.reason.endswith(AGAIN)
    if is_owed_a_draft and deck.tripped.get(proposal.terms.watch, 0) <= proposal.drafted:
        deck.tripped.pop(proposal.terms.watch, None)


def _keep_accounts(deck: Deck, record: e.Record) -> None:
    accounts, now = deck.accounts, moment(record.ts, record.seq)
    match event := record.event:
        case d.HoldingsImported():
            deck.accounts = evolve(accounts, exports=(*accounts.exports, evolve(event, as_of=event.as_of or now)))
        case d.StatementTaken():
            deck.accounts = evolve(accounts, statements=(*accounts.statements, event))
        case d.StatementRead():
            deck.accounts = evolve(accounts, statements=(*accounts.statements, _migrated(event, now)))
        case d.Claimed(number, name):
            if (proposal := deck.proposals[number]).stage != Stage.EXECUTED:
                raise Forged(f"proposal {number} is not approved")
            claim = deck.claims[name] = Claim.of(event, proposal.approved or 0, now)
            proposal.claims.append(claim)
            deck.accounts = evolve(accounts, claims=(*accounts.claims, claim))
        case d.Reconciled(claims, finding, rows):
            deck.unclaimed.update(() if claims else rows)
            for name in claims:
                deck.claims[name].finding, deck.claims[name].rows = finding, rows


def _migrated(event: d.StatementRead, read: Ns) -> d.StatementTaken:
    """That release also took a money fund's reinvestment for a trade."""
    day, lot, rows = event.rows[0].day, event.rows[0].execution, []
    for row in event.rows:
        symbol, qty, price = row.execution.symbol, row.execution.qty, row.execution.price
        cash = worth(qty, price) * (1 if lot.side == "sell" else -1) - row.fees
        if not (symbol.endswith("XX") and price == ONE):
            rows.append(d.Activity(day, "sell" if lot.side == "sell" else "buy", symbol, qty, price, cash))
    return d.StatementTaken(f"{day} {lot.side} {lot.symbol}", tuple(rows), day, day, day - timedelta(1), False, read)


def _keep_watch(deck: Deck, record: e.Record) -> None:
    match record.event:
        case d.WatchSet(watch, in_file):
            was = deck.watches.get(watch.name)
            deck.watches[watch.name] = Watching(watch, in_file, bool(was and was.paused))
        case d.WatchRemoved(name):
            del deck.watches[name]
        case d.WatchPaused(name, paused):
            deck.watches[name].paused = paused
        case d.Tripped(name):
            deck.tripped[name] = record.ts
        case d.DraftAsked(reserve=reserve):
            deck.reserved = calendar.local(record.ts).date(), reserve
            deck.spent[deck.reserved[0]] += reserve
        case d.DraftAnswered(cost=cost) if deck.reserved:
            deck.spent[deck.reserved[0]] += cost - deck.reserved[1]
            deck.reserved = None
        case d.SweepFailed(reason):
            deck.sweep_failure = reason
        case d.Swept(outcomes, reasons):
            deck.swept, deck.sweep_failure = record.ts, ""
            for name in outcomes.keys() & deck.watches.keys():
                watching = deck.watches[name]
                watching.outcome, watching.reason = outcomes[name], reasons.get(name, "")
                if watching.outcome != d.Outcome.COOLING:
                    watching.failure = watching.reason if watching.outcome == d.Outcome.DRAFT_FAILED else ""
