"""A tier in a pod file: `"ollama:qwen3:4b"`, or a table with a `model` and its settings."""

import os
import re
from pathlib import Path

from attrs import evolve, field, frozen

from kestrel.models.prices import listed
from kestrel.user.sandbox import permitted
from kestrel.user.text_files import read_text
from kestrel.user.toml_table import TomlTable
from kestrel_actors.models.script import Cue, read_script
from kestrel_actors.runfile.bus_file import damaged, read_bus
from kestrel_runtime.base.refusal import suggest
from kestrel_runtime.base.units import HOUR, MILLISECOND, MINUTE, SECOND
from kestrel_runtime.bus import codec
from kestrel_runtime.bus.events import Record, RunStarted
from kestrel_runtime.frames.system_prompts import system_prompt
from kestrel_runtime.frames.token_estimate import estimate
from kestrel_runtime.spec import Prices, Tier, TierSpec

KINDS = ("ollama", "anthropic", "script", "python", "recorded")
COMMON = ("model", "latency", "timeout", "retries", "view", "context", "max_tokens", "prices", "spend_cap")
OWN = {"ollama": ("host", "parallel", "threads"), "anthropic": ("host", "parallel", "effort"), "python": ("parallel",)}
EFFORTS = ("low", "medium", "high", "max")
OLLAMA_PORT = 11434
LOOPBACK_URL = r"https?://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?/?"
MAX_CONTEXT, MAX_REPLY, ROOM_FOR_A_FRAME = 100_000, 20_000, 600

USUAL = {
    Tier.WATCHER: TierSpec(Tier.WATCHER, "", 2 * SECOND, "default", 32_000, 1000, every=5 * MINUTE),
    Tier.STRATEGIST: TierSpec(Tier.STRATEGIST, "", 20 * SECOND, "overview", 32_000, 4000),
    Tier.PM: TierSpec(Tier.PM, "", 20 * SECOND, "default", 32_000, 4000, every=HOUR),
}


@frozen
class Model:
    """How to reach a tier's model. None of this is hashed."""

    kind: str
    name: str
    spec: TierSpec
    folder: Path
    timeout: float
    parallel: int
    host: str | None = None
    effort: str | None = None
    threads: int | None = None
    cues: list[Cue] = field(factory=list)
    records: list[Record] = field(factory=list)


def read_model(parent: TomlTable, tier: Tier, book: str | None, folder: Path) -> Model | None:
    if (given := parent.values.get(tier.value)) is None:
        return None
    table = (
        parent.table(tier.value)
        if isinstance(given, dict)
        else evolve(parent, values={"model": given}, start=parent.line_of(tier.value))
    )
    table.need("model", '"ollama:qwen3:4b"')
    kind, _, name = (table.text("model", '"ollama:qwen3:4b"', r"[^\n\0]+") or "").partition(":")
    if (kind not in KINDS or not name) and (kind, name, tier) != ("mcp", "", Tier.STRATEGIST):
        raise table.error(
            "model",
            f"{table.values['model']} is not a kind of model and a name",
            suggest(f"{kind}:", (f"{each}:" for each in KINDS)),
        )
    table.only(*COMMON, *OWN.get(kind, ()), *(() if tier == Tier.STRATEGIST else ("every",)))
    records = _records(permitted(folder / name)) if kind == "recorded" else []
    usual = _as_recorded(table, records, tier, book) if records else _usual(table, tier, kind, name)
    timeout = table.duration("timeout", '"2m"', MILLISECOND) or (HOUR if kind == "mcp" else 2 * MINUTE)
    return Model(
        kind,
        name,
        _spec(table, usual),
        folder,
        timeout / SECOND,
        parallel=table.whole("parallel", {"ollama": 1, "anthropic": 16}.get(kind, 1000), 1, 1000),
        host=_host(table, kind),
        effort=table.choice("effort", EFFORTS),
        threads=table.whole("threads", 0, 0, 1000) or None,
        cues=read_script(read_text(folder / name), name) if kind == "script" else [],
        records=records,
    )


def ollama_url(host: str | None = None) -> str:
    """As Ollama reads OLLAMA_HOST: the scheme and the port may be left out."""
    written = (host or os.environ.get("OLLAMA_HOST") or "127.0.0.1").strip().rstrip("/")
    if "://" in written:
        return written
    return f"http://{written}" if re.search(r":\d+$", written) else f"http://{written}:{OLLAMA_PORT}"


def _host(table: TomlTable, kind: str) -> str | None:
    if kind == "ollama":
        return ollama_url(
            table.text("host", '"127.0.0.1:11434"', r"(https?://)?([\w.-]+|\[[\da-f:]+\])(:[1-6]?\d{1,4})?/?")
        )
    # A pod file may come from someone else, and must not be able to send the key to another machine.
    return table.text("host", '"http://127.0.0.1:8080", on this machine', LOOPBACK_URL)


def _usual(table: TomlTable, tier: Tier, kind: str, name: str) -> TierSpec:
    spec = evolve(USUAL[tier], model=f"{kind}:{Path(name).name if kind == 'script' else name}".rstrip(":"))
    if kind == "ollama":  # its replies are short by construction, and its context costs memory
        return evolve(spec, context=8192, max_tokens=200 if tier == Tier.WATCHER else 600)
    if kind == "anthropic" and "prices" not in table.values:
        if not (prices := listed(name)):
            hint = (
                "Add prices = { input = 4, output = 20 }, in dollars a million tokens, so that its spend can be capped."
            )
            raise table.error("model", f"Kestrel has no price for {name}", hint)
        return evolve(spec, prices=prices)
    return spec


def _records(path: Path) -> list[Record]:
    if not (lines := read_bus(path).verified().lines):
        raise damaged(path, "it has no events")
    return list(map(codec.decode, lines))


def _as_recorded(table: TomlTable, records: list[Record], tier: Tier, book: str | None) -> TierSpec:
    header = records[0].event
    spec = header.pod.seats.get((book, tier)) if isinstance(header, RunStarted) else None
    if spec is None:
        raise table.error("model", f"that run has no {tier} for {book or 'the Pod'}", "The Book's name must match.")
    return evolve(spec, model=f"recorded:{spec.model.removeprefix('recorded:')}")


def _spec(table: TomlTable, usual: TierSpec) -> TierSpec:
    latency = table.duration("latency", '"2s"', MILLISECOND, 10 * MINUTE)  # at none, turns could loop in one instant
    cap = table.dollars("spend_cap", "1.00")
    spec = TierSpec(
        usual.tier,
        usual.model,
        usual.latency if latency is None else latency,
        table.text("view", '"overview"', r"\w[\w-]*") or usual.view,
        table.whole("context", usual.context, 1000, MAX_CONTEXT),
        table.whole("max_tokens", usual.max_tokens, 16, MAX_REPLY),
        table.whole("retries", usual.retries, 0, 2),
        table.duration("every", '"5m"', 30 * SECOND) or usual.every,
        _prices(table.table("prices")) if "prices" in table.values else usual.prices,
        usual.spend_cap if cap is None else cap,
    )
    if spec.context < (needed := estimate(system_prompt(spec.tier)) + spec.max_tokens + ROOM_FOR_A_FRAME):
        reason = f"a context of {spec.context} cannot hold the card, a Frame and a reply of {spec.max_tokens} tokens"
        raise table.error("context", reason, f"Raise context to at least {needed}, or lower max_tokens.")
    return spec


def _prices(table: TomlTable) -> Prices:
    table.only("input", "output", "cache_write", "cache_read")
    for key in ("input", "output"):
        table.need(key, "4")
    given = {key: table.dollars(key, "4") or 0 for key in table.values}
    return Prices(**{"cache_write": given["input"] * 5 // 4, "cache_read": given["input"], **given})
