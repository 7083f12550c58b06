"""The Gate on today's market. Whatever it decides is on the disk before the Venue or anyone else hears of it."""

from collections.abc import Callable
from typing import Protocol

import trio
from attrs import define, field

from kestrel_actors.feed.subscriptions import Interest, interest_of
from kestrel_actors.gate.overseer_requests import OverseerRequests
from kestrel_actors.gate.sim import Observer
from kestrel_actors.gate.wake_router import WakeRouter
from kestrel_actors.live_messages import AccountChecked, Tick
from kestrel_actors.messages import OverseerRequest, ToGate, VenueEvent
from kestrel_actors.runfile.bus_file import BusWriter
from kestrel_actors.runfile.recording import Recording
from kestrel_actors.venue.order_worker import WantedOrder
from kestrel_actors.venue.venue import Venue
from kestrel_runtime.account import reconcile
from kestrel_runtime.base.units import Ns
from kestrel_runtime.bus import events as e
from kestrel_runtime.core.live import LiveCore
from kestrel_runtime.market import calendar
from kestrel_runtime.market.tick_log import Ticks, joined
from kestrel_runtime.risk import shared_account
from kestrel_runtime.state.apply_account import CLOCK, FEED, STARTING, STOPPING, UNCANCELLED, WARMING
from kestrel_runtime.state.model import Order
from kestrel_runtime.state.order_status import Status

SAVE_EVERY, STOP_WITHIN = 1.0, 15.0


class Ticking(Protocol):
    def want(self, interest: Interest) -> None: ...

    async def run(self, ticks: trio.MemorySendChannel[Tick | None]) -> None: ...


@define
class LiveGate:
    core: LiveCore
    bus: BusWriter
    wake_router: WakeRouter
    overseer_requests: OverseerRequests
    observer: Observer
    feed: Ticking
    venue: Venue | None
    tidy: Callable[[], None]
    also: tuple[int, ...] = ()
    """Days to expiry that are to be quoted, whatever the Plans trade."""
    _rows: list[Ticks] = field(factory=list)
    _rows_through: Ns = 0
    _history: dict[int, Ticks] = field(factory=dict)
    _saved_at: float = 0.0

    def begin(self, history: Ticks, *news: e.Event) -> None:
        """After the core's `start`."""
        for event in news:
            self.core.hear(event)
        started = next(each for each in self.core.ctx.outbox if isinstance(each.event, e.Started))
        self._history[started.seq] = history
        sent = {each.event.order for each in self.core.ctx.outbox if isinstance(each.event, e.OrderSent)}
        for order in self.core.pod.orders.values():
            if self.venue and order.id not in sent:
                self.venue.want(WantedOrder.of(order), is_inherited=True)
        self._publish()

    async def run(
        self, ticks: trio.MemoryReceiveChannel[Tick | None], inbox: trio.MemoryReceiveChannel[ToGate], stop: trio.Event
    ) -> None:
        """Until it is stopped and its entries are cancelled, or its tape ends."""

        async def attend() -> None:
            async for message in inbox:
                self._take(message)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(attend)
            stopped_at = None
            while tick := await ticks.receive():
                self._tick(tick)
                if stop.is_set():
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

    def _orders(self) -> list[Order]:
        return [x for each in self.core.pod.open_positions.values() for x in each.orders.values()]

    def _is_settled(self) -> bool:
        """No entry works, and each close has reached the broker: a TP may have been waiting for an entry to go."""
        return not any(each.is_entry or each.status in (Status.SENT, Status.AMENDING) for each in self._orders())

    def _tick(self, tick: Tick) -> None:
        core, day = self.core, calendar.session_for(tick.now).day
        if tick.trouble:
            self._hear(e.Blocked(FEED, tick.trouble))
        for alert in tick.alerts:
            self._hear(alert)
        self._hear(e.Blocked(CLOCK, tick.clock_trouble) if tick.clock_trouble else e.Unblocked(CLOCK))
        if self._rows and calendar.session_for(self._rows_through).day != day:
            self._publish(at_once=True)
        if len(tick.rows):
            self._rows.append(tick.rows)
            self._rows_through = tick.now
        core.tick(tick.now, tick.rows.batch(day, tick.now))
        if tick.history:
            self._history[core.ctx.seq + 1] = tick.history
            core.warm(tick.history)
        for code in ([FEED] if not tick.trouble else []) + ([WARMING] if tick.is_warm else []):
            self._hear(e.Unblocked(code))
        self._publish(at_once=trio.current_time() >= self._saved_at + SAVE_EVERY)

    def _take(self, message: ToGate) -> None:
        pod = self.core.pod
        if isinstance(message, OverseerRequest):
            self.overseer_requests.attend(message)
            while acted := self.overseer_requests.act():
                self._publish()
                if isinstance(acted, OverseerRequest):
                    self.overseer_requests.done(acted)
        elif isinstance(message, VenueEvent):
            self._hear(message.event)
            self._publish()
            message.reply.send_nowait(AccountChecked(STARTING in pod.blocks, bool(pod.differences)))
        else:
            self.wake_router.take(message)
            self._publish()

    def _hear(self, event: e.Event) -> None:
        pod = self.core.pod
        match event:
            case e.Blocked(code) | e.Unblocked(code):
                is_news = (code in pod.blocks) == isinstance(event, e.Unblocked)
            case e.OrderSeen(order):
                is_news = event != pod.orders[order].seen
            case e.HoldingsSeen():
                is_news = reconcile.is_news(self.core.ctx, event)
            case e.AccountSeen(amount, level):
                is_news = pod.buying_power is None or abs(amount - pod.buying_power) * 100 > abs(pod.buying_power)
                is_news |= level != pod.options_level
            case _:
                is_news = True
        if is_news:
            self.core.hear(event)

    def _publish(self, at_once: bool = False) -> None:
        while (records := self.core.take()) or at_once:
            self._save(records)
            if at_once:
                self._saved_at, at_once = trio.current_time(), False
                self.tidy()
            if records:
                self._tell(records)

    def _save(self, records: list[e.Record]) -> None:
        """The ticks go in with the events that they caused."""
        if not (records or self._rows):
            return
        with self.bus.transaction() as db:
            if self._rows:
                Recording(db).add(self._rows_through, joined(self._rows), shared_account.holdings(self.core.pod))
            for seq, history in self._history.items():
                Recording(db).add_history(seq, history)
            if records:
                self.bus.append(records)
        self._rows, self._history = [], {}

    def _tell(self, records: list[e.Record]) -> None:
        pod = self.core.pod
        if self.venue:
            for number in dict.fromkeys(filter(None, (getattr(each.event, "order", None) for each in records))):
                self.venue.want(WantedOrder.of(pod.orders[number]))
        self.feed.want(interest_of(pod, self.also))
        self.observer(records)
        self.wake_router.wake(records)
