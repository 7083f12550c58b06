"""What a released Kestrel stored opens whole, and its runs go on."""

import json
import shutil
from pathlib import Path

import pytest

import kestrel
from kestrel.user import owners
from kestrel_actors.support import clock
from tests.support.decks import PASSPHRASE, Demo, statement
from tests.support.harness import occ
from tests.support.live.rig import HANGS_UP
from tests.support.live.world import kinds, stopped, until

pytestmark = HANGS_UP

SIM = "runs/sim-1.kestrel.db"


@pytest.fixture(autouse=True)
def released(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "released" / "0.1.0", tmp_path, dirs_exist_ok=True)


def test_every_run_is_listed_read_and_reported(cli):
    runs = json.loads(cli("runs", "runs", "--json").stdout)
    assert {each["mode"]: each["pnl"] for each in runs} == {"sim": 54.8, "paper": -20, "live": -20}
    for run in (each["run"] for each in runs):
        assert "order_filled" in cli("log", run).stdout
        assert cli("report", run).exit_code == cli("report", run, "--csv", f"{run}.csv").exit_code == 0
        assert ",buy,2," in Path(f"{run}.csv").read_text()


@pytest.mark.parametrize("mode", ["paper", "live"])
def test_a_run_that_holds_a_position_is_taken_up_and_its_stop_fires(world, mode):
    run, world.positions[occ("500C")], world.fills_at_once = f"runs/desk.{mode}.kestrel.db", 2, True
    world.quote(_500C=(0.3, 0.31))
    pod = world.launch("run", f"{mode}.toml", "--json")
    until(lambda: "plan_ended" in kinds(run))
    result = json.loads((said := stopped(pod)).splitlines()[0])
    assert [(x["reason"], x["qty"], x["price"]) for x in result["fills"]] == [("entry", 2, 1.0), ("stop", 2, 0.3)]
    assert result["pnl"] == -140
    assert result["complete"] is True
    assert "has changed" not in said
    assert "are engine 0.1.0's, so only their chain was checked" in kestrel.replay(run).notes[0]


def test_the_owners_key_unlocks_and_the_decks_approval_is_still_its_signature(cli, monkeypatch):
    deck = Demo()
    monkeypatch.setattr(clock, "now", lambda: deck.now)
    key = owners.unlock("owner", PASSPHRASE)
    assert deck.statuses() == ["approved"] and deck.owners()["owners"]["owner"]["key"] == key.public
    Path("proposal.json").write_text(json.dumps(deck.proposal(1)))
    assert cli("deck", "verify", "proposal.json", "--key", key.public).exit_code == 0


def test_a_deck_with_statements_keeps_its_ledger_and_its_books_are_put_right(monkeypatch):
    monkeypatch.chdir("traded")
    deck = Demo()
    monkeypatch.setattr(clock, "now", lambda: deck.now)
    deck.at("2025-03-18 10:00")
    held = {"BND": 260, "NVDA": 120, "VTI": 152, "cash": 4000 + 8000 - 0.05 - 600}
    assert (deck.shares(), deck.unknown(), deck.statuses()) == (held, "", ["lapsed"])
    texts = [each["text"] for each in deck.ledger(None, False)["entries"]]
    assert texts[-1].endswith("opened") and texts[-23].startswith("unclaimed: the statement has buy 2 VTI at 300.00")
    again = deck.reconcile(statement(("NVDA", "Sell", 15, 200), ("NVDA", "Sell", 25, 200, 0.05)))
    assert ([each["finding"] for each in again["findings"]], deck.shares()) == (["verified"], held)


@pytest.mark.slow
def test_the_grade_store_still_counts_the_variant_that_was_tried(cli):
    assert "1 variant tried" in cli("grade", "sim.toml").stdout
    Path("sim.toml").write_text(Path("sim.toml").read_text().replace("buy 2", "buy 3"))
    assert "2 variants tried" in cli("grade", "sim.toml").stdout


def test_an_export_gives_rewards_and_its_run_exports_the_same_again(cli):
    first = json.loads(Path("export/train.jsonl").read_text().splitlines()[0])
    with kestrel.Reward("export") as reward:
        assert reward.of(first["run"], first["wake"], "PASS") == 0 > reward.of(first["run"], first["wake"], "CLOSE p")
    assert cli("export", SIM, "--out", "again", "--held-out", 0.5).exit_code == 0
    assert all(each.read_text() == Path("again", each.name).read_text() for each in Path("export").iterdir())
