"""The two stages of training, each a trainer of TRL's on a LoRA adapter. Only this module imports torch."""

import random
import shutil
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig, PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer, set_seed
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

from kestrel_actors.models.ollama_form import wrapped

BATCH, RANK, GROUP, LONGEST_TURN = 16, 16, 4, 48
Example = dict[str, Any]


def balanced(examples: list[Example], count: int, seed: int) -> list[Example]:
    """Each kind of turn as often as any other, or a model would learn only to PASS."""
    kinds, chance = defaultdict(list), random.Random(seed)
    for each in examples:
        kinds[each["kind"]].append(each)
    piles = [chance.sample(pile, len(pile)) for pile in kinds.values()]
    return [(pile := piles[number % len(piles)])[number // len(piles) % len(pile)] for number in range(count)]


def distil(base: Path, examples: list[Example], steps: int, seed: int, out: Path) -> list[Any]:
    """The loss is on the last turn alone, in the form that Ollama will hold the model to."""
    rows = [
        {
            "prompt": x["messages"][:-1],
            "completion": [{"role": "assistant", "content": wrapped(x["messages"][-1]["content"])}],
        }
        for x in balanced(examples, steps * BATCH, seed)
    ]
    at_once = BATCH // 2 if torch.cuda.is_available() else 1
    settings = SFTConfig(
        **_common(out, steps, seed),
        per_device_train_batch_size=at_once,
        gradient_accumulation_steps=BATCH // at_once,
        learning_rate=1e-3,
        warmup_steps=steps // 20,
        max_length=None,
    )
    set_seed(seed)
    adapter = LoraConfig(task_type="CAUSAL_LM", r=RANK, lora_alpha=2 * RANK, target_modules="all-linear")
    data, tokenizer = Dataset.from_list(rows), AutoTokenizer.from_pretrained(base)
    return _fit(
        SFTTrainer(_load(base), settings, train_dataset=data, processing_class=tokenizer, peft_config=adapter), out
    )


def reinforce(
    base: Path,
    adapter: Path,
    examples: list[Example],
    reward: Callable[..., list[float]],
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
        max_completion_length=LONGEST_TURN,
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
    PeftModel.from_pretrained(_load(base), adapter).merge_and_unload().to(torch.float16).save_pretrained(out)
    for file in base.glob("*"):
        if file.suffix in (".json", ".model") and not file.name.endswith(".index.json"):
            shutil.copyfile(file, out / file.name)


def _load(base: Path) -> Any:
    return AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)


def _common(out: Path, steps: int, seed: int) -> dict[str, Any]:
    on_gpu = torch.cuda.is_available()
    return {
        **{"output_dir": str(out), "max_steps": steps, "seed": seed, "logging_steps": max(1, steps // 20)},
        **{"report_to": "none", "save_strategy": "no", "gradient_checkpointing": False},
        **{"bf16": on_gpu and torch.cuda.is_bf16_supported(), "dataloader_pin_memory": on_gpu},
    }


def _fit(trainer: Any, out: Path) -> list[Any]:
    trainer.train()
    trainer.model.save_pretrained(out)
    return list(trainer.state.log_history)
