"""A Pod on today's market: one nursery, which nothing outlives."""

from collections.abc import Awaitable, Callable, Sequence

import trio
from attrs import field, frozen

from kestrel_actors.attendant import Attendant
from kestrel_actors.gate import Observer
from kestrel_actors.live.broker import Broker
from kestrel_actors.live.gate import LiveGate, Ticking
from kestrel_actors.live.messages import Checked, Tick
from kestrel_actors.live.recording import Recording
from kestrel_actors.live.room import room_in
from kestrel_actors.live.venue import Venue
from kestrel_actors.messages import Heard, ToGate
from kestrel_actors.pod import Seats, linked, staff
from kestrel_actors.requests import Link
from kestrel_actors.store import BusWriter
from kestrel_actors.waking import Waking
from kestrel_runtime import events as e
from kestrel_runtime.live import LiveCore, run_id
from kestrel_runtime.market.ticks import Ticks
from kestrel_runtime.units import Ns

ABANDON_WITHIN = 5.0


@frozen
class Outside:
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
    outside: Outside,
    observer: Observer,
    stop: trio.Event,
    overseer: Callable[[Link], Awaitable[None]] | None = None,
    news: Sequence[e.Event] = (),
) -> None:
    """Take the run up from its `records`, and go on until `stop` is set or the feed ends."""
    to_gate, inbox = trio.open_memory_channel[ToGate](1)
    to_ticks, ticks = trio.open_memory_channel[Tick | None](0)

    async def tell(event: e.Event) -> Checked:
        reply, checked = trio.open_memory_channel[Checked](1)
        await to_gate.send(Heard(event, reply))
        return await checked.receive()

    since = records[-1].ts if records else outside.now
    venue = None
    if outside.broker:
        venue = Venue(outside.broker, run_id(core.header), outside.clock, since, tell, core.pod.spec.is_one_sided)
    with room_in(bus.path.parent) as room:
        attendant = Attendant(core, 1)
        with bus.transaction() as db:
            (recording := Recording(db)).prepare()
            core.start(records, lambda day: recording.recalled(day, outside.now), outside.history, outside.now)
        try:
            async with trio.open_nursery() as nursery:
                waking = Waking(core, staff(nursery, core.pod.spec, outside.seats, to_gate))
                gate = LiveGate(core, bus, waking, attendant, observer, outside.feed, venue, room.release, outside.also)
                gate.begin(outside.history, *news)
                nursery.start_soon(outside.feed.run, to_ticks, name="feed")
                if venue:
                    nursery.start_soon(venue.run, name="venue")
                if overseer:
                    nursery.start_soon(overseer, linked(to_gate), name="overseer")
                await gate.run(ticks, inbox, stop)
                nursery.cancel_scope.cancel()
        except* Exception:
            with trio.move_on_after(ABANDON_WITHIN):
                await (venue.abandon() if venue else trio.lowlevel.checkpoint())
            raise
