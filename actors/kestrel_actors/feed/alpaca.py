"""Alpaca's market data. Nothing here names its trading hosts."""

import json
import os
import re
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import date, datetime, timedelta
from typing import Any

import httpx
import msgpack
import trio
import trio_websocket as ws

from kestrel_actors.feed.market_clock import TOLERANCE
from kestrel_actors.feed.quote_buffer import SHARES, QuoteBuffer
from kestrel_actors.feed.source import Bar, Follow, Lost
from kestrel_actors.support import clock
from kestrel_actors.support.errors import first_cause
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.base.units import Ns, Usd, decimal
from kestrel_runtime.market import calendar
from kestrel_runtime.market.contracts import option

ELSEWHERE = "KESTREL_ALPACA_HOST"
ANSWER_WITHIN, MAX_FRAME, MAX_PAGES, WEEK = 20.0, 16 << 20, 1000, timedelta(7)
POLL_WITHIN, PER_SNAPSHOT = 5.0, 100
OFF_MARKET = frozenset("BCGHMNPQRTUVWZ479")
"""Conditions of trades that set no last price: averaged, late, out of sequence and the like."""


def address(host: str, scheme: str = "http") -> str:
    """A stand-in on this machine serves each of Alpaca's hosts as a folder."""
    if not (other := os.environ.get(ELSEWHERE)):
        return f"{scheme}s://{host}.alpaca.markets"
    if not re.fullmatch(r"http://127\.0\.0\.1:\d+", other):
        raise KestrelError("bad_value", f"{ELSEWHERE} must be on this machine", "Write http://127.0.0.1:PORT.")
    return f"{other.replace('http', scheme)}/{host}"


def client(host: str, key: str, secret: str) -> httpx.AsyncClient:
    headers = {"APCA-API-KEY-ID": key, "APCA-API-SECRET-KEY": secret}
    return httpx.AsyncClient(base_url=address(host), headers=headers, timeout=ANSWER_WITHIN)


def moment(stamp: str) -> Ns:
    return round(datetime.fromisoformat(stamp).timestamp() * 1e6) * 1000


class AlpacaData:
    has_snapshots = True

    def __init__(self, key: str, secret: str, is_free: bool) -> None:
        self._auth, self._http = {"action": "auth", "key": key, "secret": secret}, client("data", key, secret)
        self._shares, self._options, self.limit = ("iex", "indicative", 200) if is_free else ("sip", "opra", 1000)

    async def close(self) -> None:
        await self._http.aclose()

    async def history(self, symbols: Collection[str], start: Ns, end: Ns) -> list[Bar]:
        span = {"start": calendar.iso(start), "end": calendar.iso(end), "feed": self._shares, "limit": 10_000}
        kind = {"timeframe": "1Min", "adjustment": "split"}
        with _lost():
            pages = await self._pages("/v2/stocks/bars", symbols=",".join(symbols), **kind, **span)
            return [
                (symbol, moment(x["t"]), x["o"], x["h"], x["l"], x["c"], x["v"], x.get("vw") or 0)
                for page in pages
                for symbol, bars in (page["bars"] or {}).items()
                for x in bars
            ]

    async def contracts(self, root: str, spot: Usd, first: date, last: date) -> list[str]:
        strikes = {"strike_price_gte": decimal(spot // 2), "strike_price_lte": decimal(spot * 2)}
        for until in (first, first + WEEK, last):
            span = {"expiration_date_gte": first, "expiration_date_lte": until, "feed": self._options, "limit": 1000}
            with _lost():
                pages = await self._pages(f"/v1beta1/options/snapshots/{root}", **span, **strikes)
                if found := [symbol for page in pages for symbol in page["snapshots"] or {}]:
                    return found
        return []

    async def time(self, symbols: Collection[str] = ()) -> Ns | None:
        """Only the trading hosts have a clock. A stamp that is newer than it was a moment ago tells the time too."""

        async def latest() -> Ns:
            (page,) = await self._pages("/v2/stocks/snapshots", symbols=",".join(symbols), feed=self._shares)
            rows = (each.get(key) for each in page.values() if each for key in ("latestQuote", "latestTrade"))
            return max((moment(row["t"]) for row in rows if row), default=0)

        with _lost(), trio.fail_after(POLL_WITHIN):
            if abs((first := await latest()) - clock.now()) <= TOLERANCE:
                return clock.now()
            await trio.sleep(1)
            return second if (second := await latest()) > first else None

    async def poll(self, symbols: Collection[str], buffer: QuoteBuffer, since: Ns) -> None:
        shares, options = (sorted(x for x in symbols if bool(option(x)) == wanted) for wanted in (False, True))
        for path, feed, own in (("/v2/stocks", self._shares, shares), ("/v1beta1/options", self._options, options)):
            for some in (own[start : start + PER_SNAPSHOT] for start in range(0, len(own), PER_SNAPSHOT)):
                asked = buffer.clock()
                with _lost(), trio.fail_after(POLL_WITHIN):
                    for page in await self._pages(f"{path}/snapshots", symbols=",".join(some), feed=feed):
                        found = page.get("snapshots", page) or {}
                        for symbol in (each for each in some if found.get(each)):
                            _take_snapshot(symbol, found[symbol], buffer, asked, since)

    async def _pages(self, path: str, **query: Any) -> list[Any]:
        pages: list[Any] = []
        while len(pages) < MAX_PAGES:
            response = await self._http.get(path, params=query)
            if not response.is_success:
                raise Lost(f"Alpaca answered {response.status_code}, {response.text[:200]!a}")
            pages.append(response.json())
            if not (token := pages[-1].get("next_page_token")):
                return pages
            query["page_token"] = token
        raise Lost("Alpaca's answer has no end")

    async def stream(self, symbols: Collection[str], buffer: QuoteBuffer, follow: Follow) -> None:
        current: frozenset[str] = frozenset()

        async def subscribe(wanted: frozenset[str]) -> None:
            nonlocal current
            # Letting go first keeps within the limit.
            for action, changed in (("unsubscribe", current - wanted), ("subscribe", wanted - current)):
                if changed:
                    await options.send_message(msgpack.packb({"action": action, "quotes": sorted(changed)}))
            current = wanted

        with _lost():
            async with (
                self._open(f"/v2/{self._shares}", is_packed=False) as shares,
                self._open(f"/v1beta1/{self._options}", is_packed=True) as options,
                trio.open_nursery() as nursery,
            ):
                names = list(symbols)
                await shares.send_message(json.dumps({"action": "subscribe", "quotes": names, "trades": names}))
                nursery.start_soon(_read, shares, buffer, True)
                nursery.start_soon(_read, options, buffer, False)
                await follow(subscribe)

    @asynccontextmanager
    async def _open(self, path: str, is_packed: bool) -> AsyncIterator[ws.WebSocketConnection]:
        headers = [(b"content-type", b"application/msgpack")] if is_packed else []
        async with ws.open_websocket_url(
            address("stream.data", "ws") + path,
            extra_headers=headers,
            max_message_size=MAX_FRAME,
            receive_buffer_size=1 << 18,
            connect_timeout=ANSWER_WITHIN,
            disconnect_timeout=1,
        ) as socket:
            with trio.fail_after(ANSWER_WITHIN):
                await socket.send_message(msgpack.packb(self._auth) if is_packed else json.dumps(self._auth))
                rows: list[Any] = []
                while not any(_checked(each).get("msg") == "authenticated" for each in rows):
                    rows = _rows(await socket.get_message())
            yield socket


def _take_snapshot(symbol: str, snapshot: Any, buffer: QuoteBuffer, asked: Ns, since: Ns) -> None:
    quote, trade = snapshot.get("latestQuote"), None if option(symbol) else snapshot.get("latestTrade")
    stale = buffer.arrive()
    if quote and (stamp := moment(quote["t"])) >= since:
        buffer.clock.polled(stamp)
        buffer.snapshot(asked, symbol, quote["bp"], quote["ap"], quote["bs"], quote["as"])
    if trade and buffer.heard[SHARES] <= asked and moment(trade["t"]) >= max(since, stale):
        buffer.trade(symbol, trade["p"], 0, is_streamed=False)  # for spot, while the quote is wide


async def _read(socket: ws.WebSocketConnection, buffer: QuoteBuffer, tells_time: bool) -> None:
    while True:
        rows = _rows(await socket.get_message())
        if tells_time:
            with suppress(KeyError, TypeError, ValueError, IndexError):
                buffer.clock.streamed(moment(rows[-1]["t"]))
        oldest = buffer.arrive()
        for row in rows:
            try:
                if (kind := row["T"]) not in ("q", "t"):
                    _checked(row)
                elif (stamp if isinstance(stamp := row["t"], int) else moment(stamp)) < oldest:
                    if kind == "q":
                        buffer.drop(row["S"])
                elif kind == "q":
                    buffer.quote(row["S"], row["bp"], row["ap"], row["bs"], row["as"])
                elif OFF_MARKET.isdisjoint(row.get("c") or ()):
                    buffer.trade(row["S"], row["p"], row["s"])
            except (KeyError, TypeError, ValueError):
                continue  # one odd row must not cost the stream


def _rows(frame: str | bytes) -> Any:
    return json.loads(frame) if isinstance(frame, str) else msgpack.unpackb(frame, timestamp=2)


def _checked(row: Any) -> Any:
    if row["T"] == "error":
        raise Lost(f"Alpaca said {row.get('code')!a}, {str(row.get('msg'))[:200]!a}")
    return row


@contextmanager
def _lost() -> Iterator[None]:
    try:
        yield
    except* (httpx.HTTPError, ws.HandshakeError, ws.ConnectionClosed, OSError, trio.TooSlowError) as errors:
        raise Lost(f"Alpaca cannot be reached ({type(first_cause(errors)).__name__})") from None
    except* (ValueError, KeyError, TypeError, AttributeError):
        raise Lost("Alpaca's answer could not be read") from None
