"""A deck file, resolved."""

import re
from pathlib import Path

from attrs import evolve, frozen

from kestrel.models.settings import LOOPBACK_URL, Model, read_model
from kestrel.user.toml_table import NUMBER, TomlTable, read_toml
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.base.units import DAY, MINUTE, ONE, SECOND, Ns, millionths
from kestrel_runtime.deck import watches
from kestrel_runtime.deck.events import PriceWatch
from kestrel_runtime.deck.state import MAX_WATCHES, Settings
from kestrel_runtime.spec import Tier

DRAFTERS = ("ollama", "anthropic", "script")
"""Not `python`: whoever edits this file could then run code where passphrases are typed."""
REPLY_TOKENS = 2000
PATH = r"[^\n\0]+"


@frozen
class DeckFile:
    path: Path
    settings: Settings
    holdings: Path
    model: Model
    watches: tuple[PriceWatch, ...]
    approvers: int
    every: Ns
    quotes: Path | None
    finnhub: bool
    finnhub_host: str | None
    webhook: str | None

    @property
    def bus(self) -> Path:
        """By the file's own name, and by nothing in it."""
        return self.path.with_suffix(".kestrel.db")


def load_deck(path: Path) -> DeckFile:
    top, usual = read_toml(path), Settings("")
    if "book" in top.values:
        raise KestrelError("not_a_deck", f"{path} is a pod, and not a deck", "`kestrel init --deck` writes a deck.")
    top.only(
        *("name", "holdings", "strategist", "universe", "approvers", "every", "cooldown", "expires", "drift"),
        *("any_hour", "spend_cap", "webhook", "quotes", "watch"),
    )
    top.need("holdings", '"holdings.csv"')
    quotes, cap = top.table("quotes"), top.dollars("spend_cap", "5.00")
    quotes.only("finnhub", "host", "file")
    file = quotes.text("file", '"quotes.csv"', PATH)
    settings = Settings(
        top.text("name", '"family"', r"\w[\w-]{0,63}") or re.sub(r"[^\w-]", "-", path.stem, flags=re.ASCII),
        _universe(top),
        top.duration("cooldown", '"30m"', SECOND, DAY) or usual.cooldown,
        top.duration("expires", '"60m"', MINUTE, DAY) or usual.expires,
        millionths(_percent(top, "drift")) if "drift" in top.values else usual.drift,
        top.flag("any_hour"),
        usual.spend_cap if cap is None else cap,
    )
    found = top.tables("watch") if "watch" in top.values else []
    if len(found) > MAX_WATCHES:
        raise top.error("watch", f"a deck has at most {MAX_WATCHES} watches", "Split it.", "too_large")
    return DeckFile(
        path.resolve(),
        settings,
        path.parent / Path(top.text("holdings", '"holdings.csv"', PATH) or "").expanduser(),
        _model(top, path.parent),
        tuple({each.name: each for each in map(_watch, found)}.values()),
        top.whole("approvers", 1, 1, 9),
        top.duration("every", '"15m"', SECOND, DAY) or 15 * MINUTE,
        path.parent / Path(file).expanduser() if file else None,
        "finnhub" not in quotes.values or quotes.flag("finnhub"),
        quotes.text("host", '"http://127.0.0.1:8080", on this machine', LOOPBACK_URL),
        top.webhook(),
    )


def _percent(table: TomlTable, key: str) -> float:
    text = table.text(key, '"3%"', rf"{NUMBER} ?%") or ""
    if not millionths(text[:-1]):
        raise table.wrong(key, '"3%"')
    return millionths(text[:-1]) / ONE


def _universe(top: TomlTable) -> tuple[str, ...]:
    symbols = [watches.ticker(each) if isinstance(each, str) else None for each in top.items("universe")]
    if not all(symbols) or len(symbols) > MAX_WATCHES:
        raise top.wrong("universe", f'["BND", "VTI"], with at most {MAX_WATCHES}')
    return tuple(filter(None, symbols))


def _watch(table: TomlTable) -> PriceWatch:
    table.only("symbol", "move", "direction", "note")
    table.need("symbol", '"NVDA"')
    table.need("move", '"3%"')
    symbol, move, note = (
        table.text("symbol", '"NVDA"') or "",
        _percent(table, "move"),
        table.text("note", '"..."') or "",
    )
    direction = table.choice("direction", ["either", "up", "down"]) or "either"
    try:
        return watches.watch(symbol, move, direction, note)
    except KestrelError as error:
        raise table.error("symbol", error.reason, error.hint) from None


def _model(top: TomlTable, folder: Path) -> Model:
    given = top.values.get("strategist")
    settings = given if isinstance(given, dict) else {"model": given}
    is_known = str(settings.get("model")).strip().partition(":")[0] in DRAFTERS
    if not is_known or not (model := read_model(top, Tier.STRATEGIST, None, folder)):
        hint = 'Write strategist = "ollama:qwen3:4b", "anthropic:claude-opus-5-5" or "script:FILE".'
        raise top.error("strategist", "a deck needs a model to write its drafts", hint)
    tokens = model.spec.max_tokens if "max_tokens" in settings else max(model.spec.max_tokens, REPLY_TOKENS)
    return evolve(model, spec=evolve(model.spec, max_tokens=tokens))
