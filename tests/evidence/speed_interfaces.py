"""Every way into Kestrel, on an input and on one ten times its size: python -m tests.evidence.speed_interfaces

Each figure is one whole process with its tape cached, or else one call to a running MCP server.
"""

import json
import os
import pty
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from datetime import date
from pathlib import Path

import trio
from mcp import Client, StdioServerParameters

from kestrel_actors.runfile.bus_file import read_notes
from kestrel_runtime.market import calendar
from tests.evidence.speed import KESTREL, MEASURE, fixed, pod, put_spread, write_chains, write_day
from tests.support.harness import plan

API = "import kestrel, sys; result = kestrel.run(sys.argv[1]); result.as_json(); result.fills_frame()"
ROWS: dict[str, list[str]] = defaultdict(list)


def measure(name, *arguments, program=KESTREL, at_a_terminal=False):
    command = [sys.executable, "-c", MEASURE, program, *arguments]
    ours, theirs = pty.openpty() if at_a_terminal else os.pipe()
    terminal = {"stdin": theirs, "env": {**os.environ, "TERM": "xterm", "COLUMNS": "80"}} if at_a_terminal else {}
    with subprocess.Popen(command, stdout=theirs, stderr=subprocess.PIPE, **terminal) as process:
        os.close(theirs)
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as output:  # a terminal's end is an error
            while output.read(1 << 16):
                pass
        said = process.stderr.read().decode()
    if process.returncode:
        sys.exit(f"{name}: {said}")
    note(name, *map(float, said.split()[-2:]))


def note(name, seconds, megabytes=None):
    ROWS[name].append(f"{seconds:.2f} s" + (f", {megabytes:.0f} MB" if megabytes else ""))


def cache_the_tape(path):
    subprocess.run([KESTREL, "check", path], stdout=subprocess.DEVNULL, check=True)


def many_books(count):
    path, run = pod(fixed, count), f"books-{count}.db"
    measure("Books: `run --json`", "run", path, "--json", "--out", run)
    ROWS["Books: events in the run"].append(f"{read_notes(Path(run))['events']:,}")
    measure("Books: `run`, piped", "run", path)
    measure("Books: `run`, at a terminal of 80 columns", "run", path, "--format", "human", at_a_terminal=True)
    measure("Books: `check --at`", "check", path, "--at", "15:00")
    measure("Books: `frame`", "frame", path, "--at", "15:00")
    measure("Books: `replay`", "replay", run, "--json")
    measure("Books: `report`", "report", run)
    measure("Books: `log`", "log", run)
    measure("Books: `log --book`", "log", run, "--book", "b7")
    return run


def many_days(count):
    write_chains(count)
    path, run = pod(put_spread, 1, f"chains-{count}.txt", "1000R"), f"days-{count}.db"
    last = f"{calendar.sessions_later(date(2021, 1, 4), count - 1).day} 16:00"
    cache_the_tape(path)
    measure("Days: `run --json`", "run", path, "--json", "--out", run)
    measure("Days: `kestrel.run` in Python", "-c", API, path, program=sys.executable)
    measure("Days: `check --at` the last", "check", path, "--at", last)
    measure("Days: `frame` at the last", "frame", path, "--at", last)
    measure("Days: `replay`", "replay", run, "--json")
    measure("Days: `report`", "report", run)
    measure("Days: `grade --html`", "grade", path, "--nulls", "2", "--html", f"grade-{count}.html")
    return path, last


def many_watchers(count):
    def text(n):
        return plan(f"WHEN time >= {10 + n % 2}:{n % 60:02}", f"DO buy 1 atm {'CP'[n % 2]} @ ask", "TP 3x")

    Path("pass.script").write_text("== every\nPASS")
    path, run = Path(pod(text, count)), f"watchers-{count}.db"
    path.write_text(path.read_text().replace("[[book]]\n", '[[book]]\nwatcher = "script:pass.script"\n'))
    measure("Watchers: `run --json`", "run", path, "--json", "--out", run)
    measure("Watchers: `export`", "export", run, "--out", f"export-{count}")


def many_runs(count):
    (folder := Path(f"runs-{count}")).mkdir()
    for number in range(count):
        os.link("days-100.db", folder / f"{number}.db")
    measure("Runs: `runs`", "runs", folder)


async def tools(path, at, run):
    async def call(tool, of="Days", **arguments):
        start, result = time.perf_counter(), await client.call_tool(tool, arguments)
        note(f"{of}: MCP `{tool}`", time.perf_counter() - start)
        return json.loads(result.content[0].text)

    async with Client(StdioServerParameters(command=str(KESTREL), args=["mcp", "."], env=dict(os.environ))) as client:
        await call("check_plan", text=put_spread(0), pod=path, at=at)
        await call("see_frame", pod=path, at=at)
        await call("run_sim", pod=path)
        await call("read_bus", "Books", run=run, kind="order_filled")


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ |= {name: f"{folder}/{name}" for name in ("XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")}
        write_day(date(2025, 3, 3))
        cache_the_tape(pod(fixed, 1))
        for scale in (1, 10):
            run = many_books(600 * scale)
            many_watchers(20 * scale)
            trio.run(tools, *many_days(100 * scale), run)
            many_runs(100 * scale)
    print("| Work | 600 Books, 100 days, 20 Watchers or 100 runs | Ten times as many |\n|---|---|---|")
    for name in sorted(ROWS, key=lambda each: each.split(":")[0]):
        print(f"| {name} | {' | '.join(ROWS[name])} |")


if __name__ == "__main__":
    main()
