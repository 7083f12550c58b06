"""A Pod on today's market: one nursery, which nothing outlives."""

from collections.abc import Awaitable, Callable, Sequence

import trio
from attrs import field, frozen

from kestrel_actors.door.protocol import Link
from kestrel_actors.gate.live import LiveGate, Ticking
from kestrel_actors.gate.overseer_requests import OverseerRequests
from kestrel_actors.gate.sim import Observer
from kestrel_actors.gate.wake_router import WakeRouter
from kestrel_actors.live_messages import AccountChecked, Tick
from kestrel_actors.messages import ToGate, VenueEvent
from kestrel_actors.pod import Seats, link_to, start_books
from kestrel_actors.runfile.bus_file import BusWriter
from kestrel_actors.runfile.disk_arrays import room_in
from kestrel_actors.runfile.recording import Recording
from kestrel_actors.venue.broker import Broker
from kestrel_actors.venue.venue import Venue
from kestrel_runtime.base.units import Ns
from kestrel_runtime.bus import events as e
from kestrel_runtime.core.live import LiveCore, run_id
from kestrel_runtime.market.tick_log import Ticks

ABANDON_WITHIN = 5.0


@frozen
class LiveServices:
    """Everything that a live Pod touches."""

    feed: Ticking
    history: Ticks
    now: Ns
    """Later than anything in the run file."""
    clock: Callable[[], Ns]
    broker: Broker | None = None
    seats: Seats = field(factory=dict)
    also: tuple[int, ...] = ()


async def run_live(
    core: LiveCore,
    bus: BusWriter,
    records: Sequence[e.Record],
    outside: LiveServices,
    observer: Observer,
    stop: trio.Event,
    overseer: Callable[[Link], Awaitable[None]] | None = None,
    news: Sequence[e.Event] = (),
) -> None:
    """Take the run up from its `records`, and go on until `stop` is set or the feed ends."""
    to_gate, inbox = trio.open_memory_channel[ToGate](1)
    to_ticks, ticks = trio.open_memory_channel[Tick | None](0)

    async def tell(event: e.Event) -> AccountChecked:
        reply, checked = trio.open_memory_channel[AccountChecked](1)
        await to_gate.send(VenueEvent(event, reply))
        return await checked.receive()

    since = records[-1].ts if records else outside.now
    venue = None
    if outside.broker:
        venue = Venue(outside.broker, run_id(core.header), outside.clock, since, tell, core.pod.spec.is_one_sided)
    with room_in(bus.path.parent) as room:
        overseer_requests = OverseerRequests(core, 1)
        with bus.transaction() as db:
            (recording := Recording(db)).prepare()
            core.start(records, lambda day: recording.recalled(day, outside.now), outside.history, outside.now)
        try:
            async with trio.open_nursery() as nursery:
                wake_router = WakeRouter(core, start_books(nursery, core.pod.spec, outside.seats, to_gate))
                gate = LiveGate(
                    core, bus, wake_router, overseer_requests, observer, outside.feed, venue, room.release, outside.also
                )
                gate.begin(outside.history, *news)
                nursery.start_soon(outside.feed.run, to_ticks, name="feed")
                if venue:
                    nursery.start_soon(venue.run, name="venue")
                if overseer:
                    nursery.start_soon(overseer, link_to(to_gate), name="overseer")
                await gate.run(ticks, inbox, stop)
                nursery.cancel_scope.cancel()
        except* Exception:
            with trio.move_on_after(ABANDON_WITHIN):
                await (venue.abandon() if venue else trio.lowlevel.checkpoint())
            raise
