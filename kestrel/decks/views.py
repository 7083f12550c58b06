"""A deck as JSON, in dollars and percent. The page, the terminal and agents are all shown these."""

from collections.abc import Iterable

from attrs import asdict

from kestrel.user.aliases import Json
from kestrel_actors.deck.quotes import LIVE_FOR
from kestrel_actors.support import clock
from kestrel_runtime.base.units import DAY, ONE, Ns, decimal, dollars
from kestrel_runtime.bus.signing import message
from kestrel_runtime.deck import events as d
from kestrel_runtime.deck import ledger, rebalance
from kestrel_runtime.deck.match_fills import Claim
from kestrel_runtime.deck.reported_fills import reconciled
from kestrel_runtime.deck.state import Deck, DeckProposal, Settings, Watching
from kestrel_runtime.deck.watches import change_of
from kestrel_runtime.market.calendar import iso, local

NOT_LIVE = "NOT LIVE: some of these prices are old, from a file or missing."
WEEK = 7 * DAY


def marked(live: Iterable[bool], /, **reply: object) -> Json:
    """One price that is not live marks all of it."""
    return {"live": True, **reply} if all(live) else {"live": False, "warning": NOT_LIVE, **reply}


def _plain(millionths: int | None) -> float | None:
    return None if millionths is None else millionths / ONE


def price(shown: d.Price) -> Json:
    figures = {"price": _plain(shown.value), "change": _plain(change_of(shown))}
    return {**figures, "source": shown.source, "time": shown.ts and iso(shown.ts), "live": _is_live(shown)}


def _is_live(shown: d.Price) -> bool:
    """One that was live when it was drafted on does not stay so."""
    return shown.live and clock.now() - (shown.ts or 0) < LIVE_FOR


def portfolio(deck: Deck, prices: d.Prices, now: Ns, notes: list[str]) -> Json:
    accounts, holdings = deck.accounts, deck.accounts.holdings
    held = {symbol: prices.get(symbol) or d.Price.missing(symbol) for symbol in holdings.shares}
    amounts = rebalance.values(holdings, {symbol: each.value for symbol, each in held.items() if each.value})
    total = sum(amounts.values()) if len(amounts) > len(held) else None
    weights = rebalance.weights(amounts) if total and total > 0 else {}
    rows = []
    for symbol, qty in holdings.shares.items():
        worth = {"value": _plain(amounts.get(symbol)), "weight": _plain(weights.get(symbol))}
        rows.append({"symbol": symbol, "shares": _plain(qty), **worth, **price(held[symbol])})
    return marked(
        (each.live for each in held.values()),
        value=_plain(total),
        cash={"value": _plain(holdings.cash), "weight": _plain(weights.get(rebalance.CASH))},
        holdings=rows,
        left_out=list(accounts.export.left_out),
        fills_awaiting_a_statement=sum(len(each.claims) for each in accounts.awaited),
        exported=iso(accounts.export.as_of),
        statements_through=max((each.last.isoformat() for each in accounts.statements), default=None),
        unknown=deck.unknown(now) + _small_change(deck),
        notes=notes + accounts.assumed,
    )


def _small_change(deck: Deck) -> list[str]:
    most = sum(row.cash for row in deck.accounts.small_change)
    return [f"cash may be up to {dollars(most)} more, from credits on the export's day. Drafts go on"] if most else []


def finding(deck: Deck, found: d.Reconciled) -> Json:
    text = ledger.finding(deck, found)
    if found.claims and deck.claims[found.claims[0]].finding == "claimed":
        text += ", which ends before it. Drafts still count it"
    return {"finding": found.finding, "fills": found.claims, "text": text}


def trouble(deck: Deck, faults: list[str], now: Ns) -> list[Json]:
    """`faults` are those of its files. A fill that does not match is shown for a week, and until a newer export."""
    accounts, found = deck.accounts, [{"text": each, "page": None} for each in faults]
    if deck.sweep_failure and deck.sweep_failure not in faults:
        found.append({"text": f"the last sweep failed: {deck.sweep_failure}", "page": "/watches"})
    found += [{"text": f"the holdings are not known: {each}", "page": "/portfolio"} for each in accounts.unknown]
    for each in (each for each in deck.watches.values() if not each.paused):
        if each.failure and not any(reason in each.failure for reason in accounts.unknown):
            found.append({"text": f"{each.watch.symbol} tripped, with no draft: {each.failure}", "page": "/watches"})
        elif each.outcome == d.Outcome.NO_QUOTE:
            why = each.reason or "there is no price and previous close for it"
            found.append({"text": f"{each.watch.symbol} is not being watched: {why}", "page": "/watches"})
    for match in (each for each in accounts.matches if each.claims):
        number, is_recent = match.claims[0].proposal, match.claims[-1].reported > min(accounts.export.as_of, now - WEEK)
        if is_recent and match.claims[0].finding in ("different", "missing"):
            text = f"proposal {number} has a fill that is {ledger.finding(deck, reconciled(match))}"
            found.append({"text": text, "page": f"/proposals/{number}"})
    return found


def _state(deck: Deck, watching: Watching, settings: Settings) -> str:
    """What the last sweep's outcome means."""
    watch, reason = watching.watch, watching.reason
    if watching.paused:
        return "It is not looked at until it is resumed."
    match watching.outcome:
        case d.Outcome.HELD:
            way = {"either": "moved", "up": "risen", "down": "fallen"}[watch.direction]
            return f"{watch.symbol} had not {way} {decimal(watch.move)}% since the previous close."
        case d.Outcome.NO_QUOTE:
            return f"It cannot trip: {reason or 'there is no price and previous close for it'}."
        case d.Outcome.COOLING:
            until = local(deck.tripped.get(watch.name, deck.swept or 0) + settings.cooldown)
            failed = f" Its draft failed: {watching.failure}." if watching.failure else ""
            return f"It has tripped, and is not drafted again before {until:%H:%M}.{failed}"
        case d.Outcome.MARKET_CLOSED:
            return "It has moved enough, and waits for the market to open."
        case d.Outcome.DRAFTED:
            return f"It tripped, and {reason} was drafted."
        case d.Outcome.DRAFT_FAILED:
            return f"It tripped, with no draft: {reason}."
    return "It has not been swept yet."


def watches(deck: Deck, prices: d.Prices, settings: Settings) -> Json:
    shown = []
    for each in deck.watches.values():
        watch, state = each.watch, _state(deck, each, settings)
        facts = {name: getattr(each, name) for name in ("paused", "in_file", "outcome", "reason")}
        latest = price(prices.get(watch.symbol) or d.Price.missing(watch.symbol))
        shown.append({**asdict(watch), "move": _plain(watch.move), **facts, "state": state, **latest})
    return marked((each["live"] for each in shown), swept=deck.swept and iso(deck.swept), watches=shown)


def _trade(each: d.Execution) -> Json:
    return {"symbol": each.symbol, "side": each.side, "shares": _plain(each.qty), "price": _plain(each.price)}


def _fill(claim: Claim) -> Json:
    rows = [{**_trade(row.execution), "day": row.day.isoformat()} for row in claim.rows]
    return {"id": claim.id, **_trade(claim.execution), "status": claim.finding, "statement": rows}


def summary(proposal: DeckProposal) -> Json:
    terms = proposal.terms
    return {
        "id": proposal.number,
        "status": proposal.stage.value,
        "reason": proposal.reason,
        "watch": terms.watch,
        "cause": terms.cause,
        "title": terms.title,
        "trades": [{**_trade(each), "notional": _plain(each.notional)} for each in terms.trades],
        "drafted": iso(proposal.drafted),
        "expires": iso(terms.expires),
        "execute_by": iso(terms.execute_by),
        "signed_by": list(proposal.approvals),
        "rejected_by": proposal.rejected_by,
        "drafted_live": terms.live,
        "live": all(map(_is_live, terms.prices)),
    }


def proposal(deck: Deck, shown: DeckProposal) -> Json:
    terms = shown.terms
    return marked(
        map(_is_live, terms.prices),
        **summary(shown),
        model=terms.model,
        unverified_fills=terms.claimed,
        reasoning=terms.reasoning,
        value=_plain(terms.value),
        allocation=[
            {"symbol": each.symbol, **{name: _plain(getattr(each, name)) for name in ("before", "target", "after")}}
            for each in terms.allocation
        ],
        prices={each.symbol: price(each) for each in terms.prices},
        approvers=deck.approvers,
        signed_text=message("approve", shown.text),
        signatures=list(map(asdict, shown.approvals.values())),
        fills=list(map(_fill, shown.claims)),
    )


def proposals(deck: Deck, status: str | None, most: int) -> Json:
    """The latest, newest first."""
    found = [each for each in reversed(deck.proposals.values()) if status in (None, each.stage)]
    shown = list(map(summary, found[:most]))
    return marked((each["live"] for each in shown), proposals=shown)


def entries(deck: Deck, kind: str | None, people: bool, before: int | None, most: int | None) -> Json:
    """Of the ledger, newest first."""
    found, more_before = list[ledger.LedgerEntry](), None
    for record in reversed(deck.records[: None if before is None else max(0, before - 1)]):
        entry = ledger.entry(deck, record)
        if entry.type == (kind or entry.type) and (entry.signed_by or not people):
            if len(found) == most:
                more_before = found[-1].seq
                break
            found.append(entry)
    return marked((each.live for each in found), entries=list(map(asdict, found)), more_before=more_before)


def owners(deck: Deck) -> Json:
    shown = {name: {"key": key, **_record_of(deck, name)} for name, key in deck.owners.items()}
    return {"deck": deck.id, "owners": shown, "approvers": deck.approvers, "quorum": deck.quorum}


def _record_of(deck: Deck, owner: str) -> Json:
    """How often an owner says yes. What they took back counts as a no."""
    rejected = sum(each.rejected_by == owner for each in deck.proposals.values())
    approved = sum(owner in each.approvals and each.rejected_by != owner for each in deck.proposals.values())
    return {"approved": approved, "decided": approved + rejected}
