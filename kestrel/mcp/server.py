"""The tools."""

import json
import os
import sys
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal

import trio
from attrs import asdict

from kestrel.check import plans
from kestrel.mcp import seat
from kestrel.mcp.serving import tool_server
from kestrel.models.providers import Model
from kestrel.pods.pod_file import load_pod
from kestrel.results.run_list import list_runs
from kestrel.results.selection import select
from kestrel.running import frame
from kestrel.user.aliases import Json
from kestrel.user.sandbox import permitted
from kestrel_actors.runfile.bus_file import read_bus
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.frames.cards import card
from kestrel_runtime.frames.system_prompts import system_prompt
from kestrel_runtime.spec import Tier

MOST_EVENTS, MOST_ITEMS, MOST_RUNS, LONGEST_WAIT = 200, 100, 4, 120
INSTRUCTIONS = (
    "Kestrel simulates options trading. Nothing here is live and nothing can send an order. Read `card` before you "
    "write a Plan. Paths are relative to the folder that is served. To play a Book's Strategist, give it "
    'strategist = "mcp" in a pod file, call run_sim, and then wait_for_wake and answer_wake in turn until the run ends.'
)


class Tools:
    def __init__(self, folder: Path, allow_spend: bool, nursery: trio.Nursery) -> None:
        self._folder, self._allow_spend, self._nursery = folder, allow_spend, nursery
        self._running: dict[Path, trio.Event] = {}
        self._results: dict[Path, Json] = {}
        self._joined: set[Path] = set()
        self._grading = trio.Lock()

    async def card(self, tier: Literal["watcher", "strategist", "pm"] | None = None) -> Json:
        """The Kestrel language: all of it, or what one tier may say."""
        return {"card": card(Tier(tier) if tier else None)}

    async def check_plan(
        self, text: str, pod: str | None = None, book: str | None = None, at: str | None = None
    ) -> Json:
        """Check Plans and explain them. With a pod and a time such as 10:00, show what each ticket would get then."""
        check = partial(plans.check_text, text, self._folder, self._unplayed(pod) if pod else None, book, at)
        return asdict(await trio.to_thread.run_sync(check))

    async def see_frame(self, pod: str, at: str = "10:00", book: str | None = None, view: str = "overview") -> Json:
        """What a Book's agent would be shown at a moment. Views: default, zoom-1m, overview, chain."""
        return {"frame": (await trio.to_thread.run_sync(frame.frame, self._unplayed(pod), at, book, view)).text}

    async def run_sim(self, pod: str) -> Json:
        """Run a pod on its tape, and return the result. A pod with an mcp seat is only started."""
        path = self._path(pod)
        models = await self._affordable(path)
        if path in self._running or len(self._running) >= MOST_RUNS:
            raise KestrelError("already_running", "it is running, or too many are", "Call wait_for_wake, or wait.")
        ended = self._running[path] = trio.Event()
        self._nursery.start_soon(self._run, path)
        has_seat = any(each.kind == "mcp" for each in models)
        while not ended.is_set():
            if has_seat and seat.address(path):
                self._joined.add(path)
                return {"started": pod, "next": "wait_for_wake", "instructions": system_prompt(Tier.STRATEGIST)}
            await trio.sleep(seat.POLL)
        return self._result(path)

    async def grade(self, pod: str, statements: str = "", vary: list[str] | None = None) -> Json:
        """Judge a pod over its days, by GRADE statements or else against random entries.

        `statements` may also hold Plans, which take the place of the pod's. Each of `vary` sweeps a value in the
        Plans, as in `STOP -{30,50,70}%`. Every variant that is tried is counted, and widens later intervals.
        """
        await self._affordable(path := self._unplayed(pod))
        options = [f"--text={statements}", *(f"--vary={each}" for each in vary or ())]
        async with self._grading:
            grades = _unless_error(await self._command("grade", *options, str(path)))["grades"]
        for cohort in (cohort for each in grades for cohort in each["cohorts"]):
            del cohort["nulls"]
        return {"grades": grades}

    async def list_runs(self) -> Json:
        """The runs in the folder's runs/, oldest first."""
        found = list_runs(self._path("runs"))[-MOST_ITEMS:]
        return {"runs": [{**each, "run": os.path.relpath(each["run"], self._folder)} for each in found]}

    async def read_bus(
        self, run: str, kind: str | None = None, book: str | None = None, after: int = 0, limit: int = 50
    ) -> Json:
        """A run's events after a seq, of one kind or Book if given. Money is in millionths of a dollar."""
        kinds, books = ([] if each is None else [each] for each in (kind, book))

        def read() -> Json:
            stored = read_bus(self._path(run)).verified()
            found = iter(select(stored, kinds, books, after=max(0, after)))
            page = [json.loads(stored.lines[place]) for place in islice(found, min(max(1, limit), MOST_EVENTS))]
            return {"events": page, "more_after": None if next(found, None) is None else page[-1]["seq"]}

        return await trio.to_thread.run_sync(read)

    async def wait_for_wake(self, pod: str, book: str | None = None, seconds: float = 30) -> Json:
        """Wait for a running pod to wake its mcp Strategist. Gives the Frame, or the result once it has ended."""
        path = self._join(pod)
        try:
            wake = await seat.next_wake(path, book, min(max(seconds, 0.5), LONGEST_WAIT))
            return wake or {"wake": None, "next": "wait_for_wake"}
        except ConnectionError:
            if path in self._running:
                await self._running[path].wait()
        ended = {"wake": None, "ended": True}
        return {**ended, "result": self._result(path)} if path in self._results else ended

    async def answer_wake(self, pod: str, wake: int, turn: str) -> Json:
        """Answer a wake, once, with a turn in plain Kestrel text. The Gate admits or refuses each statement."""
        try:
            return await seat.answer(self._join(pod), wake, turn)
        except ConnectionError:
            return {"landed": None, "outcome": ["The run has ended."]}

    def _path(self, name: str) -> Path:
        return Path(os.path.realpath(permitted(self._folder / name)))

    def _unplayed(self, pod: str) -> Path:
        """A pod to look into. While its seat is being played, any moment might be the future."""
        if seat.address(path := self._path(pod)) and path in self._joined:
            raise KestrelError("being_played", f"{pod} is being played", "Answer a wake with SHOW to see a View.")
        return path

    def _join(self, pod: str) -> Path:
        if seat.address(path := self._path(pod)) or path in self._running:
            self._joined.add(path)
        elif path not in self._joined and path not in self._results:
            raise KestrelError("not_running", f"no pod {pod} is running", "Check the path, and call run_sim.")
        return path

    async def _affordable(self, pod: Path) -> list[Model]:
        models = list((await trio.to_thread.run_sync(load_pod, pod)).models.values())
        if not self._allow_spend and any(each.is_paid for each in models):
            raise KestrelError("paid_model", "this pod names a paid model", "The owner can serve with --allow-spend.")
        return models

    async def _command(self, *words: str) -> Json:
        """In a process of its own, so that nothing a pod prints can reach the protocol."""
        command = [sys.executable, "-P", "-m", "kestrel", *words, "--json", "--within", str(self._folder)]
        try:
            done = await trio.run_process(command, cwd=self._folder, capture_stdout=True, check=False)
            return dict(json.loads(done.stdout.splitlines()[-1]))
        except (OSError, ValueError, IndexError):
            return {"error": {"code": "internal", "reason": "it gave no result", "hint": "Run it from a shell."}}

    async def _run(self, path: Path) -> None:
        try:
            self._results[path] = await self._command("run", str(path))
        finally:
            self._running.pop(path).set()

    def _result(self, path: Path) -> Json:
        result = _unless_error(self._results[path])
        long = {key: len(value) for key, value in result.items() if isinstance(value, list) and len(value) > MOST_ITEMS}
        return {**result, **{key: result[key][:MOST_ITEMS] for key in long}, **({"cut_from": long} if long else {})}


def _unless_error(result: Json) -> Json:
    if error := result.get("error"):
        raise KestrelError(error["code"], error["reason"], error["hint"])
    return result


def serve(folder: Path, allow_spend: bool) -> None:
    async def host() -> None:
        async with trio.open_nursery() as nursery:
            tools = Tools(root, allow_spend, nursery)
            await tool_server("kestrel", INSTRUCTIONS, tools, {"mode": "sim"}, within=root).run_stdio_async()
            nursery.cancel_scope.cancel()

    root = folder.resolve()
    trio.run(host)
