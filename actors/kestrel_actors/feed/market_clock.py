"""The Pod's time. It is the machine's while that is believable, and otherwise counts on from what the market last said.

It never runs backwards. If it finds itself ahead, it runs at half speed, so that waits still end.
"""

from collections import deque
from collections.abc import Awaitable, Callable

import trio

from kestrel_runtime.base.units import MINUTE, SECOND, Ns, span
from kestrel_runtime.market import calendar

TOLERANCE, UNOPPOSED_FOR, TOO_FAR_AHEAD = 10 * SECOND, 10 * SECOND, MINUTE
ASK_EVERY, ASK_AGAIN = 60.0, 2.0
STAMPS = 3
"""So many running must agree, since one stamp may be old or wild."""

Witness = Callable[[], Awaitable[Ns | None]]
"""Asks a broker for the time."""


def _steady() -> Ns:
    """No setting of the machine's clock moves this."""
    return round(trio.current_time() * SECOND)


class MarketClock:
    def __init__(self, machine: Callable[[], Ns], start: Ns, witness: Witness | None = None) -> None:
        self._machine, self._witness = machine, witness
        self._now, self._read_at = start, _steady()
        self._offset = start - self._read_at
        """From steady time to the market's."""
        self._least: Ns | None = None
        """The offset is no less, by the stamps of snapshots."""
        self._stamps = deque[Ns](maxlen=STAMPS)
        self._is_set, self._confirmed_at = False, self._read_at - 1
        self._doubted_at: Ns | None = None
        self._error, self._told, self._doubt = 0, 0, trio.Event()

    def __call__(self) -> Ns:
        steady, time = _steady(), self._machine()
        self._error = time - steady - self._offset
        if abs(self._error) <= TOLERANCE:
            self._doubted_at, self._told = None, 0
        elif self._doubted_at is None:
            self._doubted_at, time = steady, steady + self._offset
            self._doubt.set()
        elif self._is_unopposed(steady, self._doubted_at):  # the machine may have slept
            self._offset, self._least, self._is_set = time - steady, None, False
        else:
            time = steady + self._offset
        self._now, self._read_at = max(time, self._now + (steady - self._read_at) // 2), steady
        return self._now

    def _is_unopposed(self, steady: Ns, since: Ns) -> bool:
        can_ask = self._witness is not None and self._is_set
        return steady - since > UNOPPOSED_FOR and self._confirmed_at < since and not can_ask

    @property
    def known(self) -> Ns:
        """A moment that the market has surely reached, or 0."""
        offset = self._offset if self._is_set else self._least
        return 0 if offset is None else _steady() + offset

    def streamed(self, stamp: Ns) -> None:
        """A row has just come. Once the clock is set, one that is late shows only that the stream is."""
        steady = _steady()
        self._stamps.append(offset := stamp - steady)
        if offset > self._offset + TOLERANCE and abs(stamp - self._machine()) <= TOLERANCE:
            self._offset, self._is_set = offset, True
        elif len(self._stamps) == STAMPS and self._is_set:
            self._offset = max(self._offset, min(self._stamps))
        elif len(self._stamps) == STAMPS:
            middle = sorted(self._stamps)[STAMPS // 2]
            self._offset, self._is_set = middle if self._least is None else max(middle, self._least), True
        if self._is_set and offset > self._offset - TOLERANCE:
            self._confirmed_at = steady

    def polled(self, stamp: Ns) -> None:
        """A snapshot's stamp may be of any age, so it shows only how late it is at least."""
        if stamp <= self._machine() + TOLERANCE:
            offset = stamp - _steady()
            self._least = offset if self._least is None else max(offset, self._least)
            self._offset = max(self._offset, offset)

    async def keep(self) -> None:
        """Ask the witness now and then, and as soon as the machine's clock jumps."""
        while self._witness:
            self._doubt = trio.Event()
            if moment := await self._witness():
                self._offset, self._is_set, self._confirmed_at = moment - _steady(), True, _steady()
            elif self._doubted_at is not None and self._confirmed_at < self._doubted_at:
                await trio.sleep(ASK_AGAIN)
                continue
            with trio.move_on_after(ASK_EVERY):
                await self._doubt.wait()

    def alert(self) -> str | None:
        """Once for each time that the machine's clock goes wrong, or further wrong."""
        is_told = abs(self._error - self._told) <= TOLERANCE
        if is_told or self._doubted_at is None or self._read_at - self._doubted_at < SECOND:
            return None
        self._told, by = self._error, "the market's time" if self._is_set else "the time that the run has kept"
        wrong = f"{span(abs(self._error) + SECOND // 2)} {'fast' if self._error > 0 else 'slow'}"
        return f"this machine's clock is {wrong}, by {by}. The Pod keeps to that. Set the clock"

    @property
    def trouble(self) -> str | None:
        if (ahead := self._now - self._read_at - self._offset) <= TOO_FAR_AHEAD:
            return None
        return (
            f"a wrong clock has taken the run to {calendar.local(self._now):%Y-%m-%d %H:%M}, {span(ahead)} ahead of "
            "the market. Until it has slowed to meet the market, a ttl, the cut-off and the close all come early"
        )
