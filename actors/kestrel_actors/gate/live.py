"""The Gate on today's market. Whatever it decides is on the disk before the Venue or anyone else hears of it."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Protocol

import trio
from attrs import frozen

from kestrel_actors.feed.subscriptions import Interest, interest_of
from kestrel_actors.gate.gate import Gate, Observer
from kestrel_actors.gate.overseer_requests import OverseerRequests
from kestrel_actors.gate.pacer import Pacer
from kestrel_actors.messages import AccountChecked, Tick, TickChannel, ToGate, VenueEvent, tell_gate
from kestrel_actors.runfile.bus_file import BusWriter
from kestrel_actors.runfile.disk_arrays import DiskArrays
from kestrel_actors.runfile.recording import Recording
from kestrel_actors.venue.broker import Broker
from kestrel_actors.venue.order_worker import WantedOrder
from kestrel_actors.venue.venue import Venue
from kestrel_runtime.base.units import Ns
from kestrel_runtime.bus import events as e
from kestrel_runtime.core.live import LiveCore, run_id
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Batch
from kestrel_runtime.market.tick_log import Ticks, joined
from kestrel_runtime.risk import shared_account
from kestrel_runtime.state.apply_account import CLOCK, FEED, STARTING, STOPPING, UNCANCELLED, WARMING
from kestrel_runtime.state.model import Order
from kestrel_runtime.state.order_status import Status

SAVE_EVERY, STOP_WITHIN, ABANDON_WITHIN = 1.0, 15.0, 5.0


class LiveFeed(Protocol):
    def want(self, interest: Interest) -> None: ...

    async def run(self, ticks: TickChannel) -> None: ...


@frozen
class LiveServices:
    """The market and the broker that a live Pod deals with."""

    feed: LiveFeed
    history: Ticks
    now: Ns
    """Later than anything in the run file."""
    clock: Callable[[], Ns]
    broker: Broker | None = None
    also: tuple[int, ...] = ()
    """Days to expiry that are to be quoted, whatever the Plans trade."""
    pacer: Pacer | None = None
    """Of a feed that plays a tape."""


class LiveGate(Gate[LiveCore]):
    def __init__(
        self,
        core: LiveCore,
        services: LiveServices,
        bus: BusWriter,
        observer: Observer,
        stop: trio.Event,
        earlier: Sequence[e.Record],
        news: Sequence[e.Event],
    ) -> None:
        """It takes the run up from its `earlier` records, and begins with the `news`."""
        super().__init__(core, observer, OverseerRequests(core, 1, pacer=services.pacer))
        self._to_ticks, self._ticks = trio.open_memory_channel[Tick | None](0)
        if services.broker:
            since, tell = earlier[-1].ts if earlier else services.now, partial(tell_gate, self.mailbox)
            is_one_sided = core.pod.spec.is_one_sided
            self.venue = Venue(services.broker, run_id(core.header), services.clock, since, tell, is_one_sided)
        self._services, self._bus, self._stop, self._earlier, self._news = services, bus, stop, earlier, news
        self._arrays, self._saved_at = DiskArrays(bus.path.parent), 0.0
        self._rows: list[Ticks] = []
        self._rows_through: Ns = 0
        self._history = services.history
        """What came with the latest `started` or `warmed`."""

    @asynccontextmanager
    async def started(self) -> AsyncIterator[None]:
        with self._arrays.in_use():
            self._take_up()
            try:
                self._publish()
                yield
            except* Exception:
                if self.venue:
                    with trio.move_on_after(ABANDON_WITHIN):
                        await self.venue.abandon()
                raise

    def _take_up(self) -> None:
        now = self._services.now
        with self._bus.transaction() as db:
            (recording := Recording(db)).prepare()
            self.core.start(self._earlier, lambda day: recording.recalled(day, now), self._history, now)
        for event in self._news:
            self.core.hear(event)
        if self.venue:
            sent = {each.event.order for each in self._earlier if isinstance(each.event, e.OrderSent)}
            for order in (each for each in self.core.pod.orders.values() if each.id in sent):
                self.venue.want(WantedOrder.of(order), is_inherited=True)

    async def feed(self) -> None:
        await self._services.feed.run(self._to_ticks)

    async def run(self) -> None:
        """Until it is stopped and its entries are cancelled, or its tape ends."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._serve)
            stopped_at = None
            while tick := await self._ticks.receive():
                self._tick(tick)
                if self._stop.is_set():
                    if self._services.pacer:
                        self._services.pacer.paused = False  # its cancels take tape time
                    stopped_at = trio.current_time() if stopped_at is None else stopped_at
                    self._hear(e.Blocked(STOPPING, "the Pod is stopping"))
                    self._publish()
                    if self._is_settled() or trio.current_time() > stopped_at + STOP_WITHIN:
                        break
            nursery.cancel_scope.cancel()
        for order in (each for each in self._orders() if each.is_entry and self.venue):
            reason = f"order {order.id}, for {order.unfilled} of {order.package}, may still be working"
            self.core.hear(e.Alerted(UNCANCELLED, reason))
        self.core.hear(e.Stopped())
        self._publish()

    async def linger(self, left: trio.Event) -> None:
        """Not for a moment: the Venue must not outlast `stopped`."""

    def _orders(self) -> list[Order]:
        return [x for each in self.core.pod.open_positions.values() for x in each.orders.values()]

    def _is_settled(self) -> bool:
        """No entry works, and each close has reached the broker: a TP may have been waiting for an entry to go."""
        return not any(each.is_entry or each.status in (Status.SENT, Status.AMENDING) for each in self._orders())

    def _tick(self, tick: Tick) -> None:
        day = calendar.session_for(tick.now).day
        if tick.trouble:
            self._hear(e.Blocked(FEED, tick.trouble))
        for alert in tick.alerts:
            self._hear(alert)
        self._hear(e.Blocked(CLOCK, tick.clock_trouble) if tick.clock_trouble else e.Unblocked(CLOCK))
        if self._rows and calendar.session_for(self._rows_through).day != day:
            self._publish()
            self._save_ticks()
        if len(tick.rows):
            self._rows.append(tick.rows)
            self._rows_through = tick.now
        batch: Batch | None = tick.rows.batch(day, tick.now)
        for moment, line in tick.news:
            self.core.tick(moment, batch)
            self.core.hear(line)
            batch = None
        self.core.tick(tick.now, batch)
        if tick.history:
            self._history = tick.history
            self.core.warm(tick.history)
        if not tick.trouble:
            self._hear(e.Unblocked(FEED))
        if tick.is_warm:
            self._hear(e.Unblocked(WARMING))
        self._publish()
        if trio.current_time() >= self._saved_at + SAVE_EVERY:
            self._save_ticks()

    def _take(self, message: ToGate) -> None:
        if isinstance(message, VenueEvent):
            self._hear(message.event)
            self._publish()
            pod = self.core.pod
            message.reply.send_nowait(AccountChecked(STARTING in pod.blocks, bool(pod.differences)))
        else:
            super()._take(message)
            self._publish()
            while self._act():  # a live core is always at a pause
                pass

    def _hear(self, event: e.Event) -> None:
        if self.core.is_news(event):
            self.core.hear(event)

    def _save_ticks(self) -> None:
        """Those that have caused no event."""
        if self._rows:
            self._write([])
        self._saved_at = trio.current_time()
        self._arrays.release()

    def _write(self, records: list[e.Record]) -> None:
        """The ticks go in with the events that they caused."""
        with self._bus.transaction() as db:
            if self._rows:
                Recording(db).add(self._rows_through, joined(self._rows), shared_account.holdings(self.core.pod))
            for record in records:
                if isinstance(record.event, e.Started | e.Warmed):
                    Recording(db).add_history(record.seq, self._history)
            if records:
                self._bus.append(records)
        self._rows = []

    def _tell(self, records: list[e.Record]) -> None:
        pod = self.core.pod
        if self.venue:
            for number in dict.fromkeys(getattr(each.event, "order", 0) for each in records):
                if order := pod.orders.get(number):
                    self.venue.want(WantedOrder.of(order))
        self._services.feed.want(interest_of(pod, self.core.guidance, self._services.also))
        super()._tell(records)
