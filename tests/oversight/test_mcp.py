"""The MCP server, through the SDK's own client."""

import json
import os
import sys
from contextlib import asynccontextmanager

import pytest
import trio
from mcp import Client, StdioServerParameters

import kestrel
from kestrel_runtime.frames.token_estimate import estimate
from tests.support.harness import minutely, plan

pytestmark = pytest.mark.slow

TAPE = minutely([500] * 389)
BUY = plan("DO buy 2 510 C @ ask", budget="0.5R")


@asynccontextmanager
async def served(folder, *flags):
    async def heard(*progress):
        call.progress.append(progress)

    async def call(tool, **arguments):
        call.progress = []
        result = await client.call_tool(tool, arguments, progress_callback=heard)
        assert estimate(result.content[0].text) <= 10_000
        return result.content[0].text if result.is_error else json.loads(result.content[0].text)

    server = StdioServerParameters(
        command=sys.executable, args=["-m", "kestrel", "mcp", str(folder), *flags], env=dict(os.environ)
    )
    async with Client(server) as client:
        call.tools = sorted(tool.name for tool in (await client.list_tools()).tools)
        yield call


async def test_reading_checking_seeing_running_and_reviewing(sim):
    folder = sim.write(BUY, TAPE).parent
    async with served(folder) as call:
        assert call.tools == [
            "answer_wake",
            "card",
            "check_plan",
            "describe_tape",
            "grade",
            "list_pods",
            "list_runs",
            "pod_format",
            "read_bus",
            "read_manual",
            "read_more",
            "read_pod",
            "read_result",
            "run_sim",
            "see_frame",
            "stop_sim",
            "wait_for_wake",
            "write_pod",
        ]
        assert "PLAN <name>" in (await call("card"))["card"]
        assert "Did you mean spot?" in await call("check_plan", text=BUY.replace("spot", "spto"))
        assert (await call("check_plan", text=BUY, pod="pod.toml", at="10:00"))["plans"][0]["tickets"][0][
            "worst_case"
        ] == 202
        assert "p 2 SPY 510C at 1.01" in (await call("see_frame", pod="pod.toml"))["frame"]
        result = await call("run_sim", pod="pod.toml")
        assert (result["mode"], result["pnl"], [each["run"] for each in (await call("list_runs"))["runs"]]) == (
            "sim",
            -4,
            [result["run"]],
        )
        (grade,) = (await call("grade", pod="pod.toml", statements=BUY.replace("buy 2", "buy 3")))["grades"]
        assert (grade["verdict"], grade["cohorts"][0]["r"]) == ("too few to tell", -0.006)
        assert "outside_folder" in await call("grade", pod="pod.toml", statements="IMPORT p FROM ../x.kestrel")
        assert "order_filled" in await call("read_bus", run=result["run"], kind="order_fill")
        page = await call("read_bus", run=result["run"], kind="order_filled", limit=1)
        rest = await call("read_bus", run=result["run"], kind="order_filled", after=page["more_after"])
        assert ([each["net"] for each in page["events"] + rest["events"]], rest["more_after"]) == (
            [1_010_000, -990_000],
            None,
        )


async def test_nothing_outside_the_folder_is_read_or_run_and_nothing_is_spent(sim, tmp_path):
    (tmp_path / "private.kestrel").write_text(BUY)
    outside, pod = sim.write(BUY, TAPE), sim.write("", TAPE)
    folder, text = pod.parent, pod.read_text()
    (folder / "link.csv").symlink_to(outside.with_name("tape.csv"))
    (folder / "away").symlink_to(outside.parent)
    (folder / "loop").symlink_to("loop")
    (folder / "own").mkdir()
    (tmp_path / "private.py").write_text("def f(prompt): return 'PASS'")
    (folder / "own" / "agent.py").symlink_to(tmp_path / "private.py")
    pods = {
        "inner": text + 'watcher = "python:own.agent:f"',
        "linked glob": text.replace("tape.csv", "a*/t*.csv"),
        "tape": text.replace("tape.csv", str(outside.with_name("tape.csv"))),
        "glob": text.replace("tape.csv", "../*/tape.csv"),
        "link": text.replace("tape.csv", "link.csv"),
        "plans": text.replace('text = ""', 'plans = "../private.kestrel"'),
        "script": text + 'watcher = "script:../private.kestrel"',
        "python": text + 'watcher = "python:json:dumps"',
        "recorded": text + 'watcher = "recorded:../r.db"',
    }
    for name, content in {**pods, "paid": text + 'watcher = "anthropic:claude-opus-5-5"'}.items():
        (folder / f"{name}.toml").write_text(content)
    async with served(folder) as call:
        said = [await call("run_sim", pod=f"{name}.toml") for name in pods]
        said += [
            await call(tool, pod=f"../{outside.parent.name}/pod.toml")
            for tool in ("run_sim", "see_frame", "wait_for_wake")
        ]
        said += [
            await call("read_bus", run="../r.db"),
            await call("check_plan", text="IMPORT p FROM ../private.kestrel"),
        ]
        assert [each for each in said if "[outside_folder]" not in each] == []
        assert "tape.csv" not in said[1]
        assert "[unreadable]" in await call("see_frame", pod="loop")
        assert "[not_running]" in await call("wait_for_wake", pod="nosuch.toml")
        assert "[paid_model]" in await call("run_sim", pod="paid.toml")
    assert not (folder / "runs").exists()


async def play(call, turns):
    """Answer each wake with the next turn, until the run ends. Returns the wakes, the outcomes and the result."""
    assert "You are the Strategist" in (await call("run_sim", pod="pod.toml"))["instructions"]
    assert "[being_played]" in await call("see_frame", pod="pod.toml", at="15:55")
    wakes, outcomes = [], []
    while not (wake := await call("wait_for_wake", pod="pod.toml")).get("ended"):
        if wake["wake"]:
            wakes.append(wake)
            answer = {"pod": "pod.toml", "wake": wake["wake"], "turn": next(turns, "PASS"), "confirmed": True}
            outcomes += [await call("answer_wake", **answer) for _ in range(2)]
    return wakes, outcomes, wake["result"]


async def test_the_client_plays_a_whole_day_as_strategist(sim):
    source = {"path": None, "timezone": None, "synthetic": "shock", "seed": 1}
    folder = sim.write("", "a,b", source=source, book={"strategist": "mcp"}).parent
    good = plan("DO buy 1 atm P @ ask", budget="0.5R")
    async with served(folder) as call:
        wakes, outcomes, result = await play(
            call, iter(["FUND 9R\nRESUME\n" + good.replace("buy", "sell"), good, "CLOSE p"])
        )
        fills = (await call("read_result", run=result["run"], part="fills"))["fills"]
    assert [each["causes"] for each in wakes] == [["open"], ["retry"], ["shock"]]
    assert "POSITIONS" in wakes[0]["frame"]
    assert "the strategist may not say FUND" in outcomes[0]["outcome"][0]
    assert "[not_waiting]" in outcomes[1]
    assert [(fill["reason"], fill["authored_by"]["model"]) for fill in fills] == [
        ("entry", "mcp"),
        ("close", "mcp"),
    ]
    replayed = await trio.to_thread.run_sync(kestrel.replay, folder / result["run"])
    assert replayed.hash == result["hash"]
    assert replayed.complete is True


async def test_a_spread_asked_for_twice_after_the_close_is_one_draft_and_no_order(sim):
    seat = {"strategist": {"model": "mcp", "latency": "10m"}, "approval": True}
    folder = sim.write("", "15:55 SPY 500 | 510C 0.99 1.01 | 512C 0.5 0.6", book=seat).parent
    async with served(folder) as call:
        _, (first, _), result = await play(call, iter([plan("DO buy 1 510 C, sell 1 512 C @ debit ask")]))
        proposals = (await call("read_bus", run=result["run"], kind="proposed"))["events"]
        fills = (await call("read_result", run=result["run"], part="fills"))["fills"]
    assert "drafted and not sent" in first["outcome"][0]
    assert first["outcome"][1:] == ["market closed"]
    assert (len(proposals), fills) == (1, [])
