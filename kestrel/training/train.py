"""`kestrel train`: distil, perhaps reinforce, and give the result to Ollama."""

import json
import shutil
from collections.abc import Callable
from contextlib import redirect_stdout
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from sys import stderr
from typing import Any

from attrs import frozen

from kestrel.training import serving
from kestrel.training.examples import FORMAT, Example
from kestrel.training.rewards import Reward
from kestrel_actors.store import Failure
from kestrel_runtime.refusal import KestrelError

NEEDS = ("torch", "transformers", "trl", "peft")


@frozen
class Recipe:
    base: str
    steps: int
    reinforce: int
    seed: int


def train(data: Path, name: str, recipe: Recipe) -> dict[str, Any]:
    """A stage that has been finished with the same data and settings is not done again."""
    about, examples, digest = _read(data)
    if missing := [each for each in NEEDS if not find_spec(each)]:
        raise KestrelError(
            "not_installed", f"training needs {', '.join(missing)}", "From a checkout: pip install '.[train]'"
        )
    serving.check_free(name)
    base, folder = _fetch(recipe.base), data / "models"
    from kestrel.training import fitting

    terms = digest, recipe.base, recipe.steps, recipe.seed
    adapter = _stage(
        folder, "distilled", terms, lambda out: fitting.distil(base, examples, recipe.steps, recipe.seed, out)
    )
    if recipe.reinforce:
        with Reward(data) as reward:
            given = base, adapter, examples, reward, recipe.reinforce, recipe.seed
            adapter = _stage(
                folder, "reinforced", (*terms, recipe.reinforce), lambda out: fitting.reinforce(*given, out)
            )
    merged = _stage(folder, "merged", adapter.name, lambda out: fitting.merge(base, adapter, out))
    how = f"distilled for {recipe.steps} steps" + f", reinforced for {recipe.reinforce}" * bool(recipe.reinforce)
    made = {"base": recipe.base, "training": how, "days": about["train"]["days"]}
    made |= {key: about[key] for key in ("view", "teachers", "synthetic", "context", "max_tokens")}
    serving.create(name, merged, made)
    return {"model": f"ollama:{name}", "weights": str(merged), "log": str(adapter / "log.json"), **made}


def _read(data: Path) -> tuple[dict[str, Any], list[Example], str]:
    try:
        about, lines = json.loads((data / "about.json").read_bytes()), (data / "train.jsonl").read_bytes()
        examples = [json.loads(line) for line in lines.splitlines() if line.strip()]
        if about["format"] == FORMAT and examples and all(each["kind"] and each["messages"] for each in examples):
            return about, examples, sha256(lines).hexdigest()
    except (OSError, ValueError, KeyError, TypeError):
        pass
    raise KestrelError(
        "bad_value", f"{data} does not hold an export", "Make one with `kestrel export RUN --out FOLDER`."
    )


def _fetch(base: str) -> Path:
    from huggingface_hub import snapshot_download

    if Path(base).is_dir():
        return Path(base)
    try:
        return Path(
            snapshot_download(
                base, allow_patterns=["*.safetensors", "*.json", "*.model", "*.jinja"], ignore_patterns="*/*"
            )
        )
    except Exception as error:
        hint = "Name a model on Hugging Face, or a folder that holds one."
        raise Failure("no_model", f"{base} could not be fetched ({type(error).__name__})", hint) from None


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
