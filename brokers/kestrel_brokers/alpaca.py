"""Alpaca's trading API."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import Any

import httpx
import trio
import trio_websocket as ws

from kestrel_actors.feed import alpaca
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
    Unsent,
)
from kestrel_runtime.base.units import HOUR, Ns, millionths, premium
from kestrel_runtime.bus.events import Filled, Liquidation
from kestrel_runtime.market import calendar
from kestrel_runtime.market.contracts import option
from kestrel_runtime.market.package import Leg

PAGE, PING_EVERY = 500, 20
ALLOWED, COUNT_LASTS = 200, 5.0
"""Calls a minute, and for how many seconds Alpaca's own count of them is believed."""
OURS = re.compile(r"k[0-9a-f]{12}-\d+-\d+")
ENDED = {
    "filled": BrokerStatus.FILLED,
    "canceled": BrokerStatus.CANCELLED,
    "expired": BrokerStatus.EXPIRED,
    "rejected": BrokerStatus.REJECTED,
}
NO_NEWS = ("new", "accepted", "pending_new", "pending_cancel")
NEWS = ("fill", "partial_fill", "done_for_day", "replaced", "order_cancel_rejected", *ENDED)
DAY_LIMIT = {"type": "limit", "time_in_force": "day"}
RESTRICTIONS = ("trading_blocked", "account_blocked", "trade_suspended_by_user")


class Missing(Declined):
    pass


class Alpaca:
    calls_a_minute = 190
    amends = False
    """Its replace makes a second order, may be switched off for spreads, and can race with a fill."""
    is_idempotent = True

    def __init__(self, login: Login) -> None:
        self._is_live, self._host = login.is_live, "api" if login.is_live else "paper-api"
        self._key, self._secret = login.keys()
        self._http = alpaca.client(self._host, self._key, self._secret)
        self._ids = RecentDict[str, str]()
        """Alpaca's own, by ours. One that is not here is looked up."""
        self._requests = deque[float]()
        self._counted = 0.0, 0

    async def close(self) -> None:
        await self._http.aclose()

    def calls_used(self) -> int:
        """One call can take several requests. Where Alpaca's count is higher, exits are still tried."""
        now, (when, counted) = trio.current_time(), self._counted
        while self._requests and self._requests[0] <= now - 60:
            self._requests.popleft()
        return max(len(self._requests), min(counted, self.calls_a_minute - 1) if now < when + COUNT_LASTS else 0)

    async def time(self) -> Ns:
        clock = await self._call("GET", "/v2/clock")
        with _readable():
            return alpaca.moment(clock["timestamp"])

    async def statement(self) -> AccountSummary:
        account = await self._call("GET", "/v2/account")
        with _readable():
            stops = [each for each in RESTRICTIONS if account.get(each)]
            if account["status"] != "ACTIVE":
                stops.append(f"status {account['status']}")
            power = millionths(account.get("options_buying_power") or account["buying_power"])
            restriction = f"Alpaca shows {', '.join(stops)}" if stops else ""
            level = account.get("options_trading_level")
            return AccountSummary(account["account_number"], self._is_live, power, restriction, level and int(level))

    async def place(self, order: BrokerOrder) -> BrokerOrderState:
        theirs: dict[str, Any] = {"client_order_id": order.id, "qty": str(order.qty), **DAY_LIMIT}
        if len(legs := order.package.legs) > 1:
            described = [{**_leg(each, order.opens), "ratio_qty": str(abs(each.ratio))} for each in legs]
            theirs |= {"order_class": "mleg", "legs": described, "limit_price": premium(order.limit)}
        else:
            theirs |= {**_leg(legs[0], order.opens), "limit_price": premium(order.limit * legs[0].ratio)}
        return self._state_of(order, await self._call("POST", "/v2/orders", json=theirs))

    async def amend(self, order: BrokerOrder) -> None:
        raise Declined("an order at Alpaca is cancelled and placed again")

    async def cancel(self, order: BrokerOrder) -> None:
        if order.id in self._ids or await self.look(order):
            await self._call("DELETE", f"/v2/orders/{self._ids[order.id]}")

    async def look(self, order: BrokerOrder) -> BrokerOrderState | None:
        try:
            if known := self._ids.get(order.id):  # which gives its legs in the same request
                theirs = await self._with_legs(known)
            else:
                theirs = await self._call("GET", "/v2/orders:by_client_order_id", params={"client_order_id": order.id})
        except Missing:
            return None
        with _readable():
            while theirs["status"] == "replaced":  # by its owner, in Alpaca's own app
                theirs = await self._with_legs(theirs["replaced_by"])
            if len(order.package.legs) > 1 and not theirs.get("legs"):
                theirs = await self._with_legs(theirs["id"])
        return self._state_of(order, theirs)

    async def working(self) -> dict[str, int]:
        with _readable():
            return {each["client_order_id"]: _whole(each["filled_qty"]) for each in await self._orders(status="open")}

    async def positions(self) -> dict[str, int]:
        rows = await self._call("GET", "/v2/positions")
        with _readable():
            held = {x["symbol"]: abs(_whole(x["qty"])) * {"long": 1, "short": -1}[x["side"]] for x in rows}
            return {symbol: qty for symbol, qty in sorted(held.items()) if qty}

    async def liquidations(self, since: Ns) -> list[Liquidation]:
        """Alpaca does not mark them. They are orders that are not Kestrel's, in an option's last hour."""
        orders, found = await self._orders(status="closed", after=calendar.iso(since - HOUR)), []
        with _readable():
            for order in orders:
                if OURS.fullmatch(order["client_order_id"] or "") or order.get("replaces"):
                    continue
                for x in order.get("legs") or [order]:
                    if (contract := option(x["symbol"])) and (qty := _whole(x["filled_qty"])):
                        when = alpaca.moment(x["filled_at"] or x["updated_at"])
                        if when >= max(since, contract.last_session.close - HOUR):
                            signed = qty if x["side"] == "buy" else -qty
                            found.append(Liquidation(x["id"], x["symbol"], signed, millionths(x["filled_avg_price"])))
        return found

    async def listen(self, nudge: Nudge, puzzled: Callable[[str], None]) -> None:
        url = f"{alpaca.address(self._host, 'ws')}/stream"
        try:
            async with ws.open_websocket_url(url, disconnect_timeout=1) as socket:
                await socket.send_message(json.dumps({"action": "auth", "key": self._key, "secret": self._secret}))
                while True:
                    frame = None
                    with trio.move_on_after(PING_EVERY):
                        frame = await socket.get_message()
                    if frame is None:
                        with trio.fail_after(PING_EVERY):
                            await socket.ping()
                    elif not await self._hear(socket, frame, nudge):
                        puzzled(frame if isinstance(frame, str) else frame.decode(errors="replace"))
        except* (ws.HandshakeError, ws.ConnectionClosed, OSError, trio.TooSlowError, Declined):
            raise Unanswered("Alpaca's order stream is down") from None

    async def _hear(self, socket: ws.WebSocketConnection, frame: str | bytes, nudge: Nudge) -> bool:
        with suppress(ValueError, TypeError):
            match json.loads(frame):
                case {"stream": "authorization", "data": {"status": "authorized"}}:
                    await socket.send_message(json.dumps({"action": "listen", "data": {"streams": ["trade_updates"]}}))
                case {"stream": "authorization"} | {"action": "error"}:
                    raise Declined
                case {"stream": "listening"}:
                    nudge(None)  # it replays nothing
                case {"data": {"event": event}} if event in NO_NEWS:
                    pass
                case {"data": {"event": event, "order": {"client_order_id": str(name)}}} if event in NEWS and name:
                    nudge(name)
                case _:
                    return False
            return True
        return False

    def _state_of(self, order: BrokerOrder, theirs: Any) -> BrokerOrderState:
        legs = order.package.legs
        with _readable():
            self._ids[order.id] = theirs["id"]
            rows = {each["symbol"]: each for each in (theirs["legs"] if len(legs) > 1 else [theirs])}
            own = [(rows[leg.symbol], abs(leg.ratio)) for leg in legs]
            units = min(_whole(x["filled_qty"]) // ratio if x.get("filled_avg_price") else 0 for x, ratio in own)
            paid = tuple(abs(millionths(x["filled_avg_price"])) * units for x, _ in own if units)
            limit = millionths(theirs["limit_price"]) * (legs[0].ratio if len(legs) == 1 else 1)
            state, qty = ENDED.get(theirs["status"], BrokerStatus.WORKING), _whole(theirs["qty"])
            reported = qty if state == BrokerStatus.FILLED else _whole(theirs["filled_qty"])
            reason = "Alpaca rejected it, and gave no reason" if state == BrokerStatus.REJECTED else ""
            return BrokerOrderState(state, qty, limit, Filled(units, paid), reported, reason)

    async def _with_legs(self, their_id: str) -> Any:
        return await self._call("GET", f"/v2/orders/{their_id}", params={"nested": True})

    async def _orders(self, **query: str) -> list[Any]:
        found: list[Any] = []
        with _readable():
            while True:
                params = {"limit": PAGE, "nested": True, "direction": "asc", **query}
                page = await self._call("GET", "/v2/orders", params=params)
                found += page
                if len(page) < PAGE:
                    return found
                query["after"] = page[-1]["submitted_at"]

    async def _call(self, method: str, path: str, **request: Any) -> Any:
        self._requests.append(trio.current_time())
        try:
            response = await self._http.request(method, path, **request)
        except (httpx.ConnectError, httpx.ConnectTimeout):
            raise Unsent("Alpaca cannot be reached") from None
        except httpx.HTTPError as error:
            raise Unanswered(f"Alpaca did not answer ({type(error).__name__})") from None
        status = response.status_code
        said = f"Alpaca answered {status}, {response.text[:200]!a}"
        with _readable():
            is_over = status == httpx.codes.TOO_MANY_REQUESTS
            left = 0 if is_over else int(response.headers.get("x-ratelimit-remaining", ALLOWED))
            self._counted = trio.current_time(), ALLOWED - left
            if is_over:
                raise Unsent(said)
            if status == httpx.codes.NOT_FOUND and response.json()["code"]:  # and not a proxy's page
                raise Missing(said)
            if not response.is_success:
                raise Declined(said) if response.is_client_error else Unanswered(said)
            return response.json() if response.content else None


def _leg(leg: Leg, opens: bool) -> dict[str, str]:
    side = "buy" if leg.ratio > 0 else "sell"
    intent = {"position_intent": f"{side}_to_{'open' if opens else 'close'}"} if option(leg.symbol) else {}
    return {"symbol": leg.symbol, "side": side, **intent}


def _whole(number: str | None) -> int:
    return int(Decimal(number or 0))


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError, ArithmeticError):
        raise Unanswered("Alpaca's answer could not be read") from None
