"""The sweep: look at every watch, and have each that trips drafted, one at a time."""

import fcntl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path

import trio
from attrs import frozen

from kestrel_actors.deck.gate import DeckGate
from kestrel_actors.deck.quotes import PriceSource
from kestrel_actors.models.agent import Prompt, TurnFailure
from kestrel_actors.models.call import TierModel, ask
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.base.units import dollars
from kestrel_runtime.bus import events as e
from kestrel_runtime.deck import decisions, drafts, watches
from kestrel_runtime.deck import events as d
from kestrel_runtime.deck.drafts import Discarded
from kestrel_runtime.deck.state import Deck
from kestrel_runtime.deck.transaction import DeckTransaction
from kestrel_runtime.frames.token_estimate import at_most
from kestrel_runtime.lang.turn_names import Vocabulary
from kestrel_runtime.market import calendar
from kestrel_runtime.spec import Author, Usage

WRAPPING = 500
"""Tokens allowed for what a server adds to a prompt."""


@frozen
class Sweeper:
    gate: DeckGate
    quotes: PriceSource
    open_model: Callable[[], AbstractAsyncContextManager[TierModel]]
    """The model is opened for each draft, so that a deck keeps watching while it is down."""
    lock: Path
    announce: Callable[[int], Awaitable[None]]

    async def sweep(self) -> d.Swept:
        async with _alone(self.lock):
            due, drafted = await self.gate.read(_due)
            prices = await self.quotes.prices([*(each.symbol for each in due), *drafted])
            await self.gate.ask(decisions.expire, prices)
            swept = d.Swept({}, {})
            for watch in due:
                swept.outcomes[watch.name], reason = await self._look(watch, prices[watch.symbol])
                if reason:
                    swept.reasons[watch.name] = reason
            await self.gate.ask(DeckTransaction.emit, swept)
            return swept

    async def _look(self, watch: d.PriceWatch, price: d.Price) -> tuple[d.Outcome, str]:
        if outcome := await self.gate.ask(watches.look, watch, price):
            return outcome, self.quotes.fault or "" if outcome == d.Outcome.NO_QUOTE else ""
        try:
            number = await self._draft(watch)
        except KestrelError as error:
            return d.Outcome.DRAFT_FAILED, str(error)
        await self.announce(number)
        return d.Outcome.DRAFTED, f"proposal {number}"

    async def _draft(self, watch: d.PriceWatch) -> int:
        symbols = await self.gate.ask(
            lambda transaction: [*transaction.deck.accounts.expected.shares, *transaction.settings.universe]
        )
        prices = await self.quotes.prices([watch.symbol, *symbols])
        request = await self.gate.ask(drafts.request, watch, prices)
        messages = [{"role": "user", "content": request.prompt}]
        async with self.open_model() as model:
            for _ in range(1 + model.spec.retries):
                answered, author, draft = await self._ask(model, request, messages)
                if draft:
                    return await self.gate.ask(drafts.propose, request, draft, author)
                if answered.text is None:
                    break
                again = f"That was discarded: {answered.fault}. Try again."
                messages += [{"role": "assistant", "content": answered.text}, {"role": "user", "content": again}]
        raise Discarded(answered.fault or "")

    async def _ask(
        self, model: TierModel, request: drafts.DraftRequest, messages: list[dict[str, str]]
    ) -> tuple[d.DraftAnswered, Author, drafts.Draft | None]:
        spec, name = model.spec, request.watch.name
        read = at_most(f"{drafts.ROLE}{messages}{request.schema}") + WRAPPING
        worst = max(spec.prices.of(Usage(read, spec.max_tokens)), spec.prices.of(Usage(0, spec.max_tokens, read)))
        asked = await self.gate.ask(_reserve, d.DraftAsked(name, messages[-1]["content"], worst))
        place = (("wake",), calendar.clock(asked.ts), 1, 1, Vocabulary(), asked.seq, request.schema)
        text = fault = draft = version = None
        try:
            answer = await ask(model, Prompt(spec.tier.value, None, drafts.ROLE, tuple(messages), {}, *place))
            text, usage, version = answer.text[: drafts.MAX_REPLY], answer.usage, answer.version
            draft = drafts.check(text, request)
        except TurnFailure as failure:
            fault, usage = failure.reason, failure.usage
        except Discarded as discarded:
            fault = str(discarded)
        cost = worst if usage is None else spec.prices.of(usage)
        answered, author = d.DraftAnswered(name, text, fault, usage, cost), Author(spec.tier, spec.model, version)
        await self.gate.ask(DeckTransaction.emit, answered, author)
        return answered, author, draft


def _due(deck: Deck) -> tuple[list[d.PriceWatch], list[str]]:
    """The watches to look at, and the symbols that pending proposals would trade."""
    drafted = [trade.symbol for each in deck.at(e.Stage.PENDING) for trade in each.terms.trades]
    return [each.watch for each in deck.watches.values() if not each.paused], drafted


def _reserve(transaction: DeckTransaction, asked: d.DraftAsked) -> e.Record:
    spent, cap = transaction.deck.spent[calendar.local(transaction.now).date()], transaction.settings.spend_cap
    if asked.reserve and spent + asked.reserve > cap:
        could_cost = dollars(asked.reserve)
        raise Discarded(f"it could cost {could_cost}, and {dollars(spent)} of today's {dollars(cap)} is gone")
    transaction.emit(asked)
    return transaction.outbox[-1]


@asynccontextmanager
async def _alone(path: Path) -> AsyncIterator[None]:
    """Among all processes. The system frees the lock of one that dies."""
    with path.open("a") as file:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            await trio.sleep(0.1)
        yield
