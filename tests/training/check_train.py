"""`kestrel train` with the real libraries, model and server. It needs torch, so `make test-training` runs it."""

import json
from pathlib import Path

import pytest

from tests.harness import minutely, plan

pytestmark = pytest.mark.filterwarnings("default")


def teacher(prompt):
    return "CLOSE p" if prompt.causes == ("look",) else "PASS"


def test_a_few_steps_of_each_stage_give_a_model_that_a_pod_can_name(sim, cli, smollm, ollama, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", ollama)
    monkeypatch.setattr("kestrel.training.fitting.BATCH", 2)
    text, tape = plan("DO buy 2 510 C @ ask", ttl="09:38"), minutely([500] * 9)
    cli("export", sim(text, tape, book={"watcher": f"python:{__name__}:teacher"}).result.run, "--out", "data")
    assert "another model called smol" in cli("train", "data", "--name", "smol").output
    recipe = ["--base", smollm, "--steps", 3, "--reinforce", 2]
    made = json.loads(cli("train", "data", "--name", "pupil", *recipe, "--json").stdout)
    logs = {x.parent.name.split("-")[0]: json.loads(x.read_text()) for x in Path("data", "models").glob("*/log.json")}
    losses = [each["loss"] for each in logs["distilled"] if "loss" in each]
    rewards = [each["reward"] for each in logs["reinforced"] if "reward" in each]
    assert losses[-1] < losses[0] and len(rewards) == 2 and all(-0.6 < each < 0.1 for each in rewards)
    turns = sim(text, tape, book={"watcher": made["model"]}).result.turns
    assert turns and {each.outcome for each in turns} == {"admitted"}
