"""Every example in the docs, the cards and the scenarios is run."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import kestrel
from kestrel.pods.pod_file import load_pod
from kestrel_runtime.bus.events import KINDS
from kestrel_runtime.lang import statements as s
from kestrel_runtime.lang.triggers import TERMS
from tests.support.harness import clock, plan
from tests.support.servers import KEY, chat, like_anthropic, like_ollama, message, serving

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SYNTHETIC = {"path": None, "timezone": None, "synthetic": "fakeout", "seed": 1}
HOLDING = plan("DO buy 4 atm C @ ask", "RELOAD buy 1 atm C @ ask", name="breakout", budget="0.9R")


def blocks(language):
    found = [
        (page.name, block)
        for page in PAGES
        for block in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
    ]
    return [pytest.param(block, id=f"{name}-{number}") for number, (name, block) in enumerate(found)]


def speak(sim, tier, text):
    """Land text on a synthetic day, in a Book called momentum that holds a Plan called breakout."""
    turns = [("09:35", f"{tier}@momentum", text)]
    run = sim({"momentum": HOLDING}, "a,b", turns, source=SYNTHETIC, book={"budget": "9R"}, budget="10R")
    assert run.result.refusals == []
    return run


@pytest.mark.parametrize("text", blocks("kestrel"))
def test_kestrel_text_in_the_docs_is_admitted(sim, text):
    """A first line such as `# watcher` says who speaks."""
    speaker = re.match(r"# (watcher|strategist|pm|owner)\b", text)
    run = speak(sim, speaker[1] if speaker else "owner", text)
    assert len(run.events("plan_armed")) == 1 + len(kestrel.parse(text).plans)


@pytest.mark.parametrize("text", blocks("tickets"))
def test_tickets_in_the_docs_become_orders(sim, text):
    for ticket in text.splitlines():
        assert (
            len(
                [
                    each
                    for each in speak(sim, "owner", plan(f"DO {ticket}", budget="8R")).events("order_sent")
                    if each.purpose == "entry"
                ]
            )
            == 2
        )


@pytest.mark.parametrize("text", blocks("files"))
def test_file_statements_in_the_docs_link(cli, text):
    shutil.copy(ROOT / "scenarios" / "iron-condor" / "condor.kestrel", ".")
    Path("mine.kestrel").write_text(text)
    assert "OK: 1 Plan." in cli("check", "mine.kestrel").stdout


@pytest.mark.parametrize("text", blocks("toml"))
def test_pod_files_in_the_docs_run(cli, text):
    cli("init")
    Path("data").mkdir()
    Path("data/SPY.csv").write_text(blocks("csv")[0].values[0])
    Path("pod.toml").write_text(text)
    assert kestrel.run("pod.toml").days == ["2025-03-14"]


@pytest.mark.parametrize("text", blocks("python"))
def test_python_in_the_docs_runs(cli, capsys, text):
    cli("init")
    exec(text, {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("text", [each for each in blocks("sh") if each.values[0].startswith("kestrel")])
@pytest.mark.slow
def test_commands_in_the_docs_succeed(cli, text):
    for line in text.splitlines():
        assert cli(*shlex.split(line, comments=True)[1:]).exit_code == 0, line


def test_the_readme_shows_what_make_run_prints(cli):
    shown = re.search(r"```text\n(.*?)```", PAGES[0].read_text(), re.S)[1].replace("...\n", "").splitlines()
    printed = " ".join(cli("run", ROOT / "scenarios" / "cascade" / "pod.toml").stdout.split())
    assert len(shown) > 8
    assert [line for line in shown if " ".join(line.split()) not in printed] == []


def test_the_docs_name_every_event_and_link_only_to_what_exists():
    manual = "".join((ROOT / "docs" / each).read_text() for each in ("runs.md", "decks.md"))
    assert [kind for kind in KINDS if f"`{kind}`" not in manual] == []
    links = [page.parent / link for page in PAGES for link in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text())]
    assert links and [link for link in links if not link.exists()] == []


@pytest.mark.parametrize("tier", [None, "watcher", "strategist", "pm", "owner"])
class TestCards:
    @pytest.fixture
    def card(self, cli, tier):
        return json.loads(cli("card", *filter(None, [tier]), "--json").stdout)["card"]

    def test_its_example_is_admitted(self, sim, card, tier):
        run = speak(sim, tier or "strategist", card.partition("Example:\n")[2])
        assert (
            sum(
                record.authored_by.tier == (tier or "strategist") and clock(record.ts) == "09:35"
                for record in run.records
            )
            > 1
        )

    def test_its_vocabulary_parses(self, card, tier):
        def listed(label):
            line = re.search(rf"^{label}: (.*)", card, re.M)[1]
            return re.findall(
                r"[\w.-]+\([^)]*\)(?:\.\w+)?|[\w.-]+",
                re.sub(r"and after a fill|, (with|as in).*|; offsets.*", "", line),
            )

        lines = [f"EXIT {term} > 1" for term in listed("prices")] + [f"EXIT {term} > 1%" for term in listed("percents")]
        lines += [f"TP 2x @ {price}" for price in listed("price")]
        assert len(kestrel.parse(plan("DO buy 1 atm C @ ask", *lines)).plans[0].clauses) > 30
        assert [term for term in TERMS if term not in card] == []

    def test_it_is_under_2000_tokens(self, card, tier, count_tokens):
        assert count_tokens(card) < 2000

    def test_it_is_small_and_holds_what_its_tier_may_say(self, cli, card, tier):
        assert len(card) < 4000 and (tier is None or len(card) < len(cli("card").stdout) - 500)
        assert ("\nPLAN <" in card) == (tier != "watcher")
        assert ("\nFUND" in card) == (tier in (None, "owner"))


def test_the_whole_card_names_every_statement(cli):
    everything = kestrel.parse((ROOT / "tests" / "language" / "everything.kestrel").read_text())
    words = {line.split()[0] for line in kestrel.format(s.Program(everything.statements)).splitlines() if line.strip()}
    assert {word for word in words if word not in cli("card").stdout} == {"momentum:"}


@pytest.mark.parametrize(
    ("name", "exits"),
    [
        ("desk", {"tp", "stop", "exit"}),
        ("opening-range", {"tp", "ttl"}),
        ("fade-ladder", {"exit"}),
        ("iron-condor", {"tp"}),
        ("trailing-exit", {"stop"}),
    ],
)
def test_a_scenario_trades_as_it_says_and_replays(cli, name, exits):
    result = kestrel.run(ROOT / "scenarios" / name / "pod.toml")
    assert {fill.reason for fill in result.fills} == {"entry", *exits}
    assert result.refusals == []
    assert result.complete is True
    assert all(book.trades for book in result.books)
    assert kestrel.replay(result.run).hash == result.hash
    assert cli("fmt", "--check", *(ROOT / "scenarios").glob("*/*.kestrel")).exit_code == 0


def test_the_examples_of_tiers_run(sim, monkeypatch):
    [script], [agent], [pod] = (
        [each.values[0] for each in blocks(kind)] for kind in ("script", "python title=agent", "toml title=models")
    )
    monkeypatch.setattr(sys, "path", list(sys.path))
    book = {"strategist": {"model": "script:s", "timeout": "50ms"}, "watcher": "python:documented:decide"}
    run = sim(
        HOLDING,
        "a,b",
        source={**SYNTHETIC, "synthetic": "shock"},
        files={"s": script, "documented.py": agent},
        book=book,
    )
    assert run.result.turns[1].text.startswith("BRIEF")
    assert run.result.fills[-1].authored_by["tier"] == "watcher"
    Path("pod.toml").write_text(pod)
    with serving(like_anthropic(lambda _: message())) as hosted, serving(like_ollama(lambda _: chat())) as local:
        for name, value in (("ANTHROPIC_BASE_URL", hosted.url), ("OLLAMA_HOST", local.url), ("ANTHROPIC_API_KEY", KEY)):
            monkeypatch.setenv(name, value)
        for path in (Path("pod.toml"), ROOT / "scenarios" / "cascade" / "models.toml"):
            assert {turn.outcome for turn in kestrel.run(path).turns} == {"admitted"}


def test_the_deck_file_in_the_docs_sweeps(deck, nobody):
    [text] = (each.values[0] for each in blocks("toml title=deck"))
    Path("deck.toml").write_text(text)
    assert deck.outcomes() == {"NVDA": "no-quote"}


def test_the_decks_export_and_statement_in_the_docs_are_read(deck):
    for name, block in zip(("holdings.csv", "statement.csv"), blocks("csv title=deck"), strict=True):
        Path(name).write_text(block.values[0])
    deck.at("2027-01-06 10:00")
    for name in ("holdings.csv", "statement.csv"):
        os.utime(name, ns=(deck.now, deck.now))
    deck.reconcile(Path("statement.csv"))
    assert deck.shares() == {"NVDA": 120, "cash": 4000 + 8009.95 + 140}


@pytest.mark.parametrize("text", blocks("toml title=live"))
def test_the_keys_for_paper_and_live_in_the_docs_go_on_any_pod(cli, text):
    cli("init")
    Path("pod.toml").write_text(text + Path("pod.toml").read_text())
    assert cli("check", "pod.toml").exit_code == 0 and load_pod(Path("pod.toml")).live.mode in text
