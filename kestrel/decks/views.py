"""A deck as JSON, in dollars and percent. The page, the terminal and agents are all shown these."""

from collections.abc import Iterable, Mapping
from typing import Any

from attrs import asdict

from kestrel_actors import clock
from kestrel_actors.deck.quotes import LIVE_FOR
from kestrel_runtime.market.calendar import iso
from kestrel_runtime.signing import message
from kestrel_runtime.supervision import events as d
from kestrel_runtime.supervision import rebalance
from kestrel_runtime.supervision.state import Deck, Proposal
from kestrel_runtime.supervision.watches import change_of
from kestrel_runtime.units import ONE

Json = dict[str, Any]
NOT_LIVE = "NOT LIVE: some of these prices are old, from a file or missing."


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


def portfolio(deck: Deck, prices: Mapping[str, d.Price]) -> Json:
    held = {
        symbol: prices.get(symbol) or d.Price(symbol, None, None, "none", None)
        for symbol in deck.accounts.holdings.shares
    }
    amounts = rebalance.values(
        deck.accounts.holdings, {symbol: each.value for symbol, each in held.items() if each.value}
    )
    total = sum(amounts.values()) if len(amounts) > len(held) else None
    weights = rebalance.weights(amounts) if total and total > 0 else {}
    return marked(
        (each.live for each in held.values()),
        value=_plain(total),
        cash={"value": _plain(deck.accounts.holdings.cash), "weight": _plain(weights.get(rebalance.CASH))},
        holdings=[
            {
                "symbol": symbol,
                "shares": _plain(qty),
                "value": _plain(amounts.get(symbol)),
                "weight": _plain(weights.get(symbol)),
                **price(held[symbol]),
            }
            for symbol, qty in deck.accounts.holdings.shares.items()
        ],
        left_out=list(deck.accounts.export.left_out if deck.accounts.export else ()),
        fills_awaiting_a_statement=len(deck.awaited),
    )


def watches(deck: Deck, prices: Mapping[str, d.Price]) -> Json:
    shown = [
        {
            **asdict(each.watch),
            "move": _plain(each.watch.move),
            **{name: getattr(each, name) for name in ("paused", "in_file", "outcome", "reason")},
            **price(prices.get(each.watch.symbol) or d.Price(each.watch.symbol, None, None, "none", None)),
        }
        for each in deck.watches.values()
    ]
    return marked((each["live"] for each in shown), swept=deck.swept and iso(deck.swept), watches=shown)


def _trade(each: d.Execution) -> Json:
    return {"symbol": each.symbol, "side": each.side, "shares": _plain(each.qty), "price": _plain(each.price)}


def summary(proposal: Proposal) -> Json:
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


def proposal(deck: Deck, shown: Proposal) -> Json:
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
        fills=[{"id": each.id, **_trade(each.execution), "status": each.finding} for each in shown.claims],
    )


def record_of(deck: Deck, owner: str) -> Json:
    """How often an owner says yes. What they took back counts as a no."""
    rejected = sum(each.rejected_by == owner for each in deck.proposals.values())
    approved = sum(owner in each.approvals and each.rejected_by != owner for each in deck.proposals.values())
    return {"approved": approved, "decided": approved + rejected}
