"""An open deck: its actors, and everything that can be asked of it from any way in."""

import math
import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from hashlib import sha256
from pathlib import Path
from secrets import compare_digest, token_urlsafe

import httpx
import trio

from kestrel.decks import views
from kestrel.decks.deck_file import DeckFile, load_deck
from kestrel.decks.files.statements import read_statement
from kestrel.decks.inputs import Inputs
from kestrel.models.connect import connect_all, opened
from kestrel.user import secrets
from kestrel.user.aliases import Json
from kestrel.user.owners import NAME, Key
from kestrel_actors.deck import finnhub
from kestrel_actors.deck.gate import DeckGate
from kestrel_actors.deck.quotes import PriceSource
from kestrel_actors.deck.sweep import Sweeper
from kestrel_actors.models.call import TierModel
from kestrel_actors.runfile.bus_file import BusWriter
from kestrel_actors.support import webhook
from kestrel_runtime.base.refusal import KestrelError, suggest
from kestrel_runtime.base.units import millionths
from kestrel_runtime.bus import events as e
from kestrel_runtime.bus import signing
from kestrel_runtime.deck import decisions, intake, ledger, reported_fills, watches
from kestrel_runtime.deck import events as d
from kestrel_runtime.deck.transaction import DeckTransaction
from kestrel_runtime.market import calendar
from kestrel_runtime.spec import RUNTIME, Author, Tier

WHILE_SOMEONE_WAITS, WHILE_SIGNING = 3.0, 75.0
"""Seconds for quotes to come."""
MOST_ITEMS = 200
AT_THE_SHELL = Author(Tier.CALLER, "shell")


@asynccontextmanager
async def open_deck(path: Path, warn: Callable[[str], None]) -> AsyncIterator["DeckService"]:
    file = load_deck(path)
    if not file.bus.exists():
        Inputs(file).export()  # a bad file stops it before a Bus is made
    with closing(BusWriter.resume(file.bus)) as bus:
        async with httpx.AsyncClient(trust_env=not file.table.quotes.host) as client:
            service = DeckService(file, DeckGate(bus, file.settings), client, warn)
            await service.gate.ask(service.follow_file)
            yield service


class DeckService:
    def __init__(self, file: DeckFile, gate: DeckGate, client: httpx.AsyncClient, warn: Callable[[str], None]) -> None:
        key = secrets.secret(secrets.FINNHUB) if file.table.quotes.finnhub else None
        source = finnhub.Finnhub(client, file.table.quotes.host or finnhub.HOST, key) if key else None
        self.file, self.gate, self._inputs, self._warn = file, gate, Inputs(file), warn
        self.quotes = PriceSource(gate, source, self._inputs.prices)
        self._sweeper = Sweeper(gate, self.quotes, self._open_model, file.bus.with_suffix(".lock"), self._announce)

    def follow_file(self, transaction: DeckTransaction) -> None:
        """Its watches and approvers are read again at each sweep and signature. It can never ask for fewer."""
        file = load_deck(self.file.path)
        if file.table.approvers > transaction.deck.approvers:
            transaction.emit(d.OwnersSet(transaction.deck.owners, file.table.approvers), RUNTIME)
        watches.follow_file(transaction, file.watches)

    # What anyone with a way in may do.

    async def portfolio(self) -> Json:
        await self.gate.ask(self._follow_holdings)
        symbols = await self.gate.read(lambda deck: list(deck.accounts.holdings.shares))
        prices = await self.quotes.prices(symbols, WHILE_SOMEONE_WAITS)
        self._inputs.quotes()
        return await self.gate.ask(
            lambda transaction: views.portfolio(transaction.deck, prices, transaction.now, self._cautions())
        )

    async def trouble(self) -> list[Json]:
        """Whatever keeps the deck from drafting, or puts its books in doubt."""

        def read(transaction: DeckTransaction) -> list[Json]:
            faults = []
            for step in (self.follow_file, self._follow_holdings, lambda _: self._inputs.quotes()):
                try:
                    step(transaction)
                except KestrelError as error:
                    faults.append(_in_full(error))
            return views.trouble(transaction.deck, faults or self._cautions(), transaction.now)

        return await self.gate.ask(read)

    async def watches(self) -> Json:
        symbols = await self.gate.read(lambda deck: [each.watch.symbol for each in deck.watches.values()])
        prices = await self.quotes.prices(symbols, WHILE_SOMEONE_WAITS)
        return await self.gate.read(lambda deck: views.watches(deck, prices, self.file.settings))

    async def create_watch(self, caller: Author, symbol: str, move: float, direction: str, note: str) -> str:
        watch = watches.watch(symbol, move, direction, note)
        await self.gate.ask(watches.create, watch, caller=caller)
        return watch.name

    async def change_watch(self, caller: Author, name: str, act: str) -> None:
        await self.gate.ask(watches.change, name, act, caller=caller)

    async def proposals(self, status: str | None = None) -> Json:
        return await self.gate.read(lambda deck: views.proposals(deck, status, MOST_ITEMS))

    async def proposal(self, number: int) -> Json:
        return await self.gate.ask(lambda transaction: views.proposal(transaction.deck, transaction.proposal(number)))

    async def ledger(self, kind: str | None, people: bool, before: int | None = None, most: int | None = None) -> Json:
        if kind and kind not in ledger.TYPES:
            raise KestrelError("unknown_name", f"there is no type called {kind[:40]}", suggest(kind, ledger.TYPES))

        return await self.gate.read(lambda deck: views.entries(deck, kind, people, before, most))

    async def sweep(self, caller: Author | None = None) -> Json:
        if caller:
            await self.gate.ask(DeckTransaction.emit, d.EvaluationAsked(), caller=caller)
        try:
            await self.gate.ask(self.follow_file)
            await self.gate.ask(self._follow_holdings)
            self._inputs.quotes()
            swept = await self._sweeper.sweep()
        except KestrelError as error:
            await self.gate.ask(watches.fail_sweep, _in_full(error))
            raise
        found = await self.watches()
        shown = [each for each in found["watches"] if each["name"] in swept.outcomes]
        drafted = (await self.proposals(e.Stage.PENDING))["live"]
        said = {"watches": shown, "quotes_fault": self.quotes.fault, "notes": self._cautions()}
        return views.marked([drafted, *(x["live"] for x in shown)], **said)

    async def report(
        self, caller: Author, number: int, name: str, symbol: str, side: str, shares: float, price: float
    ) -> Json:
        faults = {
            "an execution's id is 1 to 80 letters, digits and marks": not re.fullmatch(r"[!-~]{1,80}", name),
            f"{symbol[:20]} is not a ticker": not watches.ticker(symbol),
            "shares and a price are above zero": not all(math.isfinite(x) and 1e-6 <= x < 1e9 for x in (shares, price)),
        }
        for reason in filter(faults.get, faults):
            raise KestrelError("bad_value", reason, "Report it as the broker did.")
        execution = d.Execution(watches.ticker(symbol) or "", side, millionths(shares), millionths(price))
        with suppress(KestrelError):  # a fill is never turned away for a bad file
            await self.gate.ask(self._follow_holdings)
        is_news = await self.gate.ask(reported_fills.report, number, name, execution, caller=caller)
        shown = await self.proposal(number)
        return views.marked([shown["live"]], repeated=not is_news, status=shown["status"], fills=shown["fills"])

    # What takes the shell.

    async def reconcile(self, path: Path, corrects: bool | None = None) -> Json:
        """`corrects` says whether it replaces what earlier statements have of its days, or adds to that."""
        statement, saved = read_statement(path), path.stat().st_mtime_ns
        # A statement's own stamp may be on its user's clock, so only its day is believed.
        made = min(saved, calendar.end_of(calendar.local(statement.made or saved).date()))

        def work(transaction: DeckTransaction) -> Json:
            self._follow_holdings(transaction)
            rows = statement.rows
            found = intake.take_statement(transaction, rows, statement.cancelled, statement.period, made, corrects)
            decisions.expire(transaction, {})
            return {
                "findings": [views.finding(transaction.deck, each) for each in found],
                "trades": sum(row.kind in ("buy", "sell") for row in rows),
                "not_read": list(statement.not_read),
                "unknown": transaction.deck.accounts.unknown,
            }

        return await self.gate.ask(work, caller=AT_THE_SHELL)

    async def set_token(self, name: str, issue: bool) -> str | None:
        """Only its digest is kept. Issuing one again revokes the old one."""
        token = f"kst_{token_urlsafe(32)}" if issue else None

        def work(transaction: DeckTransaction) -> None:
            if not (NAME.fullmatch(name) if issue else name in transaction.deck.tokens):
                hint = "Use lower-case letters, digits and dashes." if issue else suggest(name, transaction.deck.tokens)
                raise KestrelError("unknown_name", "that is not a token's name", hint)
            transaction.emit(d.TokenSet(name, _digest(token) if token else None))

        await self.gate.ask(work, caller=AT_THE_SHELL)
        return token

    async def bearer(self, token: str) -> Author | None:
        tokens = await self.gate.read(lambda deck: dict(deck.tokens))
        names = [name for name, digest in tokens.items() if compare_digest(digest, _digest(token))]
        return Author(Tier.CALLER, f"token:{names[0]}") if names else None

    # What takes an owner's key.

    async def sign(self, key: Key, act: decisions.Act, number: int) -> Json:
        """A number's terms never change, so these are the terms that were shown."""
        if act == "approve":
            await self.gate.ask(self.follow_file)
            await self.gate.ask(self._follow_holdings)
        proposal = await self.gate.ask(DeckTransaction.proposal, number)
        traded = [each.symbol for each in proposal.terms.trades if act == "approve"]
        prices = await self.quotes.prices(traded, WHILE_SIGNING, fresh=True) if traded else {}
        signature = key.sign(signing.message(act, proposal.text))
        await self.gate.ask(decisions.decide, number, act, signature, prices, caller=AT_THE_SHELL)
        return await self.proposal(number)

    async def owners(self) -> Json:
        return await self.gate.read(views.owners)

    async def set_owners(self, was: Json, owners: Mapping[str, str], approvers: int, keys: Sequence[Key]) -> None:
        """`was` is how things stood when the signers were asked."""

        def work(transaction: DeckTransaction) -> None:
            deck = transaction.deck
            if (deck.owners, deck.approvers) != ({n: x["key"] for n, x in was["owners"].items()}, was["approvers"]):
                raise KestrelError("changed", "the owners have changed meanwhile", "Nothing was signed. Look again.")
            text = signing.owners_message(deck.id, deck.revision, owners, approvers)
            by = Author(Tier.OWNER, keys[0].owner) if keys else None
            transaction.emit(d.OwnersSet(dict(owners), approvers, tuple(key.sign(text) for key in keys)), by)

        await self.gate.ask(work, caller=AT_THE_SHELL)

    def _follow_holdings(self, transaction: DeckTransaction) -> None:
        intake.take_export(transaction, self._inputs.export())
        decisions.expire(transaction, {})

    def _cautions(self) -> list[str]:
        if not self._inputs.has_made_up_prices():
            return []
        unused = f"{self.file.quotes} has the demo's made-up prices, which are not used for your own holdings"
        return [f"{unused}. Put in your own, or delete [quotes] and use Finnhub"]

    @asynccontextmanager
    async def _open_model(self) -> AsyncIterator[TierModel]:
        place = self.file.settings.name, Tier.STRATEGIST
        models = await trio.to_thread.run_sync(lambda: connect_all({place: self.file.model}))
        async with opened(models):
            yield models[place]

    async def _announce(self, number: int) -> None:
        name, cause = self.file.settings.name, (await self.proposal(number))["cause"]
        text = f"Proposal {number} on {name} waits for review: {cause}."
        url = self.file.table.webhook
        if url and (fault := await webhook.announce(url, text, deck=name, proposal=number)):
            self._warn(fault)


def _in_full(error: KestrelError) -> str:
    return f"{error.reason}. {error.hint}".rstrip(". ")


def _digest(token: str) -> str:
    return sha256(token.encode(errors="replace")).hexdigest()
