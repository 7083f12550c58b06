"""Orders at IBKR. They are known by our own reference, since its numbers are used again.

ib_async's Trade is never used: it takes any error for a cancel, and a corrected execution for a second one.
"""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import trio
from ib_async import IB, ComboLeg, Contract, Execution, LimitOrder, Order, OrderState

from kestrel_actors.support.recent import RecentDict
from kestrel_actors.venue.broker import (
    AccountSummary,
    BrokerOrder,
    BrokerOrderState,
    BrokerStatus,
    Declined,
    Login,
    Nudge,
    Unanswered,
)
from kestrel_brokers.ibkr.gateway import LINK_BACK, Gateway, Listener, symbol_of
from kestrel_runtime.base.units import ONE, SECOND, Ns, millionths
from kestrel_runtime.bus.events import Filled, Liquidation

VERDICT_WITHIN, CONNECTED_EVERY = 7.0, 0.25
"""A combo can take five seconds to be acknowledged."""
REJECTED, CANCELLED, NOT_CANCELLED = 201, 202, (161, 10147, 10148)
NOTICES = {399, 404, 10349, *range(2100, 2200)}
ENDED = {"Filled": BrokerStatus.FILLED, "Cancelled": BrokerStatus.CANCELLED, "ApiCancelled": BrokerStatus.CANCELLED}

Exec = tuple[Contract, Execution]


class Listed(NamedTuple):
    """An order as IBKR gives it back."""

    contract: Contract
    order: Order
    status: str
    remark: str = ""


class _OrderListener(Listener):
    def __init__(self, nudge: Nudge, ib: IB) -> None:
        super().__init__(ib)
        self._nudge = nudge
        self.names = RecentDict[int, str]()
        self.statuses = RecentDict[int, tuple[str, float]]()
        self.verdicts = RecentDict[int, asyncio.Future[str]]()
        self.numbered = RecentDict[int, str]()
        self.objections = RecentDict[str, tuple[int, str]]()
        """The latest error about each order. It may come after the order has been acknowledged."""

    def openOrder(self, orderId: int, contract: Contract, order: Order, orderState: OrderState) -> None:
        self.ib.client.updateReqId(orderId + 1)
        self.names[order.permId] = self.numbered[orderId] = order.orderRef
        self._results.get("openOrders", []).append(Listed(contract, order, orderState.status))
        self._decide(orderId, "")

    def completedOrder(self, contract: Contract, order: Order, orderState: OrderState) -> None:
        listed = Listed(contract, order, orderState.status, orderState.completedStatus)
        self._results.get("completedOrders", []).append(listed)

    def orderStatus(self, orderId: int, status: str, filled: float, *rest: Any) -> None:
        permanent = rest[2]
        if self.statuses.get(permanent) != (status, filled):
            self.statuses[permanent] = status, filled
            self._nudge(self.names.get(permanent))

    def execDetails(self, reqId: int, contract: Contract, execution: Execution) -> None:
        if reqId in self._results:
            self._results[reqId].append((contract, execution))
        else:
            self._nudge(execution.orderRef or None)

    def error(self, reqId: int, errorCode: int, errorString: str, advancedOrderRejectJson: str) -> None:
        said, name = f"IBKR said {errorCode}, {errorString[:200]!a}", self.numbered.get(reqId)
        if name and errorCode not in (*NOTICES, *NOT_CANCELLED):
            if errorCode != CANCELLED or self.objections.get(name, (0, ""))[0] != REJECTED:
                self.objections[name] = errorCode, said
            self._nudge(name)
        if errorCode not in (*NOTICES, CANCELLED):
            self._decide(reqId, said)
        super().error(reqId, errorCode, errorString, advancedOrderRejectJson)
        if errorCode in LINK_BACK:
            self._nudge(None)

    def _decide(self, number: int, objection: str) -> None:
        if (verdict := self.verdicts.pop(number, None)) and not verdict.done():
            verdict.set_result(objection)


class Ibkr:
    calls_a_minute = 900
    """A look is three messages, and the limit is fifty a second."""
    amends = True
    is_idempotent = False

    def __init__(self, login: Login) -> None:
        self._account = login.account
        self._nudge: Nudge = lambda _: None
        self._gateway = Gateway(login.gateway, partial(_OrderListener, lambda name: self._nudge(name)))

    async def close(self) -> None:
        await self._gateway.close()

    async def listen(self, nudge: Nudge, puzzled: Callable[[str], None]) -> None:
        def from_the_thread(name: str | None) -> None:
            with suppress(trio.RunFinishedError):
                token.run_sync_soon(nudge, name)

        token, self._nudge = trio.lowlevel.current_trio_token(), from_the_thread
        await self._gateway.call(asyncio.sleep, 0)
        nudge(None)
        while self._gateway.is_up:
            await trio.sleep(CONNECTED_EVERY)

    def calls_used(self) -> int:
        """ib_async paces its own messages."""
        return 0

    async def time(self) -> Ns | None:
        return await self._gateway.time()

    async def statement(self) -> AccountSummary:
        return await self._gateway.call(self._statement)

    async def place(self, order: BrokerOrder) -> None:
        await self._judged(await self._gateway.call(self._place, order))

    async def amend(self, order: BrokerOrder) -> None:
        await self._judged(await self._gateway.call(self._amend, order))

    async def _judged(self, verdict: asyncio.Future[str]) -> None:
        """Other orders go out meanwhile."""
        try:
            objection = await self._gateway.beside(asyncio.wait_for(verdict, VERDICT_WITHIN))
        except TimeoutError:
            raise Unanswered("IBKR did not acknowledge it") from None
        if objection:
            raise Declined(objection)

    async def cancel(self, order: BrokerOrder) -> None:
        await self._gateway.call(self._cancel, order)

    async def look(self, order: BrokerOrder) -> BrokerOrderState | None:
        return await self._gateway.call(self._look, order)

    async def working(self) -> dict[str, int]:
        found = await self._gateway.call(self._open)
        return {name: self._count(each.order) for name, each in found.items() if each.status not in ENDED}

    async def positions(self) -> dict[str, int]:
        rows = await self._gateway.call(self._request, "reqPositionsAsync")
        held = {symbol_of(x.contract): int(x.position) for x in rows if x.account == self._account}
        return {symbol: qty for symbol, qty in sorted(held.items()) if qty}

    async def liquidations(self, since: Ns) -> list[Liquidation]:
        return [
            Liquidation(key, symbol_of(contract), int(x.shares) * (1 if x.side == "BOT" else -1), millionths(x.price))
            for key, (contract, x) in _corrected(await self._gateway.call(self._request, "reqExecutionsAsync")).items()
            if x.liquidation and x.acctNumber == self._account and x.time.timestamp() * SECOND >= since
        ]

    # The rest runs on the Gateway's thread.

    async def _request(self, name: str, *arguments: object) -> Any:
        return await getattr(self._gateway.ib, name)(*arguments)

    async def _statement(self) -> AccountSummary:
        ib = self._gateway.ib
        if self._account not in (accounts := ib.managedAccounts()):
            return AccountSummary(", ".join(accounts), False, 0)
        if not ib.accountValues(self._account):  # after which the Gateway keeps them up to date
            await ib.reqAccountUpdatesAsync(self._account)
        values = {(each.tag, each.currency): each.value for each in ib.accountValues(self._account)}
        for (tag, currency), funds in values.items():
            # The funds are in the account's base currency, and a rate is what one dollar is worth in that.
            rate = "1" if currency == "USD" else values.get(("ExchangeRate", "USD"))
            if tag == "AvailableFunds" and rate:  # BuyingPower counts margin on shares
                is_live = not self._account.startswith("D")
                return AccountSummary(self._account, is_live, millionths(float(funds) / float(rate)))
        raise Declined("IBKR gives no available funds that can be put in US dollars")

    async def _open(self) -> dict[str, Listed]:
        return {each.order.orderRef: each for each in await self._request("reqOpenOrdersAsync")}

    async def _amend(self, order: BrokerOrder) -> asyncio.Future[str]:
        """IBKR rewrites a combo, and takes an amendment only of the contract as it gave it back."""
        if not (found := (await self._open()).get(order.id)):
            raise Declined("it is no longer open")
        return self._send(order, found.contract, found.order.orderId)

    async def _cancel(self, order: BrokerOrder) -> None:
        if found := (await self._open()).get(order.id):
            self._gateway.ib.client.cancelOrder(found.order.orderId, "")

    async def _place(self, order: BrokerOrder) -> asyncio.Future[str]:
        legs = order.package.legs
        contract, *others = contracts = [await self._gateway.contract(leg.symbol) for leg in legs]
        if others:
            pairs = zip(legs, contracts, strict=True)
            parts = [ComboLeg(x.conId, abs(leg.ratio), _side(leg.ratio), "SMART") for leg, x in pairs]
            contract = Contract("BAG", symbol=contract.symbol, exchange="SMART", currency="USD", comboLegs=parts)
        return self._send(order, contract, self._gateway.ib.client.getReqId())

    def _send(self, order: BrokerOrder, contract: Contract, number: int) -> asyncio.Future[str]:
        ib, (leg, *others) = self._gateway.ib, order.package.legs
        sign = 1 if others else leg.ratio  # a combo is always bought, so that a credit is a negative price
        price = sign * order.limit / ONE
        theirs = LimitOrder(_side(sign), order.qty, price, tif="DAY", orderRef=order.id, account=self._account)
        verdict: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        ib.wrapper.verdicts[number], ib.wrapper.numbered[number] = verdict, order.id
        ib.wrapper.objections.pop(order.id, None)
        ib.client.placeOrder(number, contract, theirs)
        return verdict

    async def _look(self, order: BrokerOrder) -> BrokerOrderState | None:
        """In this order, so that one that is just ending is in one list or the other, with all of its executions."""
        found, done = (await self._open()).get(order.id), None
        if not found or found.status == "Inactive":
            completed = await self._request("reqCompletedOrdersAsync", False)
            done = next((each for each in completed if each.order.orderRef == order.id), None)
        filled = _filled(order, await self._request("reqExecutionsAsync"))
        code, said = self._gateway.ib.wrapper.objections.get(order.id, (0, ""))
        if not (found := done or found):
            if filled.qty >= order.qty or code == REJECTED:
                state = BrokerStatus.REJECTED if code == REJECTED else BrokerStatus.FILLED
                return BrokerOrderState(state, order.qty, order.limit, filled, filled.qty, said)
            return None
        theirs, count = found.order, self._count(found.order)
        state = ENDED.get(found.status, BrokerStatus.WORKING)
        if found.status == "Inactive":
            state = BrokerStatus.REJECTED if done or code == REJECTED else BrokerStatus.HELD
        if state == BrokerStatus.CANCELLED and not count and (code == REJECTED or found.remark.startswith("Rejected")):
            state = BrokerStatus.REJECTED
        limit = millionths(str(theirs.lmtPrice or 0)) * (1 if theirs.action == "BUY" else -1)
        qty = int(theirs.totalQuantity) + (count if done else 0)  # a completed order gives what was left unfilled
        if not said and state not in (BrokerStatus.WORKING, BrokerStatus.FILLED):
            said = f"IBKR lists it as {(found.remark or found.status)[:200]!a}"
        return BrokerOrderState(state, qty, limit, filled, count, said)

    def _count(self, order: Order) -> int:
        stated = order.filledQuantity if order.filledQuantity < 1e9 else 0  # a huge number means unset
        return int(max(stated, self._gateway.ib.wrapper.statuses.get(order.permId, ("", 0))[1]))


def _side(ratio: int) -> str:
    return "BUY" if ratio > 0 else "SELL"


def _corrected(executions: Iterable[Exec]) -> dict[str, Exec]:
    """A correction has a higher fourth part in its id, and takes the place of the first. A combo counts by its legs."""
    latest = {}
    for contract, execution in sorted(executions, key=lambda each: each[1].execId):
        parts = execution.execId.split(".")
        if contract.secType != "BAG":
            latest[".".join(parts[:3] + parts[4:])] = contract, execution
    return latest


def _filled(order: BrokerOrder, executions: list[Exec]) -> Filled:
    own = _corrected(each for each in executions if each[1].orderRef == order.id).values()
    by_leg = [[x for contract, x in own if symbol_of(contract) == leg.symbol] for leg in order.package.legs]
    counts = [int(sum(x.shares for x in each)) for each in by_leg]
    units = min(count // abs(leg.ratio) for count, leg in zip(counts, order.package.legs, strict=True))
    spent = (sum(millionths(x.price) * int(x.shares) for x in each) for each in by_leg)
    return Filled(units, tuple(total * units // count for total, count in zip(spent, counts, strict=True) if units))
