"""Alerts go to the pod's webhook, which the Pod never waits for."""

from collections.abc import Callable

import trio

from kestrel_actors.support.webhook import announce
from kestrel_runtime.bus.events import Record
from kestrel_runtime.oversight.alerts import alert

MOST_WAITING, TOGETHER, PAUSE, LONGEST = 1000, 10, 1.0, 1800


class Alerts:
    def __init__(self, url: str | None, whose: str, warn: Callable[[str], None]) -> None:
        self._url, self._whose, self._warn = url, whose, warn
        self._waiting, self._news = list[str](), trio.Event()
        self._dropped = 0

    def add(self, records: list[Record]) -> None:
        for words in filter(None, map(alert, records)):
            self.say(words)

    def say(self, words: str) -> None:
        if self._url and len(self._waiting) < MOST_WAITING:
            self._waiting.append(words)
            self._news.set()
        elif self._url:
            self._dropped += 1

    async def run(self) -> None:
        while True:
            await self._news.wait()
            self._news = trio.Event()
            await self.flush()

    async def flush(self) -> None:
        while self._url and (some := self._waiting[:TOGETHER]):
            if trouble := await announce(self._url, "\n".join(f"{self._whose}: {each}" for each in some)[:LONGEST]):
                self._warn(trouble)
            del self._waiting[: len(some)]
            if self._dropped:
                self._waiting.append(f"{self._dropped:,} more alerts could not wait. `kestrel log` has them")
                self._dropped = 0
            await trio.sleep(PAUSE if self._waiting else 0)
