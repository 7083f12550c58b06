"""Pods that someone is looking into: the Door, the cockpit, the practice Pod, and stepping through a past run."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

import trio

from kestrel.audit import replay
from kestrel.models.connect import Place, connect_all
from kestrel.oversight import running_pods
from kestrel.pods.pod_file import PodFile, load_pod
from kestrel.tapes.tape import open_tape
from kestrel_actors.door.client import visit
from kestrel_actors.door.protocol import Link, Oversee, Request, Response, SetPace
from kestrel_actors.door.server import Door
from kestrel_actors.gate.overseer_requests import OverseerRequests
from kestrel_actors.models.call import TierModel
from kestrel_actors.models.mcp import McpAgent
from kestrel_actors.pod import Overseen, run_pod
from kestrel_actors.runfile.bus_file import Failure
from kestrel_runtime.base.units import HOUR
from kestrel_runtime.core.core import Core, Need, Reply
from kestrel_runtime.core.replay import recorded_inputs
from kestrel_runtime.frames.compose import spectate
from kestrel_runtime.frames.model import Frame
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Batch
from kestrel_runtime.oversight.model import Oversight

PRACTICE = Path(__file__).parents[1] / "examples" / "practice" / "pod.toml"
USUAL_SPEED = 60
LAST_LOOK = 0.5
"""Seconds for which the Door stays open after the run, so that whoever is attached sees it end."""

Screen = Callable[[Link], Awaitable[None]]


def watch(
    core: Core, file: PodFile, seats: Mapping[Place, TierModel], speed: int | None, screen: Screen | None
) -> Overseen:
    """Open the Door, and with a `screen` show that too. When the screen closes, the Pod runs on to its end."""

    async def oversee(link: Link, ended: trio.Event) -> None:
        async with open_door(link, file, seats) as door:
            if screen:
                await screen(link)
                await link(SetPace(False, None))
            await ended.wait()
            await trio.sleep(LAST_LOOK if door.is_visited else 0)

    return Overseen(OverseerRequests(core, speed), oversee)


@asynccontextmanager
async def open_door(link: Link, file: PodFile, seats: Mapping[Place, TierModel]) -> AsyncIterator[Door]:
    door = Door(link, {book or "": each.agent for (book, _), each in seats.items() if isinstance(each.agent, McpAgent)})
    async with trio.open_nursery() as nursery:
        url, pod = await nursery.start(door.serve), str(file.path.resolve())
        with running_pods.posted(
            running_pods.Address(file.spec.name, pod, os.getpid(), url, door.tokens.owner, door.tokens.agent)
        ):
            yield door
        nursery.cancel_scope.cancel()


def orientation() -> Frame:
    """The practice day, as a spectator sees it."""
    file = load_pod(PRACTICE)
    with open_tape(file.sources, file.days) as tape:
        core = Core(file.spec.idle, tape.manifest)
        core.feed(next(tape.batches()))
    while core.advance(_opening_moment(core)) != Need.PAUSED:
        pass
    return spectate(core.ctx, core.pod.coverage[0])


def practise(screen: Screen) -> None:
    """A Pod that is already moving. It writes nothing, and ends with its screen."""
    file = load_pod(PRACTICE)
    with open_tape(file.sources, file.days) as tape:
        core = Core(file.spec, tape.manifest)
        _show(
            core,
            tape.batches(),
            connect_all(file.models),
            OverseerRequests(core, USUAL_SPEED, _opening_moment(core)),
            screen,
        )


def step_through(run: Path, pod: Path | None, screen: Screen) -> None:
    with replay.reopened(run, pod) as (header, records, batches):
        core, (replies, acts) = Core(header.pod, header.tape), recorded_inputs(records)
        overseer_requests = OverseerRequests(core, USUAL_SPEED, recorded=acts)
        overseer_requests.pacer.paused = True
        _show(core, batches, {}, overseer_requests, screen, replies)


def attach(name: str | None, screen: Screen) -> None:
    async def go(address: running_pods.Address) -> None:
        async with visit(address.url, address.owner_token) as link:
            await screen(link)

    _through_door(go, running_pods.find(name))


def glance(name: str | None) -> Oversight:
    """With an agent's token."""
    address = running_pods.find(name)
    if not (model := ask(address, address.agent_token, Oversee()).oversight):
        raise Failure("door_closed", "the Pod could not describe itself", "Try again.")
    return model


def ask(address: running_pods.Address, token: str, request: Request) -> Response:
    responses = []

    async def go(address: running_pods.Address) -> None:
        async with visit(address.url, token) as link:
            responses.append(await link(request))

    _through_door(go, address)
    return responses[0]


def _through_door(go: Callable[[running_pods.Address], Awaitable[None]], address: running_pods.Address) -> None:
    try:
        trio.run(go, address)
    except* ConnectionError:
        raise Failure("door_closed", f"{address.name} does not answer at its Door", "It may have just ended.") from None


def _opening_moment(core: Core) -> int:
    return calendar.session_by(core.pod.tape.days[0].day).open + HOUR


def _show(
    core: Core,
    batches: Iterator[Batch],
    seats: Mapping[Place, TierModel],
    overseer_requests: OverseerRequests,
    screen: Screen,
    recorded: Mapping[int, Reply] | None = None,
) -> None:
    async def host() -> None:
        async def oversee(link: Link, _: trio.Event) -> None:
            await screen(link)
            whole.cancel()

        with trio.CancelScope() as whole:
            await run_pod(
                core, batches, None, lambda _: None, seats, watched=Overseen(overseer_requests, oversee, recorded)
            )

    trio.run(host)
