"""A draft: what the model is asked, the check of its reply, and the proposal that code makes of it."""

import json
from decimal import Decimal
from typing import Any

from attrs import frozen

from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.base.units import ONE, Micro, Usd, decimal, dollars, premium
from kestrel_runtime.bus import events as e
from kestrel_runtime.deck import events as d
from kestrel_runtime.deck import rebalance
from kestrel_runtime.deck.rebalance import CASH, WHOLE
from kestrel_runtime.deck.terms import ProposalTerms, Weight
from kestrel_runtime.deck.transaction import DeckTransaction
from kestrel_runtime.deck.watches import cause, change_of
from kestrel_runtime.risk.hours import session_from
from kestrel_runtime.spec import RUNTIME, Author

MAX_TITLE, MAX_REASONING, MAX_REPLY = 100, 1000, 32_000

ROLE = f"""You draft a change to a portfolio after a price alert, for a person to sign. You cannot trade.
Reply with one JSON object and nothing else:
- title: one line, at most {MAX_TITLE} characters.
- reasoning: a few sentences, at most {MAX_REASONING} characters. Use only the facts that you are given.
- allocation: the target weight, in percent, of every symbol listed and of cash. Use no other symbol. No weight is \
negative, and they add up to exactly 100. Repeat a weight to leave that holding alone.
Shares and dollars are worked out for you."""


class Discarded(KestrelError):
    def __init__(self, reason: str) -> None:
        super().__init__("no_draft", reason, "The watch may trip again after its cooldown.")


@frozen
class DraftRequest:
    watch: d.PriceWatch
    holdings: d.Holdings
    prices: dict[str, d.Price]
    """Of everything that the draft may hold."""

    @property
    def at(self) -> dict[str, Usd]:
        return {symbol: price.value or 0 for symbol, price in self.prices.items()}

    @property
    def amounts(self) -> dict[str, Usd]:
        return rebalance.values(self.holdings, self.at)

    @property
    def prompt(self) -> str:
        lines, now = [f"ALERT {cause(self.prices[self.watch.symbol])}."], rebalance.weights(self.amounts)
        if self.watch.note:
            lines.append(f"The note on the watch: {json.dumps(self.watch.note)}")
        lines.append(f"PORTFOLIO {dollars(sum(self.amounts.values()))}. Symbol, weight, price, change today:")
        for symbol, price in self.prices.items():
            change = "unknown" if (move := change_of(price)) is None else f"{move / ONE:+.2f}%"
            line = f"{symbol} {decimal(now[symbol])} {premium(price.value or 0)} {change}"
            lines.append(line if price.live else f"{line} not live")
        return "\n".join([*lines, f"{CASH} {decimal(now[CASH])}"])

    @property
    def schema(self) -> dict[str, Any]:
        def shaped(**properties: object) -> dict[str, Any]:
            names = list(properties)
            return {"type": "object", "properties": properties, "required": names, "additionalProperties": False}

        return shaped(
            title={"type": "string", "maxLength": MAX_TITLE},
            reasoning={"type": "string", "maxLength": MAX_REASONING},
            allocation=shaped(**{name: {"type": "number"} for name in self.amounts}),
        )


@frozen
class Draft:
    title: str
    reasoning: str
    target: dict[str, Micro]


def request(transaction: DeckTransaction, watch: d.PriceWatch, prices: d.Prices) -> DraftRequest:
    holdings = transaction.deck.accounts.expected
    if unknown := transaction.deck.unknown(transaction.now):
        raise Discarded(f"the holdings are not known: {unknown[0]}")
    if unpriced := [each for each in holdings.shares if each not in prices or not prices[each].value]:
        raise Discarded(f"there is no price for {', '.join(unpriced[:8])}, so the portfolio's value is not known")
    symbols = sorted({*holdings.shares, *transaction.settings.universe, watch.symbol})
    made = DraftRequest(watch, holdings, {symbol: prices[symbol] for symbol in symbols if prices[symbol].value})
    if sum(made.amounts.values()) <= 0:
        raise Discarded("the portfolio is worth nothing")
    return made


def check(text: str, asked: DraftRequest) -> Draft:
    """The server was asked to enforce the schema, and may not have. Nothing is repaired."""
    try:
        reply = json.loads(text, parse_float=Decimal, parse_int=Decimal, object_pairs_hook=_once_each)
    except (ValueError, ArithmeticError, RecursionError):
        raise Discarded("the reply is not JSON") from None
    match reply:
        case {"title": str(title), "reasoning": str(reasoning), "allocation": dict(given)} if len(reply) == 3:
            pass
        case _:
            raise Discarded("the reply is not a title, its reasoning and an allocation")
    for name, words, most in (("title", title, MAX_TITLE), ("reasoning", reasoning, MAX_REASONING)):
        if not 0 < len(words.strip()) <= most:
            raise Discarded(f"its {name} is empty, or over {most:,} characters")
    for symbol, weight in given.items():
        if symbol not in asked.amounts:
            raise Discarded(f"{json.dumps(symbol[:20])} is not one of the symbols")
        if not isinstance(weight, Decimal) or not 0 <= weight <= 100 or weight != round(weight, 6):
            raise Discarded(f"the weight of {symbol} is not a number from 0 to 100, to at most six places")
    if missing := [name for name in asked.amounts if name not in given]:
        raise Discarded(f"it gives no weight for {', '.join(missing[:8])}")
    target = {symbol: int(weight * ONE) for symbol, weight in given.items()}
    if (total := sum(target.values())) != WHOLE:
        raise Discarded(f"the weights add up to {decimal(total)}%, and not 100%")
    title, reasoning = (each.encode(errors="replace").decode() for each in (title, reasoning))
    return Draft(title, reasoning, target)


def propose(transaction: DeckTransaction, asked: DraftRequest, draft: Draft, by: Author) -> int:
    deck, expires = transaction.deck, transaction.now + transaction.settings.expires
    if deck.accounts.expected != asked.holdings or deck.unknown(transaction.now):
        raise Discarded("the holdings changed while it was being drafted")
    if not (trades := rebalance.trades(asked.holdings, asked.at, draft.target)):
        raise Discarded(f"its target needs no trade: {json.dumps(draft.title)}")
    before = rebalance.weights(asked.amounts)
    after = rebalance.weights(rebalance.values(rebalance.after(asked.holdings, trades), asked.at))
    terms = ProposalTerms(
        deck=deck.id,
        proposal=len(deck.proposals) + 1,
        watch=asked.watch.name,
        cause=cause(asked.prices[asked.watch.symbol]),
        model=by.model or "",
        title=draft.title,
        reasoning=draft.reasoning,
        holdings=asked.holdings,
        claimed=sum(len(each.claims) for each in deck.accounts.awaited),
        approvers=deck.approvers,
        prices=tuple(asked.prices.values()),
        value=sum(asked.amounts.values()),
        allocation=tuple(Weight(name, before[name], draft.target[name], after[name]) for name in before),
        trades=tuple(trades),
        drift=transaction.settings.drift,
        expires=expires,
        execute_by=session_from(expires).close,
    )
    for old in deck.at(e.Stage.PENDING):
        if old.terms.watch == terms.watch:
            reason = f"proposal {terms.proposal} has taken its place"
            transaction.emit(e.Decided(old.number, e.Stage.EXPIRED, reason), RUNTIME)
    transaction.emit(e.Proposed(terms.proposal, terms.text, expires), by)
    return terms.proposal


def _once_each(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(found := dict(pairs)) < len(pairs):
        raise Discarded("it gives one name twice")
    return found
