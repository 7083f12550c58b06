"""The run file: determinism, replay, damage, and what the actors promise."""

import hashlib
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
import trio

import kestrel
from kestrel.audit import replay
from kestrel.pods.pod_file import load_pod
from kestrel.running.sim import run_sim
from kestrel.tapes.tape import open_tape
from kestrel_actors.book import run_book
from kestrel_actors.gate.sim import SimGate
from kestrel_actors.pod import run_pod
from kestrel_actors.runfile.bus_file import BusWriter, read_bus
from kestrel_runtime import ENGINE
from kestrel_runtime.bus import codec
from kestrel_runtime.core.core import Core
from kestrel_runtime.core.restore import restored_pod
from tests.support.harness import plan

DESK = Path(__file__).parents[2] / "scenarios" / "desk" / "pod.toml"
PLAN = plan("WHEN spot > 500.2", "DO buy 2 atm C @ ask", "TP 2x frac 0.5", "STOP trail 30%", budget="0.5R")
BOOKS = dict.fromkeys(["a", "b", "c", "d"], PLAN)
TAPE = "\n".join(
    f"day 2025-03-{day}\n 10:0{n} SPY {spot} | 500C 9 9.1 | 500C {bid} {bid + 0.05:.2f} 3 5 | 500P 0.5 0.55"
    for day in (13, 14)
    for n, (spot, bid) in enumerate([(500, 0.8), (500.4, 0.95), (500.4, 0.95), (501.5, 2.1), (499, 0.6), (499, 0.5)])
)


@pytest.fixture
def pod(sim):
    return sim.write(BOOKS, TAPE, fills={"latency": "100ms", "fee": 0.65})


@pytest.fixture
def run(pod):
    return Path(kestrel.run(pod, pod.with_name("run.kestrel.db")).run)


def tamper(path, *statements):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(";".join(["DROP TRIGGER no_update", "DROP TRIGGER no_delete", *statements]))


def rechain(path):
    with closing(sqlite3.connect(path)) as db, db:
        head = "0" * 64
        for seq, line in db.execute("SELECT seq, line FROM events").fetchall():
            head = hashlib.sha256((head + line).encode()).hexdigest()
            db.execute("UPDATE events SET hash = ? WHERE seq = ?", (head, seq))
    return head


def failure(path, pod=None):
    with pytest.raises(kestrel.KestrelError) as caught:
        kestrel.replay(path, pod)
    assert caught.value.exit_code == 1
    return caught.value


def test_one_hash_under_other_hash_seeds_time_zones_locales_and_folders(pod, tmp_path):
    hashes = {kestrel.run(pod).hash}
    for seed, zone, locale in (("1", "Asia/Tokyo", "C"), ("2", "America/Los_Angeles", "de_DE.UTF-8")):
        copy = shutil.copytree(pod.parent, tmp_path / f"elsewhere {seed}")
        environment = {**os.environ, "PYTHONHASHSEED": seed, "TZ": zone, "LC_ALL": locale, "LANGUAGE": locale}
        command = [sys.executable, "-m", "kestrel", "run", "pod.toml", "--json"]
        hashes.add(json.loads(subprocess.check_output(command, cwd=copy, env=environment))["hash"])
    assert len(hashes) == 1


@pytest.mark.parametrize(("rows", "mailbox"), [(1, 1), (2, 1), (5, 64), (None, 3)])
def test_one_hash_under_any_batch_and_mailbox_size(pod, rows, mailbox):
    whole = kestrel.run(pod)
    assert len(whole.fills) > 15
    assert run_sim(load_pod(pod), batch_rows=rows, mailbox=mailbox).hash == whole.hash


def test_the_desk_scenario_gives_one_hash_in_small_batches():
    assert run_sim(load_pod(DESK), batch_rows=20_000).hash == kestrel.run(DESK).hash


def test_the_hash_is_a_plain_sha256_chain_and_the_bus_is_append_only(pod, run):
    with closing(sqlite3.connect(run)) as db:
        assert [seq for (seq,) in db.execute("SELECT seq FROM events")] == [
            json.loads(line)["seq"] for line in read_bus(run).lines
        ]
        for statement in ("UPDATE events SET line = ''", "DELETE FROM events"):
            with pytest.raises(sqlite3.IntegrityError, match="append-only"):
                db.execute(statement)
    tamper(run)
    assert rechain(run) == kestrel.run(pod).hash


def test_replay_needs_no_plan_or_pod_file_and_follows_a_moved_project(pod, run, tmp_path):
    first = kestrel.run(pod)
    pod.unlink()
    assert kestrel.replay(run).fills == first.fills
    assert kestrel.replay(shutil.copy(run, tmp_path / "alone.kestrel.db")).hash == first.hash
    assert kestrel.replay(pod.parent.rename(tmp_path / "moved") / run.name).hash == first.hash


def test_a_tape_that_has_gone_can_be_named_again(pod, run, sim):
    pod.with_name("tape.csv").unlink()
    assert "no file matches tape.csv" in failure(run).reason
    assert kestrel.replay(run, sim.write("", TAPE)).complete


def test_an_altered_event_is_named_with_its_field(run):
    tamper(run, "UPDATE events SET line = replace(line, '\"fee\":1300000', '\"fee\":0')")
    seq = next(seq for seq, line in enumerate(read_bus(run).lines, 1) if "order_filled" in line)
    assert f"breaks at event {seq}, and event {seq} (order_filled" in failure(run).reason
    rechain(run)
    error = failure(run)
    assert error.code == "replay_differs"
    assert "fee is 0 in the run and 1300000 on replay" in error.reason


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("0.95,1.00", "0.95,1.01", "limit is 1000000 in the run and 1010000 on replay"),
        ("0.5,0.55,1000", "0.5,0.55,999", "other values"),
    ],
)
def test_an_altered_tape_is_named_with_its_day(pod, run, old, new, words):
    tape = pod.with_name("tape.csv")
    tape.write_text(tape.read_text().replace(old, new, 1))
    error = failure(run)
    assert error.code == "tape_differs"
    assert "2025-03-13" in error.reason
    assert words in error.reason


def test_another_engines_run_is_verified_and_named(run, monkeypatch):
    monkeypatch.setattr(replay, "ENGINE", "9.0.0")
    error = failure(run)
    assert error.code == "other_version"
    assert f"intact, but engine {ENGINE} wrote it" in error.reason


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ("UPDATE events SET line = 'x' WHERE seq = 40", "breaks at event 40"),
        ("UPDATE events SET line = replace(line, '\"books\":[', '\"books\":[7,') WHERE seq = 1", "breaks at event 1"),
        ("DELETE FROM events WHERE seq = 40", "breaks at event 40"),
        ("DELETE FROM events WHERE seq > 40", "holds 40 events"),
        ("DROP TABLE events", "no such table"),
        (lambda content: content[: len(content) // 2], "damaged"),
        (lambda content: b"not a database" * 100, "damaged"),
        (lambda content: b"", "not a Kestrel run file"),
    ],
)
@pytest.mark.parametrize("command", ["log", "replay"])
def test_damage_stops_the_load_and_changes_nothing(cli, run, command, damage, words):
    if isinstance(damage, str):
        tamper(run, damage)
    else:
        run.write_bytes(damage(run.read_bytes()))
    before, done = run.read_bytes(), cli(command, run)
    assert (done.exit_code, done.stdout, run.read_bytes()) == (1, "", before)
    assert "error[damaged_run]" in done.stderr and words in done.stderr


def test_half_a_commit_was_never_written(run, tmp_path):
    records = [codec.decode(line) for line in read_bus(run).lines]
    with closing(BusWriter.create(tmp_path / "live.db")) as writer:
        writer.append(records[:100])
        committed = (tmp_path / "live.db-wal").read_bytes()
        writer.append(records[100:])
        journal = (tmp_path / "live.db-wal").read_bytes()
        shutil.copy(tmp_path / "live.db", tmp_path / "crashed.db")
    (tmp_path / "crashed.db-wal").write_bytes(journal[: (len(committed) + len(journal)) // 2])
    assert read_bus(tmp_path / "crashed.db").verified().lines == read_bus(run).lines[:100]


async def host(pod, **options):
    file, told = load_pod(pod), []
    with (
        open_tape(file.sources, file.days) as tape,
        closing(options.pop("writer", BusWriter).create(Path("hosted.db"))) as writer,
    ):
        core = Core(file.spec, tape.manifest)
        await run_pod(SimGate(core, tape.batches(), writer, options.pop("observer", told.extend)), {}, **options)
    return core, told


async def test_applying_the_stored_events_alone_rebuilds_the_same_books(pod):
    core, _ = await host(pod)
    records = [codec.decode(line) for line in read_bus(Path("hosted.db")).lines]
    assert restored_pod(records) == core.pod
    assert restored_pod(records[: len(records) // 2]).books != core.pod.books


async def test_the_order_in_which_books_answer_changes_nothing(pod, run):
    async def dawdling(book, tiers, slots, gate):
        await trio.sleep(0.01 * "dcba".index(book.name))
        await run_book(book, tiers, slots, gate)

    await host(pod, book_actor=dawdling)
    assert read_bus(Path("hosted.db")).lines == read_bus(run).lines


@pytest.mark.parametrize("takes_a_wake", [False, True])
async def test_a_book_whose_actor_fails_arms_nothing_and_the_rest_trade_on(pod, takes_a_wake):
    async def failing(book, tiers, slots, gate):
        if book.name != "b":
            return await run_book(book, tiers, slots, gate)
        if takes_a_wake:
            await slots["owner"].receive()
        raise RuntimeError

    _, told = await host(pod, book_actor=failing)
    assert {each.event.kind for each in told if each.book == "b"} == {"woke", "turn_failed"}
    assert {each.book for each in told if each.event.kind == "order_filled"} == {"a", "c", "d"}


async def test_what_cannot_be_written_is_told_to_nobody(pod):
    class FullDisk(BusWriter):
        def append(self, records):
            if any(each.event.kind == "order_sent" for each in records):
                self._db.execute("PRAGMA max_page_count = 1")
            super().append(records)

    told = []
    with pytest.RaisesGroup(pytest.RaisesExc(kestrel.KestrelError, match="disk is full")):
        await host(pod, writer=FullDisk, observer=told.extend)
    assert list(map(codec.encode, told)) == read_bus(Path("hosted.db")).verified().lines
    assert told and not any(each.event.kind == "order_sent" for each in told)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_ctrl_c_leaves_a_run_file_that_opens_and_replays(sim, cli, stop):
    source = {"path": None, "timezone": None, "synthetic": "range"}
    busy = plan("DO buy 1 atm C @ ask", "EXIT spot > 0", "REPEAT 1000", budget="900R")
    pod = sim.write(
        dict.fromkeys("abcdefgh", busy),
        TAPE,
        source=source,
        book={"budget": "900R"},
        start="2025-03-12",
        end="2025-03-14",
    )
    command, out = (
        [sys.executable, "-m", "kestrel", "run", pod, "--out", "stopped.kestrel.db"],
        Path("stopped.kestrel.db"),
    )
    # A shell that runs the tests in the background has Ctrl-C ignored, and a child would inherit that.
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        journal = Path(f"{out}-wal")
        while process.poll() is None and not (journal.exists() and journal.stat().st_size > 500_000):
            time.sleep(0.01)
        process.send_signal(stop)
        message = process.communicate()[1]
    assert process.returncode == 130
    assert "Traceback" not in message
    assert str(out) in message
    assert not journal.exists()
    replayed = kestrel.replay(out)
    assert replayed.complete is False
    assert replayed.fills
    assert "stopped before" in replayed.notes[-1]
    assert json.loads(cli("runs", ".", "--json").stdout)[0]["status"] == "unfinished"
