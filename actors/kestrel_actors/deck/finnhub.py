"""Finnhub's quotes. Its key cannot trade."""

from collections import deque

import httpx
import trio
from attrs import frozen

from kestrel_runtime.base.units import SECOND, Ns, Usd, millionths

HOST = "https://finnhub.io"
A_MINUTE, APART = 55, 0.05
"""A free key gets 60 calls a minute, and 30 a second."""
ANSWER_WITHIN, RETRY_AFTER = 5.0, 1.0


@frozen
class FinnhubQuote:
    value: Usd
    previous_close: Usd
    ts: Ns


class Unavailable(Exception):
    """There is no use in asking for other symbols just now."""


class Finnhub:
    def __init__(self, client: httpx.AsyncClient, host: str, key: str) -> None:
        self._client, self._url = client, f"{host.rstrip('/')}/api/v1/quote"
        self._headers = {"X-Finnhub-Token": key}  # in a header, the key stays out of every log of addresses
        self._calls: deque[float] = deque(maxlen=A_MINUTE)
        self._queue = trio.StrictFIFOLock()

    async def quote(self, symbol: str) -> FinnhubQuote | None:
        for wait in (0, RETRY_AFTER):
            await trio.sleep(wait)
            await self._take_turn()
            try:
                with trio.fail_after(ANSWER_WITHIN):
                    response = await self._client.get(self._url, params={"symbol": symbol}, headers=self._headers)
            except (httpx.HTTPError, trio.TooSlowError) as error:
                fault = f"could not be reached ({type(error).__name__})"
                continue
            if response.status_code == 401:
                raise Unavailable("Finnhub does not accept the key")
            if response.status_code != 429 and response.status_code < 500:
                return _read(response)
            fault = f"answered {response.status_code}"
        raise Unavailable(f"Finnhub {fault}")

    async def _take_turn(self) -> None:
        async with self._queue:
            if self._calls:
                has_room_at = self._calls[0] + (60 if len(self._calls) == A_MINUTE else 0)
                await trio.sleep_until(max(self._calls[-1] + APART, has_room_at))
            self._calls.append(trio.current_time())


def _read(response: httpx.Response) -> FinnhubQuote | None:
    """A zero means no quote, and never a fall of 100%."""
    try:
        numbers = [response.json()[name] for name in ("c", "pc", "t")]
    except (ValueError, KeyError, TypeError):
        return None
    if not response.is_success or not all(type(each) in (int, float) and 1e-4 <= each < 4e9 for each in numbers):
        return None
    return FinnhubQuote(millionths(numbers[0]), millionths(numbers[1]), int(numbers[2]) * SECOND)
