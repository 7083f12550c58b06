"""Make each tier's agent, and open them all before anything is written."""

import sys
from collections.abc import AsyncIterator, Callable, Hashable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import reduce
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

import trio
from attrs import evolve

from kestrel.models.settings import Model
from kestrel.user import secrets
from kestrel.user.sandbox import FOLDER, permitted
from kestrel_actors.models.agent import Agent, TurnFailure, Unreachable
from kestrel_actors.models.call import TierModel
from kestrel_actors.models.mcp import McpAgent
from kestrel_actors.models.python import PythonAgent
from kestrel_actors.models.recorded import RecordedAgent
from kestrel_actors.models.script import ScriptAgent
from kestrel_actors.runfile.bus_file import Failure
from kestrel_actors.support.errors import contained
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.spec import Tier

Place = tuple[str | None, Tier]
CLOSE_WITHIN = 5


def connect_all(models: Mapping[Place, Model]) -> dict[Place, TierModel]:
    """Books that name one server's model alike share a client. Call this before the event loop starts."""
    agents: dict[Hashable, Agent] = {}
    queues: dict[Hashable, trio.CapacityLimiter] = {}
    seats = {}
    needs_keys = any(model.kind in ("anthropic", "python") for model in models.values())
    keys = tuple(filter(None, [secrets.secret(secrets.ANTHROPIC)])) if needs_keys else ()
    for place, model in models.items():
        served = model.kind in ("ollama", "anthropic")
        settings = (model.spec.context, model.spec.max_tokens, model.effort, model.threads)
        alike = (model.kind, model.host, model.name, *settings) if served else place
        if alike not in agents:
            try:
                agents[alike] = make_agent(model, place)
            except Unreachable as error:
                raise unreachable(place, model.spec.model, error) from None
        queue = queues.setdefault(
            (model.kind, model.host if served else model.name), trio.CapacityLimiter(model.parallel)
        )
        seats[place] = TierModel(model.spec, agents[alike], model.timeout, queue, keys)
    return seats


def make_agent(model: Model, place: Place) -> Agent:
    spec = model.spec
    if model.kind == "ollama":
        from kestrel_actors.models.ollama import OllamaAgent

        return OllamaAgent(model.name, model.host or "", spec.context, spec.max_tokens, model.threads)
    if model.kind == "anthropic":
        if not (key := secrets.secret("ANTHROPIC_API_KEY")):
            raise Unreachable("there is no Anthropic key", "Run `kestrel secrets set ANTHROPIC_API_KEY`, or export it.")
        from kestrel_actors.models.anthropic import AnthropicAgent

        return AnthropicAgent(model.name, key, model.host, spec.max_tokens, model.effort)
    if model.kind == "mcp":
        return McpAgent()
    if model.kind == "python":
        return PythonAgent(imported(model))
    return ScriptAgent(model.cues) if model.kind == "script" else RecordedAgent(model.records, *place)


@asynccontextmanager
async def opened(seats: Mapping[Place, TierModel]) -> AsyncIterator[None]:
    async def close(agent: Agent) -> None:
        with trio.move_on_after(CLOSE_WITHIN, shield=True), suppress(Exception):  # the run is over, and stands
            await agent.close()

    async with AsyncExitStack() as stack:
        first = {id(seated.agent): (place, seated) for place, seated in reversed(list(seats.items()))}
        for _, seated in first.values():
            stack.push_async_callback(close, seated.agent)
        for place, seated in reversed(first.values()):
            try:
                await seated.agent.open()
            except Unreachable as error:
                raise unreachable(
                    place, seated.spec.model, Unreachable(seated.scrubbed(error.reason), error.hint)
                ) from None
        yield


@asynccontextmanager
async def opening(
    seats: Mapping[Place, TierModel], failed: Callable[[Failure], None]
) -> AsyncIterator[dict[Place, TierModel]]:
    """Open them meanwhile. A turn waits for that, within its own deadline."""
    done, failures = trio.Event(), list[Failure]()

    async def keep_open() -> None:
        try:
            async with opened(seats):
                done.set()
                await trio.sleep_forever()
        except Failure as failure:
            failures.append(failure)
            done.set()
            failed(failure)

    async def wait() -> None:
        await done.wait()
        if failures:
            raise TurnFailure("its model is not seated")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(keep_open)
        yield {place: evolve(seated, opened=wait) for place, seated in seats.items()}
        nursery.cancel_scope.cancel()


def unreachable(place: Place, model: str, error: Unreachable) -> Failure:
    book, tier = place
    return Failure(
        "tier_unreachable",
        f"{f'{book}' if book else 'the Pod'}'s {tier}, {model}, cannot start: {error.reason}",
        error.hint,
    )


def imported(model: Model) -> object:
    module, _, name = model.name.partition(":")
    if (folder := str(model.folder.resolve())) not in sys.path:
        sys.path.append(folder)
    if FOLDER.get():
        _check_confined(module)
    cannot, hint = (
        f"python:{model.name} cannot be loaded",
        "Write python:MODULE:NAME. The module may stand beside the pod file.",
    )
    with contained(lambda why: KestrelError("bad_agent", f"{cannot}: {secrets.scrubbed(why)}", hint)):
        target: object = reduce(getattr, name.split("."), import_module(module))
    if not callable(getattr(target, "decide", target)):
        raise KestrelError(
            "bad_agent", f"python:{model.name} cannot be called", "Name a function, or a class with decide."
        )
    return target


def _check_confined(module: str) -> None:
    """Each package on the way to it too, since any may be a link. Finding them in this way runs none."""
    top, *inner = module.split(".")
    found = find_spec(top) if top.isidentifier() else None
    while found:
        within = list(found.submodule_search_locations or ())
        for place in filter(None, (found.origin, *within)):
            permitted(Path(place if Path(place).is_absolute() else "/"), module)
        found = PathFinder.find_spec(inner.pop(0), within) if inner else None
