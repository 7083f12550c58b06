"""`kestrel train`: prime, distil, perhaps reinforce, and give the result to Ollama."""

import json
import os
import shutil
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from hashlib import file_digest, sha256
from importlib.util import find_spec
from pathlib import Path
from sys import stderr
from typing import Any

from attrs import frozen

from kestrel.training import ollama_import
from kestrel.training.export import FORMAT, Example
from kestrel.training.rewards import Reward
from kestrel_runtime import VERSION
from kestrel_runtime.base.refusal import KestrelError

NEEDS = ("torch", "transformers", "trl", "peft")


@frozen
class Recipe:
    base: str
    steps: int
    reinforce: int
    seed: int

    @property
    def priming(self) -> int:
        """Its steps are cheap, and a small model takes most of them to find where a line is."""
        return 10 * self.steps

    def __attrs_post_init__(self) -> None:
        if self.reinforce and not self.steps:
            raise KestrelError("bad_value", "only a distilled model can be reinforced", "Give --steps 1 or more.")

    def __str__(self) -> str:
        stages = f"primed for {self.priming} steps, distilled for {self.steps}" if self.steps else "untrained"
        return stages + (f", reinforced for {self.reinforce}" if self.reinforce else "")


def train(data: Path, name: str, recipe: Recipe) -> dict[str, Any]:
    """What can go wrong is tried first. A stage that was finished with the same data and settings is not done again."""
    made, examples, digest = _read(data)
    with Reward(data) as reward:
        for run in sorted({str(each.get("run")) for each in examples}) if recipe.reinforce else ():
            reward.open(run)
        if missing := [each for each in NEEDS if not find_spec(each)]:
            hint = "From a checkout: pipx install --force '.[train]', or pip install '.[train]'"
            raise KestrelError("not_installed", f"training needs {', '.join(missing)}", hint)
        ollama_import.check_free(name)
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # or torch spends half its time on page faults
        from kestrel.training import lora

        base, folder = lora.fetch(recipe.base), data / "models"
        made["context"] = min(made["context"], lora.room_in(base, examples))
        terms, adapter = (VERSION, digest, _digest(base), recipe.priming, recipe.steps, recipe.seed), None
        if recipe.steps:
            prime = partial(lora.prime, base, examples, recipe.priming, recipe.seed)
            primed = _stage(folder, "primed", terms, prime)
            distil = partial(lora.distil, base, primed, examples, recipe.steps, recipe.seed)
            adapter = _stage(folder, "distilled", primed.name, distil)
        if adapter and recipe.reinforce:
            given = base, adapter, examples, reward, made["max_tokens"], recipe.reinforce, recipe.seed
            after = adapter.name, made["max_tokens"], recipe.reinforce
            adapter = _stage(folder, "reinforced", after, partial(lora.reinforce, *given))
    merged = _stage(folder, "merged", adapter.name if adapter else terms, partial(lora.merge, base, adapter))
    if not adapter:  # it has seen none of the export
        made = {key: made[key] for key in ("context", "max_tokens")}
    ollama_import.create(name, merged, made := {"base": recipe.base, "training": str(recipe), **made})
    return {"model": f"ollama:{name}", "weights": str(merged), "log": adapter and str(adapter / "log.json"), **made}


def _read(data: Path) -> tuple[dict[str, Any], list[Example], str]:
    """What a model of this export is made from, the examples, and their digest."""
    place, examples = "about.json", list[Any]()
    try:
        about = json.loads((data / place).read_bytes())
        made = {key: about[key] for key in ("view", "teachers", "synthetic")} | {"days": about["train"]["days"]}
        made |= {key: int(about[key]) for key in ("context", "max_tokens")}
        if about["format"] != FORMAT:
            raise ValueError
        lines = (data / (place := "train.jsonl")).read_bytes()
        for number, line in enumerate(lines.splitlines(), 1):
            place = f"line {number} of train.jsonl"
            match json.loads(line) if line.strip() else None:
                case {"kind": str(), "messages": [_, *_, {"role": "assistant", "content": str()}]} as example:
                    examples.append(example)
                case _ if line.strip():
                    raise ValueError
        if examples:
            return made, examples, sha256(lines).hexdigest()
    except (OSError, ValueError, KeyError, TypeError):
        pass
    reason = f"{data} does not hold an export: {place} is missing or damaged"
    raise KestrelError("bad_value", reason, "Make one with `kestrel export RUN --out FOLDER`.")


def _digest(base: Path) -> list[str]:
    digests = []
    for path in sorted(filter(Path.is_file, base.iterdir())):
        with path.open("rb") as file:
            digests.append(file_digest(file, "sha256").hexdigest())
    return digests


def _stage(folder: Path, name: str, terms: object, work: Callable[[Path], object]) -> Path:
    done = folder / f"{name}-{sha256(repr(terms).encode()).hexdigest()[:8]}"
    if not done.exists():
        shutil.rmtree(draft := done.with_suffix(".draft"), ignore_errors=True)
        draft.mkdir(parents=True)
        with redirect_stdout(stderr):  # the trainers print their progress
            if log := work(draft):
                (draft / "log.json").write_text(json.dumps(log))
        draft.rename(done)
    return done
