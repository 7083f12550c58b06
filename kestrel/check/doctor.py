"""What is missing, and how to get it."""

from contextlib import suppress
from pathlib import Path

import trio
from attrs import frozen

from kestrel.models.connect import Place, make_agent
from kestrel.models.settings import Model, ollama_url
from kestrel.pods.pod_file import load_pod
from kestrel.user import secrets
from kestrel_actors.models.agent import Unreachable
from kestrel_runtime.base.refusal import KestrelError


@frozen
class Finding:
    subject: str
    ok: bool
    detail: str
    hint: str = ""


def examine(pod: Path | None) -> list[Finding]:
    """With a pod, every model that it names is tried, at no cost. Without one, only what is on this machine."""
    if pod is None:
        return [trio.run(_server), _key()]
    distinct = {(model.spec.model, model.host): (place, model) for place, model in load_pod(pod).models.items()}
    return [trio.run(_model, *each) for each in distinct.values()] or [Finding(str(pod), True, "it names no model")]


async def _server() -> Finding:
    from kestrel_actors.models.ollama import OllamaAgent

    agent = OllamaAgent("", ollama_url(), 0, 0, None)
    try:
        pulled = await agent.pulled()
    except Unreachable as error:
        return Finding("Ollama", False, error.reason, error.hint)
    finally:
        await agent.close()
    detail = f"{ollama_url()} has {', '.join(pulled) or 'no model'}"
    return Finding("Ollama", bool(pulled), detail, "" if pulled else "Run `ollama pull qwen3:4b`.")


def _key() -> Finding:
    if origin := secrets.origin("ANTHROPIC_API_KEY"):
        return Finding("Anthropic key", True, f"it is set in {origin}; `kestrel doctor POD` tries it")
    hint = "Make one at platform.claude.com, then run `kestrel secrets set ANTHROPIC_API_KEY`."
    return Finding("Anthropic key", False, "none is set", hint)


async def _model(place: Place, model: Model) -> Finding:
    try:
        agent = make_agent(model, place)
        try:
            await getattr(agent, "check", agent.open)()
        finally:
            with suppress(Exception):
                await agent.close()
    except (Unreachable, KestrelError) as error:
        return Finding(model.spec.model, False, secrets.scrubbed(error.reason), error.hint)
    return Finding(model.spec.model, True, "it is ready")
