"""A connection to the Gateway. ib_async runs on asyncio, so it has a thread of its own."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from datetime import datetime
from threading import Thread
from typing import Any, TypeVar

import trio
from ib_async import IB, Client, Contract, Index, Option, StartupFetch, Stock, Wrapper

from kestrel_actors.support.recent import RecentDict
from kestrel_actors.venue.broker import Declined, Unanswered, Unsent
from kestrel_runtime.base.units import ONE, SECOND, Ns
from kestrel_runtime.market.contracts import INDEXES, option

CONNECT_WITHIN, TIME_WITHIN = 5, 1
LINK_LOST, LINK_BACK = (1100,), (1101, 1102)
HOMES = {"NDX": "NASDAQ", "XND": "NASDAQ", "RUT": "RUSSELL"}

T = TypeVar("T")

logging.getLogger("ib_async").addHandler(logging.NullHandler())


class Listener(Wrapper):
    """Hears the Gateway's own words."""

    is_cut_off = False

    def error(self, reqId: int, errorCode: int, errorString: str, advancedOrderRejectJson: str) -> None:
        self.is_cut_off = errorCode in LINK_LOST or (self.is_cut_off and errorCode not in LINK_BACK)
        super().error(reqId, errorCode, errorString, advancedOrderRejectJson)


class Gateway:
    def __init__(self, address: tuple[str, int, int], listener: Callable[[IB], Listener]) -> None:
        self._address, self._loop, self._turns = address, asyncio.new_event_loop(), asyncio.Lock()
        self._thread = Thread(target=self._loop.run_forever, daemon=True, name="ibkr")
        self._thread.start()
        self._make_listener, self._contracts = listener, RecentDict[str, Contract]()
        self.ib: Any = None

    async def call(self, work: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> T:
        """One at a time, on the thread, connecting first if need be."""
        return await self.beside(self._connected(work, *arguments))

    async def time(self) -> Ns | None:
        """The Gateway keeps to IBKR's clock, and not to its machine's."""

        async def ask() -> asyncio.Future[datetime]:
            answer: asyncio.Future[datetime] = self.ib.reqCurrentTimeAsync()
            return answer

        try:
            moment = await self.beside(asyncio.wait_for(await self.call(ask), TIME_WITHIN))
        except (TimeoutError, OSError):
            return None
        return round(moment.timestamp()) * SECOND

    async def close(self) -> None:
        async def hang_up() -> None:
            self.ib and self.ib.disconnect()
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, asyncio.sleep(0.01), return_exceptions=True)

        await self.beside(hang_up())
        self._loop.call_soon_threadsafe(self._loop.stop)
        await trio.to_thread.run_sync(self._thread.join)
        self._loop.close()

    @property
    def is_up(self) -> bool:
        return bool(self.ib and self.ib.isConnected() and not self.ib.wrapper.is_cut_off)

    async def contract(self, symbol: str) -> Contract:
        if symbol not in self._contracts:
            if len(found := await self.details(_describe(symbol))) != 1:
                raise Declined(f"IBKR knows {len(found)} contracts called {symbol}")
            self._contracts[symbol] = found[0]
        return self._contracts[symbol]

    async def details(self, wanted: Contract) -> list[Contract]:
        found: list[Contract] = [each.contract for each in await self.ib.reqContractDetailsAsync(wanted)]
        self._contracts.update({symbol_of(each): each for each in found if each.secType == "OPT"})
        return found

    async def _connected(self, work: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> T:
        async with self._turns:
            if not (self.ib and self.ib.isConnected()):
                await self._connect()
            if self.ib.wrapper.is_cut_off:
                raise Unsent("the Gateway has lost its link to IBKR")
            try:
                return await work(*arguments)
            except asyncio.CancelledError:
                self.ib.disconnect()  # or its late answer would pass for the answer to the next request
                raise
            except OSError:
                raise Unanswered("the Gateway closed the connection") from None

    async def _connect(self) -> None:
        self.ib = ib = IB()
        ib.wrapper = self._make_listener(ib)
        ib.client = Client(ib.wrapper)
        try:
            await ib.connectAsync(
                *self._address, CONNECT_WITHIN, raiseSyncErrors=True, fetchFields=StartupFetch.ORDERS_OPEN
            )
        except OSError:
            host, port, client = self._address
            raise Unsent(f"no Gateway answers client {client} at {host}:{port}") from None

    async def beside(self, work: Coroutine[Any, Any, T]) -> T:
        """On the thread, without holding up other calls."""
        done, token = trio.Event(), trio.lowlevel.current_trio_token()

        def wake(_: Future[T]) -> None:
            with suppress(trio.RunFinishedError):
                token.run_sync_soon(done.set)

        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        future.add_done_callback(wake)
        try:
            await done.wait()
        finally:
            future.cancel()
        return future.result()


def symbol_of(contract: Contract) -> str:
    if contract.secType == "OPT":
        return contract.localSymbol.replace(" ", "")
    symbol = contract.symbol.replace(" ", ".")
    return symbol if contract.secType in ("STK", "IND") else f"{symbol}:{contract.secType}"


def _describe(symbol: str) -> Contract:
    if symbol in INDEXES:
        return Index(symbol, HOMES.get(symbol, "CBOE"), "USD")
    if not (x := option(symbol)):
        return Stock(symbol.replace(".", " "), "SMART", "USD")
    last = x.last_session.day if x.product.morning_settled else x.expiry  # IBKR goes by the last trading day
    return Option(
        x.product.underlying, f"{last:%Y%m%d}", x.strike / ONE, x.right, "SMART", "100", "USD", tradingClass=x.root
    )
