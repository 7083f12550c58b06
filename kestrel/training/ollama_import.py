"""Trained models in Ollama. What each was made from is kept in its notice, so it travels with the model."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import ollama

from kestrel.models.providers import ollama_url
from kestrel.user.aliases import Json
from kestrel_actors.runfile.bus_file import Failure
from kestrel_runtime.base.refusal import KestrelError

NOTICE = "Trained by Kestrel, under the licence of its base: "


def check_free(name: str) -> None:
    """Before hours of training. It may take the place of a model that Kestrel trained, and of no other."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,60}(:[a-z0-9][a-z0-9._-]{0,60})?", name):
        reason = "a model's name is lower-case letters, digits and dashes"
        raise KestrelError("bad_value", reason, "Try --name watcher.")
    if (found := describe(name)) and "training" not in found:
        raise KestrelError("file_exists", f"Ollama has another model called {name}", "Choose another --name.")


def create(name: str, weights: Path, made: Json) -> None:
    with _client(None) as client:
        files = {each.name: client.create_blob(each) for each in sorted(weights.iterdir())}
        client.create(name, quantize="q8_0", files=files, license=NOTICE + json.dumps(made))


def describe(name: str, host: str | None = None) -> Json | None:
    with _client(host) as client:
        try:
            shown = client.show(name)
        except ollama.ResponseError as error:
            if error.status_code == httpx.codes.NOT_FOUND:
                return None
            raise
    found = {"family": shown.details.family, "size": shown.details.parameter_size} if shown.details else {}
    found["context"] = next((n for key, n in (shown.modelinfo or {}).items() if key.endswith(".context_length")), None)
    with suppress(ValueError, TypeError):
        found |= json.loads((shown.license or "").partition(NOTICE)[2])
    return found | {"name": name}


@contextmanager
def _client(host: str | None) -> Iterator[ollama.Client]:
    url = ollama_url(host)
    try:
        with httpx.HTTPTransport() as transport:
            yield ollama.Client(url, transport=transport, trust_env=False, headers={"authorization": "none"})
    except (ConnectionError, httpx.HTTPError):
        hint = "Start it with `ollama serve`, or set OLLAMA_HOST."
        raise Failure("tier_unreachable", f"no Ollama server answers at {url}", hint) from None
    except ollama.ResponseError as error:
        raise Failure("ollama_refused", f"Ollama said: {error.error[:300]}", "What was trained is kept.") from None
