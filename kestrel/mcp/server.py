"""The tools."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import trio
from attrs import asdict
from trio.to_thread import run_sync

from kestrel.audit.replay import replay
from kestrel.check import plans
from kestrel.check.at_wake import until_wake
from kestrel.check.describe_tape import describe_in
from kestrel.mcp import authoring, listing, results
from kestrel.mcp.commands import command, unless_error
from kestrel.mcp.pages import Overflow, page
from kestrel.mcp.progress import Status, follow
from kestrel.mcp.serving import tool_server
from kestrel.mcp.sims import BEING_PLAYED, Sims
from kestrel.pods.imports import Linker
from kestrel.pods.pod_file import PodFile, load_pod
from kestrel.pods.seats import seat_name, seated
from kestrel.results.run_list import list_runs
from kestrel.results.selection import check_names, select
from kestrel.running import frame
from kestrel.user.aliases import Json
from kestrel.user.sandbox import permitted
from kestrel_actors.runfile.bus_file import read_bus
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.frames.cards import card
from kestrel_runtime.frames.system_prompts import seat_prompt
from kestrel_runtime.lang.parse import parse
from kestrel_runtime.spec import Tier

TierName = Literal["watcher", "strategist", "pm"]
ManualPage = Literal[
    "language",
    "triggers",
    "cookbook",
    "positions",
    "turns",
    "tiers",
    "frames",
    "news",
    "series",
    "grades",
    "market",
    "risk",
    "pods",
]

MOST_EVENTS, MOST_DAYS, LONGEST_WAIT = 200, 20, 120
INSTRUCTIONS = (
    "Kestrel simulates options trading. Nothing here is live and nothing can send an order. Every Plan has a budget "
    "and a time to end, and every position a bounded loss: there are no naked options and no short shares. "
    "Options that expire into shares, such as SPY's, are "
    "closed at 15:45 on their last day, unless a pod's expiry_cutoff says otherwise. Start with list_pods. Read "
    "`card` before you write a Plan. It is terse: read_manual has the exact meanings, and worked strategies. Read "
    "pod_format before write_pod. Paths are relative to the folder that is served. "
    'To play a Strategist, a Watcher or the PM, call run_sim with seats, such as ["strategist"], then wait_for_wake '
    "and answer_wake in turn until the run ends. At a wake, check_plan with that pod prices a Plan before you send it."
)


class Tools:
    def __init__(self, folder: Path, allow_spend: bool, nursery: trio.Nursery) -> None:
        self._folder, self._allow_spend = folder, allow_spend
        self._sims, self._grading = Sims(folder, nursery), trio.Lock()
        self.overflow = Overflow()

    async def card(self, tier: TierName | None = None) -> Json:
        """A summary of the Kestrel language: all of it, or what one tier may say."""
        return {"card": card(Tier(tier) if tier else None)}

    async def read_manual(self, page: ManualPage) -> Json:
        """A page of the manual. `language` and `triggers` say exactly what each word of a Plan means, and `cookbook`
        has thirty worked strategies. `positions` is for covered, secured and calendar trades, and `tiers` for WAKEs."""
        return {"page": (files("kestrel.mcp") / "manual" / f"{page}.md").read_text("utf-8")}

    async def pod_format(self) -> Json:
        """How a pod file is written."""
        return {"format": authoring.FORMAT}

    async def list_pods(self) -> Json:
        """The folder's pods, with their tapes, Books and models, and its files of data."""
        return await run_sync(listing.contents, self._folder)

    async def read_pod(self, pod: str) -> Json:
        """A pod's settings, and each Book's Plans."""
        return await run_sync(lambda: listing.settings(load_pod(self._path(pod))))

    async def describe_tape(self, path: str, settings: dict[str, Any] | None = None) -> Json:
        """The symbols, days and interval in a file, glob or LEAN folder of data, and the [[tape]] that reads it.

        `settings` are those of a [[tape]], such as {"symbol": "SPY", "timezone": "America/New_York"}.
        """
        try:
            found = await run_sync(describe_in, self._folder, {"path": path, **(settings or {})})
        except KestrelError as error:
            raise KestrelError(error.code, error.reason, error.hint.replace("its [[tape]]", "`settings`")) from None
        for symbol in found["symbols"]:
            del symbol["longest_gaps"]
            symbol |= {k: results.span_of(v) for k, v in symbol.items() if isinstance(v, list) and len(v) > MOST_DAYS}
        return found

    async def write_pod(self, pod: str, text: str, plans: dict[str, str] | None = None) -> Json:
        """Check a sim's pod file, and keep it under a new name such as idea.toml. No file is ever overwritten.

        `text` is its TOML. `plans` gives the text of any Plan files that it names, as {"idea.kestrel": "PLAN ..."}.
        """
        checked = await run_sync(authoring.write_pod, self._folder, pod, text, plans or {}, self._vet)
        found = [{"book": x.book, "name": x.name, "warnings": x.warnings} for x in checked.plans]
        return {"written": [pod, *(plans or ())], "plans": found}

    async def check_plan(
        self, text: str, pod: str | None = None, book: str | None = None, at: str | None = None
    ) -> Json:
        """Check and explain Plans and WAKEs. With a pod and a time such as 10:00, show what each ticket would get.

        While you play that pod, leave `at` out: tickets are priced at your wake, in the Book as it then stands.
        """
        path = self._path(pod) if pod else None
        if path and not at and (seats := self._sims.played().get(path)) and seats.address.sim:
            with suppress(ConnectionError):
                now, statements = await seats.waiting(), Linker().program(parse(text, "text"), self._folder)
                return asdict(await self._sims.price(seats.address, now.wake, book or now.book, statements))
        if path:
            await self._unplayed(path)
        return asdict(await run_sync(plans.check_text, text, self._folder, path, book, at))

    async def see_frame(self, pod: str, at: str = "10:00", book: str | None = None, view: str = "overview") -> Json:
        """What a Book's agent would be shown at a moment. Views: default, zoom-1m, overview, chain."""
        await self._unplayed(path := self._path(pod))
        return {"frame": (await run_sync(frame.frame, path, at, book, view)).text}

    async def run_sim(self, pod: str, seats: list[str] | None = None) -> Json:
        """Run a pod on its tape, and give a summary of the result. With a seat for you, it is only started.

        You take the seats that the pod gives to "mcp", and also `seats`, whatever model it names there: "strategist"
        or "watcher" for every Book's, "BOOK:strategist" or "BOOK:watcher" for one's, and "pm".
        """
        file = await self._runnable(path := self._path(pod), seats or ())
        sim = self._sims.start(path, seats or ())
        mine = [place for place, model in file.models.items() if model.kind == "mcp"]
        if mine and (joined := await self._sims.join(path)):
            first = min(mine, key=lambda place: place[1] != Tier.STRATEGIST)
            told = joined.instructions(first[1], seat_prompt(file.spec, first))
            names = [seat_name(*each) for each in mine]
            return {"started": pod, "seats": names, "next": "wait_for_wake", "for": seat_name(*first), **told}
        return results.summary(await sim.result())

    async def wait_for_wake(
        self, pod: str, book: str | None = None, seconds: float = 30, tier: TierName | None = None
    ) -> Json:
        """Wait for a running pod to wake one of your seats. Gives the Frame, or a summary of the result once it ends.

        Wakes come in the order of their moments. A seat's first brings its instructions, unless you have had them.
        """
        if seats := await self._sims.join(path := self._path(pod)):
            with suppress(ConnectionError):
                return await seats.next_wake(book, tier, min(max(seconds, 0.5), LONGEST_WAIT))
        sim = self._sims.latest.get(path)
        return {"wake": None, "ended": True, **({"result": results.summary(await sim.result())} if sim else {})}

    async def answer_wake(self, pod: str, wake: int, turn: str) -> Json:
        """Answer a wake, once, with a turn in plain Kestrel text. The Gate admits or refuses each statement."""
        if seats := await self._sims.join(self._path(pod)):
            with suppress(ConnectionError):
                return await seats.answer(wake, turn)
        return {"landed": None, "outcome": ["The run has ended."]}

    async def stop_sim(self, pod: str) -> Json:
        """Give up a run that run_sim started. What it has written so far is kept."""
        if not (sim := self._sims.latest.get(self._path(pod))) or sim.ended.is_set():
            raise KestrelError("not_running", f"run_sim is not running {pod}", "Check the path.")
        sim.scope.cancel()
        await sim.ended.wait()
        return {"stopped": pod}

    async def grade(self, pod: str, statements: str = "", vary: list[str] | None = None) -> Json:
        """Judge a pod over its days, by GRADE statements or else against random entries.

        `statements` may also hold Plans, which take the place of the pod's. Each of `vary` sweeps a value in the
        Plans, as in `STOP -{30,50,70}%`. Every variant that is tried is counted, and widens later intervals.
        """
        await self._runnable(path := self._path(pod))
        options = [f"--text={statements}", *(f"--vary={each}" for each in vary or ())]
        follow(status := Status())
        async with self._grading:
            grades = unless_error(await command(self._folder, status, "grade", *options, str(path)))["grades"]
        for cohort in (cohort for each in grades for cohort in each["cohorts"]):
            del cohort["nulls"], cohort["daily_pnl"]
        for each in grades:
            del each["trades"]
        return {"grades": grades}

    async def list_runs(self) -> Json:
        """The latest runs in the folder's runs/, oldest first."""
        found = await run_sync(list_runs, self._path("runs"))
        shown = page(
            {**each, "run": os.path.relpath(each["run"], self._folder), "days": results.span_of(each["days"])}
            for each in reversed(found)
        )
        return {"runs": shown[::-1], "of": len(found)}

    async def read_result(self, run: str, part: str | None = None, book: str | None = None, after: int = 0) -> Json:
        """A run's summary, or a page of one part of its result, in dollars.

        Parts: trades, fills, open, idle, refusals, notices, turns, escalations, tiers, books, days, notes.
        """
        if self._sims.playing_into(path := self._path(run)):
            raise KestrelError("being_played", f"{run} has no result yet", BEING_PLAYED)
        at_hand = (x.printed for x in self._sims.latest.values() if self._folder / x.printed.get("run", "") == path)
        result = next((each for each in at_hand if "run" in each), None)
        result = result or {**(await run_sync(replay, path)).as_json(), "run": run}
        return results.part_of(result, part, book, after) if part else results.summary(result)

    async def read_bus(
        self, run: str, kind: str | None = None, book: str | None = None, after: int = 0, limit: int = 50
    ) -> Json:
        """A page of a run's events after a seq, of one kind or Book if given. Money is in millionths of a dollar."""
        kinds, books = ([] if each is None else [each] for each in (kind, book))
        now = None
        if seats := self._sims.playing_into(path := self._path(run)):
            with suppress(ConnectionError):
                now = await seats.waiting()

        def read() -> Json:
            stored = read_bus(path).verified()
            check_names(stored, kinds, books)
            stored = until_wake(stored, now.wake) if now else stored
            most = min(max(1, limit), MOST_EVENTS)
            found = list(islice(select(stored, kinds, books, after=max(0, after)), most + 1))
            events = page(json.loads(stored.lines[place]) for place in found[:most])
            return {"events": events, "more_after": events[-1]["seq"] if len(found) > len(events) else None}

        return await run_sync(read)

    async def read_more(self, part: int, after: int = 0) -> Json:
        """The rest of something that a long reply lists under `cut`."""
        return self.overflow.more(part, after)

    def _path(self, name: str) -> Path:
        return Path(os.path.realpath(permitted(self._folder / name)))

    async def _unplayed(self, pod: Path) -> None:
        if self._sims.played():
            await run_sync(lambda: self._sims.check_unplayed(load_pod(pod)))

    async def _runnable(self, pod: Path, seats: Sequence[str] = ()) -> PodFile:
        file = await run_sync(lambda: seated(load_pod(pod), seats))
        await run_sync(self._vet, file)
        return file

    def _vet(self, pod: PodFile) -> None:
        if not self._allow_spend and any(each.is_paid for each in pod.models.values()):
            hint = "Take that seat yourself with run_sim's seats. Or the owner can serve with --allow-spend."
            raise KestrelError("paid_model", "this pod names a paid model", hint)
        self._sims.check_unplayed(pod)


def serve(folder: Path, allow_spend: bool) -> None:
    async def host() -> None:
        async with trio.open_nursery() as nursery:
            tools = Tools(root, allow_spend, nursery)
            server = tool_server("kestrel", INSTRUCTIONS, tools, {"mode": "sim"}, root, tools.overflow.fitted)
            await server.run_stdio_async()
            nursery.cancel_scope.cancel()

    root = folder.resolve()
    trio.run(host)
