"""The two stages of training, each a trainer of TRL's on a LoRA adapter. Only this module imports torch."""

import json
import shutil
from collections.abc import Callable
from copy import deepcopy
from os.path import commonprefix
from pathlib import Path
from sys import maxsize
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig, PeftModel
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, set_seed
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

from kestrel.training.examples import Example, balanced
from kestrel_actors.models.ollama_form import wrapped
from kestrel_runtime.refusal import KestrelError

BATCH, RANK, RATE, GROUP = 4, 16, 7e-4, 4
SHORT = 2000
"""In tokens."""


class _ThriftyTrainer(SFTTrainer):  # type: ignore[misc]
    """For a CPU, a turn at a time. What all prompts start with is read once a step, and only the turn is scored."""

    def __init__(self, *given: Any, **named: Any) -> None:
        super().__init__(*given, **named)
        prompts = [row["input_ids"][: -_scored(row["labels"]) - 1] for row in self.train_dataset]
        self._shared, self._read_at = len(commonprefix(prompts)), -1  # noqa: RUF071
        if max(map(len, prompts)) < SHORT:  # it is quicker, but its memory grows as the square
            self.model.set_attn_implementation("eager")

    def compute_loss(self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: int = 1) -> Any:
        ids, turn = inputs["input_ids"], _scored(inputs["labels"][0])
        if self._read_at != self.state.global_step:
            with torch.no_grad():
                self._card = model(ids[:, : self._shared], use_cache=True, logits_to_keep=1).cache
            self._read_at = self.state.global_step
        rest = model(ids[:, self._shared : -1], cache=deepcopy(self._card), logits_to_keep=turn)
        return torch.nn.functional.cross_entropy(rest.logits[0], ids[0, -turn:], reduction="sum") / num_items_in_batch


def _scored(labels: Any) -> int:
    return int((torch.as_tensor(labels) >= 0).sum())


def room_in(base: Path, examples: list[Example]) -> int:
    """The most tokens that the base can read. It must be a chat model, with room for every example."""
    try:
        config, tokenizer = AutoConfig.from_pretrained(base).get_text_config(), AutoTokenizer.from_pretrained(base)
        texts = tokenizer.apply_chat_template([each["messages"] for each in examples], tokenize=False)
    except (OSError, ValueError) as error:
        hint = "Name an instruction-tuned model, with its config and tokenizer."
        raise KestrelError("no_model", f"{base} does not hold a chat model ({type(error).__name__})", hint) from None
    longest, room = (
        max(len(tokenizer.encode(each)) for each in texts),
        getattr(config, "max_position_embeddings", maxsize),
    )
    if longest > room:
        reason = f"the longest example has {longest:,} tokens, and the base reads {room:,}"
        raise KestrelError("too_large", reason, f"Run the teacher again with context = {room}, or less.")
    return room


def distil(base: Path, examples: list[Example], steps: int, seed: int, out: Path) -> list[Any]:
    """The loss is on the last turn alone, in the form that Ollama will hold the model to."""
    rows = [
        {
            "prompt": x["messages"][:-1],
            "completion": [{"role": "assistant", "content": wrapped(x["messages"][-1]["content"])}],
        }
        for x in balanced(examples, steps * BATCH, seed)
    ]
    trainer, at_once = (SFTTrainer, BATCH) if torch.cuda.is_available() else (_ThriftyTrainer, 1)
    settings = SFTConfig(
        **_common(out, steps, seed),
        per_device_train_batch_size=at_once,
        gradient_accumulation_steps=BATCH // at_once,
        learning_rate=RATE,
        warmup_steps=steps // 20,
        max_length=None,
    )
    set_seed(seed)
    adapter = LoraConfig(task_type="CAUSAL_LM", r=RANK, lora_alpha=2 * RANK, target_modules="all-linear")
    data, tokenizer = Dataset.from_list(rows), AutoTokenizer.from_pretrained(base)
    return _fit(
        trainer(_load(base), settings, train_dataset=data, processing_class=tokenizer, peft_config=adapter), out
    )


def reinforce(
    base: Path,
    adapter: Path,
    examples: list[Example],
    reward: Callable[..., list[float]],
    max_tokens: int,
    steps: int,
    seed: int,
    out: Path,
) -> list[Any]:
    """Each step samples a few turns at one wake."""
    rows = [{"prompt": x["messages"][:-1], "run": x["run"], "wake": x["wake"]} for x in balanced(examples, steps, seed)]
    settings = GRPOConfig(
        **_common(out, steps, seed),
        num_generations=GROUP,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=GROUP,
        learning_rate=2e-5,
        max_completion_length=max_tokens,
        temperature=1.5,  # a distilled model is too sure of itself to try anything else
        scale_rewards="none",  # an R is an R
    )
    set_seed(seed)
    model, tokenizer = (
        PeftModel.from_pretrained(_load(base), adapter, is_trainable=True),
        AutoTokenizer.from_pretrained(base),
    )
    return _fit(GRPOTrainer(model, reward, settings, Dataset.from_list(rows), processing_class=tokenizer), out)


def merge(base: Path, adapter: Path, out: Path) -> None:
    """With the base's own settings, since Ollama does not read them as transformers now writes them."""
    exact = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    PeftModel.from_pretrained(exact, adapter).merge_and_unload().to(torch.float16).save_pretrained(out)
    for file in base.glob("*"):
        if file.suffix in (".json", ".model") and not file.name.endswith(".index.json"):
            shutil.copyfile(file, out / file.name)
    settings, template = out / "tokenizer_config.json", AutoTokenizer.from_pretrained(base).chat_template
    settings.write_text(json.dumps(json.loads(settings.read_bytes()) | {"chat_template": template}))


def _load(base: Path) -> Any:
    return AutoModelForCausalLM.from_pretrained(base, dtype=torch.bfloat16 if _has_bf16() else torch.float32)


def _has_bf16() -> bool:
    """It halves the time where the chip has it, and is very slow where it is emulated."""
    if torch.cuda.is_available():
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return any(torch.cpu.get_capabilities().get(each) for each in ("avx512_bf16", "amx_bf16"))


def _common(out: Path, steps: int, seed: int) -> dict[str, Any]:
    return {
        **{"output_dir": str(out), "max_steps": steps, "seed": seed, "logging_steps": max(1, steps // 20)},
        **{"report_to": "none", "save_strategy": "no", "activation_checkpointing": False},
        **{"bf16": _has_bf16(), "use_cpu": not torch.cuda.is_available()},
    }


def _fit(trainer: Any, out: Path) -> list[Any]:
    trainer.train()
    trainer.model.save_pretrained(out)
    return list(trainer.state.log_history)
