"""`kestrel train` with the real libraries, model and server. It needs torch, so `make test-training` runs it."""

import json
from pathlib import Path

import httpx
import pytest

import kestrel
from kestrel.training import ollama_import
from tests.support.harness import minutely, plan

pytestmark = pytest.mark.filterwarnings("default")


def teacher(prompt):
    return "CLOSE p" if prompt.causes == ("look",) else "PASS"


def test_a_few_steps_of_each_stage_give_a_model_that_a_pod_can_name(sim, cli, smollm, ollama, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", ollama)
    monkeypatch.setattr("kestrel.training.lora.BATCH", 2)
    monkeypatch.setattr("kestrel.training.lora.GROUP", 2)
    text, tape = plan("DO buy 2 510 C @ ask", ttl="09:38"), minutely([500] * 9)
    watcher = {"model": f"python:{__name__}:teacher", "max_tokens": 16}
    cli("export", sim(text, tape, book={"watcher": watcher}).result.run, "--out", "data")
    assert "another model called smol" in cli("train", "data", "--name", "smol").output
    assert "does not hold a chat model" in cli("train", "data", "--name", "pupil", "--base", "data").output
    recipe, given, score = ["--base", smollm, "--steps", 1, "--reinforce", 1], [], kestrel.Reward.of
    monkeypatch.setattr(kestrel.Reward, "of", lambda *turn: given.append(score(*turn)) or given[-1])
    made = json.loads(cli("train", "data", "--name", "pupil", *recipe, "--json").stdout)
    logs = {x.parent.name.split("-")[0]: json.loads(x.read_text()) for x in Path("data", "models").glob("*/log.json")}
    assert sorted(logs) == ["distilled", "primed", "reinforced"]
    assert [each["reward"] for each in logs["reinforced"] if "reward" in each] == [pytest.approx(sum(given) / 2)]
    assert json.loads(cli("train", "data", "--name", "pupil", *recipe, "--json").stdout) == made
    assert len(given) == 2, "a finished stage was done again"
    assert made["context"] == 8192
    turns = sim(text, tape, book={"watcher": made["model"]}).result.turns
    assert turns and {each.outcome for each in turns} == {"admitted"}
    assert_ollama_reads_the_tokens_that_training_did(ollama, smollm)


def test_with_no_steps_the_base_is_served_as_it_is(sim, cli, smollm, ollama, monkeypatch):
    from safetensors.torch import load_file

    monkeypatch.setenv("OLLAMA_HOST", ollama)
    run = sim(plan("DO buy 2 510 C @ ask"), minutely([500] * 9), book={"watcher": f"python:{__name__}:teacher"})
    cli("export", run.result.run, "--out", "data")
    made = json.loads(cli("train", "data", "--name", "plain", "--base", smollm, "--steps", 0, "--json").stdout)
    shown = ollama_import.describe("plain")
    assert (shown["training"], shown.get("days"), shown.get("teachers")) == ("untrained", None, None)
    served, base = (load_file(Path(each, "model.safetensors")) for each in (made["weights"], smollm))
    assert all(served[name].equal(weights.half()) for name, weights in base.items())


def assert_ollama_reads_the_tokens_that_training_did(ollama, smollm):
    from kestrel.training.lora import tokenizer_of

    tokenizer = tokenizer_of(smollm)
    for line in Path("data", "train.jsonl").read_text().splitlines():
        seen = json.loads(line)["messages"][:-1]
        request = {"model": "pupil", "messages": seen, "stream": False, "options": {"num_predict": 1}}
        served = httpx.post(f"http://{ollama}/api/chat", json=request, timeout=60, trust_env=False).json()
        trained = tokenizer.apply_chat_template(seen, add_generation_prompt=True)
        assert served["prompt_eval_count"] == len(trained["input_ids"])


def two_turns(card_lines=1, frame_lines=1):
    card = {"role": "system", "content": "You are the Watcher of a trading Book.\n" * card_lines}
    return [
        {"kind": turn, "messages": [card, {"role": "user", "content": seen}, {"role": "assistant", "content": turn}]}
        for seen, turn in (("All is well.\n" * frame_lines, "PASS"), ("It has fallen a long way.", "CLOSE p frac 0.5"))
    ]


def test_what_each_stage_learns_reaches_the_next(smollm, tmp_path):
    from kestrel.training import lora

    examples, (primed, distilled, merged) = two_turns(), (tmp_path / each for each in "abc")
    untrained = lora.prime(smollm, examples, 10, 0, primed)[0]["loss"]
    assert lora.distil(smollm, primed, examples, 1, 0, distilled)[0]["loss"] < 0.7 * untrained
    lora.merge(smollm, distilled, merged)
    assert lora.prime(merged, examples, 1, 0, tmp_path)[0]["loss"] < 0.7 * untrained


def test_reinforcing_moves_the_adapter_only_where_some_turns_earn_more(smollm, tmp_path):
    from safetensors.torch import load_file

    from kestrel.training import lora

    examples = [each | {"run": "", "wake": 0} for each in two_turns()]
    lora.prime(smollm, examples, 1, 0, primed := tmp_path / "primed")

    def moves(rewards):
        lora.reinforce(smollm, primed, examples, lambda **_: rewards, 4, 1, 0, tmp_path)
        before, after = (load_file(each / "adapter_model.safetensors") for each in (primed, tmp_path))
        return any(not before[name].equal(after[name]) for name in before)

    assert moves([0.0, 0.0, 0.0, 1.0]) is True
    assert moves([1.0] * 4) is False


@pytest.mark.parametrize(
    ("card_lines", "frame_lines", "trainer"),
    [(1, 1, "_PackingTrainer"), (60, 1, "_ThriftyTrainer"), (1, 100, "_ThriftyTrainer")],
    ids=["turns end to end", "a card that is read once", "a long Frame"],
)
def test_the_loss_on_a_cpu_is_that_of_trls_own_trainer(smollm, tmp_path, monkeypatch, card_lines, frame_lines, trainer):
    from kestrel.training import lora

    monkeypatch.setattr(lora, "_has_bf16", lambda: False)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    examples, fit, used = two_turns(card_lines, frame_lines), lora._fit, []
    lora.prime(smollm, two_turns(), 1, 0, primed := tmp_path / "primed")
    monkeypatch.setattr(lora, "_fit", lambda own, out: used.append(type(own).__name__) or fit(own, out))
    thrifty = lora.distil(smollm, primed, examples, 1, 0, tmp_path)[0]["loss"]
    monkeypatch.setattr(lora, "_choose_trainer", lambda *_: (lora.SFTTrainer, lora.BATCH))
    assert thrifty == pytest.approx(lora.distil(smollm, primed, examples, 1, 0, tmp_path)[0]["loss"], rel=1e-3)
    assert used == [trainer, "SFTTrainer"]
