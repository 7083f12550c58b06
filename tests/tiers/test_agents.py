"""Scripts, recordings, users' own agents, spending, keys and the doctor."""

import json
import random
import stat
import sys
import threading
from pathlib import Path

import pytest
import trio
from click.testing import CliRunner

import kestrel
from kestrel.cli import main
from kestrel.pods.pod_file import load_pod
from kestrel.running.sim import run_sim
from kestrel_runtime.state.model_spend import Spending
from tests.support import servers
from tests.support.harness import minutely, plan

FLAT = minutely([500] * 40)
HOLDING = plan("DO buy 4 510 C @ ask", ttl="10:00", budget="0.5R")
SEEN = []


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    SEEN.clear()


def mine(name, **settings):
    return {"watcher": {"model": f"python:{__name__}:{name}", **settings}}


class Trimmer:
    version = "7"

    def open(self):
        SEEN.append("open")

    def decide(self, prompt):
        SEEN.append(prompt)
        return "CLOSE p frac 0.25" if prompt.number == 2 else "PASS"

    async def close(self):
        SEEN.append("close")


def test_a_python_agent_gets_an_append_only_transcript_and_the_frame_as_json(sim):
    run = sim(HOLDING, FLAT, book=mine("Trimmer"))
    first, second, third = SEEN[1:4]
    assert (SEEN[0], SEEN[-1], run.fills[1]) == ("open", "close", "09:35:02 sell 1 510C 0.99 close")
    assert run.result.fills[1].authored_by == {"tier": "watcher", "model": f"python:{__name__}:Trimmer", "version": "7"}
    assert third.messages[:4] == (*second.messages, {"role": "assistant", "content": "CLOSE p frac 0.25"})
    assert (first.frame["sections"][0]["rows"][0]["values"]["qty"]["value"], first.causes, second.time) == (
        4,
        ("fill",),
        "09:35:00",
    )
    assert "PLAN <name>" not in first.system


def test_an_agent_beside_the_pod_file_is_found(sim):
    files = {"my_own_agent.py": "def decide(prompt):\n    return 'CLOSE p'"}
    assert (
        sim(HOLDING, FLAT, files=files, book={"watcher": "python:my_own_agent:decide"})
        .fills[1]
        .startswith("09:30:02 sell 4")
    )


RELEASE = threading.Event()


def moody(prompt):
    if prompt.book == "a" and prompt.number == 4:
        RELEASE.wait()
    faults = {1: lambda: 1 / 0, 2: lambda: None, 3: lambda: "  ", 5: sys.exit} if prompt.book == "a" else {}
    return faults.get(prompt.number, lambda: "PASS")()


def test_an_agent_that_throws_hangs_or_says_nothing_costs_that_turn_alone(sim):
    run = sim({"a": HOLDING, "b": HOLDING}, FLAT, book=mine("moody", timeout="1s"))
    RELEASE.set()
    outcomes = {book: [turn.outcome for turn in run.result.turns if turn.book == book] for book in "ab"}
    assert outcomes == {"a": ["failed"] * 5 + ["admitted"] * 2, "b": ["admitted"] * 7}
    assert [each.reason.split(":")[0] for each in run.events("turn_failed")] == [
        *(
            "ZeroDivisionError",
            "it returned NoneType, and not text",
            "the reply is empty",
            "no reply within 1s",
            "SystemExit",
        )
    ]
    assert (run.result.books[0].pnl, kestrel.replay(run.result.run).hash) == (run.result.books[1].pnl, run.result.hash)


async def dawdler(prompt):
    SEEN.append(1)
    await trio.sleep(random.uniform(0.001, 0.03))
    SEEN.append(-1)
    return "CLOSE p frac 0.25" if int(prompt.book[1:]) % 5 + 1 == prompt.number else "PASS"


@pytest.mark.slow
def test_fifty_books_with_random_real_delays_give_one_hash_and_overlap(sim):
    tiers = {**mine("dawdler"), "strategist": f"python:{__name__}:dawdler"}
    pod = sim.write({f"b{n}": HOLDING for n in range(50)}, FLAT, book=tiers)
    results = [run_sim(load_pod(pod), mailbox=mailbox) for mailbox in (1, 1, 8)]
    assert len({each.hash for each in results}) == 1
    assert len(results[0].turns) > 400
    assert max(sum(SEEN[:end]) for end in range(200)) >= 50


def test_a_recorded_tier_repeats_an_earlier_runs_turns_and_invents_none(sim):
    first = sim.scripted(HOLDING, FLAT, watcher={"script": "== 2\nCLOSE p frac 0.5\n== 4\n!fail", "latency": "7s"})
    tier = {"watcher": f"recorded:{first.result.run}"}
    again = sim(HOLDING, FLAT, book=tier)
    assert (again.fills, again.result.turns) == (first.fills, first.result.turns)
    assert again.result.tiers[0].model == "recorded:script:watcher"
    assert again.result.tiers[0].scripted is True
    shifted = sim(HOLDING.replace("spot > 0", "time >= 09:31"), FLAT, book=tier)
    assert [turn.outcome for turn in shifted.result.turns] == ["failed"] * 6 + ["admitted"]  # only the ttl's is shared


def spender(prompt):
    SEEN.append(prompt)
    return kestrel.Answer("nonsense", kestrel.Usage(output=4900 if len(SEEN) == 1 else 10))


@pytest.mark.parametrize(("pod", "tier"), [({}, {}), ({"spend_cap": 100}, {"spend_cap": 5})])
def test_with_4_90_of_5_dollars_spent_a_call_that_could_cost_30_cents_is_not_made(sim, pod, tier):
    book = mine("spender", prices={"input": 0, "output": 1000}, max_tokens=300, **tier)
    run = sim(HOLDING + "TP 2x", FLAT + "\n09:50:30 510C 2.10 2.12", book=book, **pod)
    dropped = run.events("wake_dropped")[0]
    assert (len(SEEN), dropped.causes, run.result.model_dollars, run.fills[1][-2:]) == (1, ("retry",), 4.9, "tp")
    assert "could cost $0.30, and $4.90 of" in dropped.reason
    rebuilt = Spending()
    for record in run.records:
        rebuilt.apply(record)
    assert (rebuilt.total, rebuilt.reserved) == (4_900_000, {})


def test_calls_in_flight_count_against_the_cap_together(sim):
    book = mine("Trimmer", prices={"input": 0, "output": 1000}, max_tokens=400)
    run = sim(dict.fromkeys("abc", HOLDING), FLAT, book=book, spend_cap=1)
    assert ([turn.book for turn in run.result.turns], run.result.model_dollars) == (["a", "b"], 0.8)


@pytest.mark.parametrize(
    ("tier", "files", "words"),
    [
        ("olama:x", {}, "Did you mean ollama:?"),
        ({"model": "ollama:x", "latncy": "1s"}, {}, "Did you mean latency?"),
        ({"model": "ollama:x", "view": "zoom"}, {}, "Did you mean zoom-1m?"),
        ({"model": "ollama:x", "context": 1000}, {}, "Raise context"),
        ({"model": "ollama:x", "retries": 9}, {}, "from 0 to 2"),
        ({"model": "ollama:x", "host": "127.0.0.1:abc"}, {}, "host cannot be"),
        ({"model": "ollama:x", "latency": "0s"}, {}, "latency cannot be"),
        ("anthropic:claude-unheard-of", {}, "no price"),
        ({"model": "anthropic:claude-opus-5-5", "host": "https://example.com"}, {}, "on this machine"),
        ("script:s", {"s": "PASS"}, "does not start with a == line"),
        ("script:s", {"s": "== open\nPASS\n== fil\nPASS"}, "s:3: fil is no cause of a wake\nhint: Did you mean fill?"),
        ("python:no_such_module:x", {}, "ModuleNotFoundError"),
        ("recorded:nothing.db", {}, "no run file"),
    ],
)
def test_a_bad_tier_is_bad_input(cli, sim, tier, files, words):
    done = cli("run", sim.write(HOLDING, FLAT, files=files, book={"watcher": tier}))
    assert done.exit_code == 2, done.stderr
    assert words in done.stderr, done.stderr
    assert not Path("runs").exists(), done.stderr


def test_secrets_are_kept_for_their_owner_alone_and_never_shown(cli, tmp_path):
    def secrets(*arguments):
        return CliRunner().invoke(main, ["secrets", *arguments], input=servers.KEY + "\n")

    file = tmp_path / "config" / "kestrel" / "secrets" / "ANTHROPIC_API_KEY"
    shown = [secrets("set", "ANTHROPIC_API_KEY"), secrets(), secrets("--json"), secrets("set", servers.KEY)]
    assert (stat.S_IMODE(file.stat().st_mode), file.read_text()) == (0o600, servers.KEY)
    assert [each.exit_code for each in shown] == [0, 0, 0, 2]
    assert not any(servers.KEY in each.output for each in shown)
    file.chmod(0o644)
    assert "chmod 600" in secrets().stderr
    file.chmod(0o600)
    assert secrets("remove", "ANTHROPIC_API_KEY").stdout.startswith("ANTHROPIC_API_KEY: not set\n")


def test_the_doctor_says_what_is_missing_and_how_to_get_it(cli, sim, monkeypatch):
    pod = sim.write("", FLAT, book={"watcher": "ollama:qwen3:8b", "strategist": "anthropic:claude-opus-5-5"})
    for done in (cli("doctor"), cli("doctor", pod)):
        assert done.exit_code == 1
        assert "ollama serve" in done.stdout
        assert "kestrel secrets set" in done.stdout
    with (
        servers.serving(servers.like_ollama(None)) as ollama,
        servers.serving(servers.like_anthropic(None)) as anthropic,
    ):
        for name, value in (
            ("OLLAMA_HOST", ollama.url),
            ("ANTHROPIC_BASE_URL", anthropic.url),
            ("ANTHROPIC_API_KEY", servers.KEY),
        ):
            monkeypatch.setenv(name, value)
        assert cli("doctor").exit_code == 0
        findings = json.loads(cli("doctor", pod, "--json").stdout)["findings"]
    assert [(each["ok"], each["hint"]) for each in findings] == [(True, ""), (False, "Run `ollama pull qwen3:8b`.")]


def test_a_wake_that_only_calls_in_flight_hold_back_waits_for_their_bills(sim):
    watcher = {"prices": {"input": 0, "output": 1000}, "max_tokens": 400, "every": "6h"}
    run = sim.scripted(dict.fromkeys("abc", HOLDING), FLAT, watcher=watcher, spend_cap=1)
    assert (run.wakes("watcher")[:3], run.notices) == (["09:30 fill", "09:30 fill", "09:30:02 fill"], [])


class Clumsy:
    def decide(self, prompt):
        return kestrel.Answer(b"PASS")

    def close(self):
        raise RuntimeError


def test_a_reply_that_is_not_text_and_a_close_that_throws_do_not_cost_the_run(sim, capsys):
    assert {turn.text for turn in sim(HOLDING, FLAT, book=mine("Clumsy")).result.turns} == {"the reply is not text"}
    assert "Clumsy failed to close: RuntimeError" in capsys.readouterr().err


class Leaky(Clumsy):
    def open(self):
        raise RuntimeError(servers.KEY)


def test_no_key_goes_to_an_ollama_host_or_into_the_doctors_words(cli, sim, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "OLLAMA_API_KEY"):
        monkeypatch.setenv(name, servers.KEY)
    with servers.serving(servers.like_ollama(None)) as ollama:
        book = {**mine("Leaky"), "strategist": {"model": "ollama:tiny", "host": ollama.url}}
        said = cli("doctor", sim.write("", FLAT, book=book)).stdout
    assert "[secret]" in said
    assert servers.KEY not in said + str(ollama.requests[0].headers)
