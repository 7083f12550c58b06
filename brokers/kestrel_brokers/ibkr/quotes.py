"""Quotes from IBKR. Delayed ones are never taken."""

from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date
from functools import partial
from typing import Any

import trio
from ib_async import IB, Contract

from kestrel_actors.feed.quote_buffer import QuoteBuffer
from kestrel_actors.feed.source import Bar, Follow, Lost
from kestrel_actors.venue.broker import Declined, Unanswered
from kestrel_brokers.ibkr.gateway import Gateway, Listener, symbol_of
from kestrel_runtime.base.units import DAY, SECOND, Ns, Usd
from kestrel_runtime.market import calendar
from kestrel_runtime.market.contracts import INDEXES, option, product

BID_SIZE, BID, ASK, ASK_SIZE, LAST, VOLUME = 0, 1, 2, 3, 4, 8
FATAL = (101, 354, 1100, 1101, 10089, 10090, 10167, 10168, 10197)
"""Out of lines, not subscribed, cut off, or in need of subscribing again."""
FARM_DOWN, OUR_FARMS = 2103, ("usfarm", "usopt")
DRAIN_EVERY, ANSWER_WITHIN, MOST_DAYS = 0.01, 120, 30


class _QuoteListener(Listener):
    def __init__(self, heard: deque[tuple[Any, ...]], ib: IB) -> None:
        super().__init__(ib)
        self._heard = heard

    def priceSizeTick(self, reqId: int, tickType: int, price: float, size: float) -> None:
        self._heard.append((reqId, tickType, price, size))

    def tickSize(self, reqId: int, tickType: int, size: float) -> None:
        self._heard.append((reqId, tickType, None, size))

    def error(self, reqId: int, errorCode: int, errorString: str, advancedOrderRejectJson: str) -> None:
        if errorCode in FATAL or (errorCode == FARM_DOWN and any(each in errorString for each in OUR_FARMS)):
            self._heard.append((reqId, None, f"IBKR said {errorCode}, {errorString[:200]!a}", 0))
        super().error(reqId, errorCode, errorString, advancedOrderRejectJson)


class IbkrQuotes:
    limit = 80
    """Of the hundred lines that an account starts with, and shares with TWS."""
    has_snapshots = False

    def __init__(self, gateway: tuple[str, int, int]) -> None:
        host, port, client = gateway
        self._heard = deque[tuple[Any, ...]]()
        self._gateway = Gateway((host, port, client + 1), partial(_QuoteListener, self._heard))
        self._lines: dict[int, str] = {}

    async def close(self) -> None:
        await self._gateway.close()

    async def history(self, symbols: Collection[str], start: Ns, end: Ns) -> list[Bar]:
        with _lost():
            return [bar for each in symbols for bar in await self._gateway.call(self._bars, each, start, end)]

    async def contracts(self, root: str, spot: Usd, first: date, last: date) -> list[str]:
        with _lost():
            return await self._gateway.call(self._chain, root, first)

    async def time(self, symbols: Collection[str] = ()) -> Ns | None:
        return await self._gateway.time()

    async def poll(self, symbols: Collection[str], buffer: QuoteBuffer, since: Ns) -> None:
        with _lost():
            await self._gateway.call(self._renew, symbols)

    async def stream(self, symbols: Collection[str], buffer: QuoteBuffer, follow: Follow) -> None:
        async def subscribe(options: frozenset[str]) -> None:
            with _lost():
                await self._gateway.call(self._subscribe, {*symbols, *options})

        with _lost():
            await self._gateway.call(self._hang_up)
        await subscribe(frozenset())
        async with trio.open_nursery() as nursery:
            nursery.start_soon(follow, subscribe)
            await self._drain(buffer)

    async def _drain(self, buffer: QuoteBuffer) -> None:
        """Each side comes alone, and volume only as a running total."""
        connection, books = self._gateway.ib, dict[str, dict[int, float]]()
        while self._gateway.is_up and self._gateway.ib is connection:
            await trio.sleep(DRAIN_EVERY)
            buffer.arrive()
            for number, kind, price, size in [self._heard.popleft() for _ in range(len(self._heard))]:
                if kind is None:
                    raise Lost(price)
                if not (symbol := self._lines.get(number)):
                    continue
                book = books.setdefault(symbol, {})
                if kind in (BID, ASK):
                    book |= {kind: max(price, 0), BID_SIZE if kind == BID else ASK_SIZE: size}
                elif kind in (BID_SIZE, ASK_SIZE):
                    book[kind] = size
                elif kind in (LAST, VOLUME) and not option(symbol):
                    traded = size - book.get(VOLUME, size) if kind == VOLUME else 0
                    book[kind] = size if kind == VOLUME else price
                    buffer.trade(symbol, book.get(LAST, 0), traded)
                if kind <= ASK_SIZE and BID in book and ASK in book and symbol not in INDEXES:
                    buffer.quote(symbol, book[BID], book[ASK], book[BID_SIZE], book[ASK_SIZE])
        raise Lost("the Gateway has lost its connection")

    # The rest runs on the Gateway's thread.

    async def _hang_up(self) -> None:
        """That ends every subscription, whatever state it was in."""
        if self._lines:
            self._gateway.ib.disconnect()
        self._lines = {}
        self._heard.clear()

    async def _subscribe(self, wanted: set[str]) -> None:
        client = self._gateway.ib.client
        for number in [number for number, symbol in self._lines.items() if symbol not in wanted]:
            client.cancelMktData(number)
            del self._lines[number]
        for symbol in sorted(wanted - set(self._lines.values())):
            try:
                contract = await self._gateway.contract(symbol)
            except Declined:
                if option(symbol):  # it has expired, and is still on the books
                    continue
                raise
            self._lines[number := client.getReqId()] = symbol
            client.reqMktData(number, contract, "", False, False, [])

    async def _renew(self, symbols: Collection[str]) -> None:
        """A line that is opened again begins with the quote that stands."""
        await self._subscribe((subscribed := set(self._lines.values())) - set(symbols))
        await self._subscribe(subscribed)

    async def _bars(self, symbol: str, start: Ns, end: Ns) -> list[Bar]:
        contract, days = await self._gateway.contract(symbol), min((end - start) // DAY + 1, MOST_DAYS)
        bars = await self._gateway.ib.reqHistoricalDataAsync(contract, "", f"{days} D", "1 min", "TRADES", True, 2)
        if not bars:
            raise Declined(f"IBKR gave no history of {symbol}")
        timed = ((int(x.date.timestamp()) * SECOND, x) for x in bars)
        return [(symbol, ts, x.open, x.high, x.low, x.close, x.volume, x.average) for ts, x in timed if ts >= start]

    async def _chain(self, root: str, first: date) -> list[str]:
        under = await self._gateway.contract(product(root).underlying)
        chains = await self._gateway.ib.reqSecDefOptParamsAsync(under.symbol, "", under.secType, under.conId)
        if product(root).morning_settled:  # which IBKR lists under the trading day before
            first = calendar.sessions_later(first, -1).day
        expiries = (day for each in chains if each.tradingClass == root for day in each.expirations)
        if not (expiry := min((each for each in expiries if each >= f"{first:%Y%m%d}"), default=None)):
            return []
        wanted = Contract("OPT", 0, under.symbol, expiry, exchange="SMART", currency="USD", tradingClass=root)
        return list(map(symbol_of, await self._gateway.details(wanted)))


@contextmanager
def _lost() -> Iterator[None]:
    try:
        with trio.fail_after(ANSWER_WITHIN):
            yield
    except (Declined, Unanswered, trio.TooSlowError) as error:
        raise Lost(str(error) or "the Gateway did not answer") from None
