"""What a deck file may say, and the file resolved."""

from pathlib import Path
from typing import Annotated, Literal

from attrs import evolve, field, frozen

from kestrel.models.providers import PROVIDERS, Model
from kestrel.models.settings import as_table, read_model
from kestrel.user.forms import LOOPBACK, NAME, ONE_LINE, PERCENT, WEBHOOK, Form, duration, name_of, number, text, whole
from kestrel.user.schema import Schema, tables
from kestrel.user.toml_table import Setting, read_toml
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.base.units import DAY, MINUTE, ONE, SECOND, Micro, Ns, Usd
from kestrel_runtime.deck import watches
from kestrel_runtime.deck.events import PriceWatch
from kestrel_runtime.deck.state import MAX_WATCHES, Settings
from kestrel_runtime.spec import Tier

REPLY_TOKENS = 2000
TOO_MANY_WATCHES = f"a deck has at most {MAX_WATCHES} watches"
USUAL = Settings("")


def _universe(setting: Setting) -> tuple[str | None, ...] | None:
    symbols = tuple(watches.ticker(each) if isinstance(each, str) else None for each in setting.items())
    return symbols if all(symbols) and len(symbols) <= MAX_WATCHES else None


@frozen(kw_only=True)
class QuotesTable(Schema):
    finnhub: bool = True
    host: Annotated[str | None, LOOPBACK] = None
    file: Annotated[str | None, text('"quotes.csv"', ONE_LINE)] = None


@frozen(kw_only=True)
class WatchTable(Schema):
    symbol: Annotated[str, text('"NVDA"')]
    move: Annotated[Micro, PERCENT]
    direction: Literal["either", "up", "down"] = "either"
    note: Annotated[str, text('"..."')] = ""


@frozen(kw_only=True)
class DeckTable(Schema):
    name: Annotated[str | None, text('"family"', NAME)] = None
    holdings: Annotated[str, text('"holdings.csv"', ONE_LINE)]
    strategist: Setting | None = None
    """Its keys are in models/settings.py."""
    universe: Annotated[tuple[str, ...], Form(f'["BND", "VTI"], with at most {MAX_WATCHES}', _universe)] = ()
    approvers: Annotated[int, whole(1, 9)] = 1
    every: Annotated[Ns, duration('"15m"', SECOND, DAY)] = 15 * MINUTE
    cooldown: Annotated[Ns, duration('"30m"', SECOND, DAY)] = USUAL.cooldown
    expires: Annotated[Ns, duration('"60m"', MINUTE, DAY)] = USUAL.expires
    drift: Annotated[Micro, PERCENT] = USUAL.drift
    any_hour: bool = False
    spend_cap: Annotated[Usd, number("5.00")] = USUAL.spend_cap
    webhook: Annotated[str | None, WEBHOOK] = field(default=None, repr=False)
    quotes: QuotesTable = field(factory=QuotesTable)
    watch: Annotated[tuple[WatchTable, ...], tables(WatchTable.read, MAX_WATCHES, TOO_MANY_WATCHES)] = ()


@frozen
class DeckFile:
    path: Path
    table: DeckTable
    settings: Settings
    holdings: Path
    quotes: Path | None
    model: Model
    watches: tuple[PriceWatch, ...]

    @property
    def bus(self) -> Path:
        """By the file's own name, and by nothing in it."""
        return self.path.with_suffix(".kestrel.db")


def load_deck(path: Path) -> DeckFile:
    if "book" in (table := read_toml(path)).values:
        raise KestrelError("not_a_deck", f"{path} is a pod, and not a deck", "`kestrel init --deck` writes a deck.")
    deck = DeckTable.read(table)
    name = deck.name or name_of(path)
    settings = Settings(name, deck.universe, deck.cooldown, deck.expires, deck.drift, deck.any_hour, deck.spend_cap)
    holdings = path.parent / Path(deck.holdings).expanduser()
    quotes = path.parent / Path(deck.quotes.file).expanduser() if deck.quotes.file else None
    model, watches = _model(deck, path.parent), {each.name: each for each in map(_watch, deck.watch)}
    return DeckFile(path.resolve(), deck, settings, holdings, quotes, model, tuple(watches.values()))


def _watch(watch: WatchTable) -> PriceWatch:
    try:
        return watches.watch(watch.symbol, watch.move / ONE, watch.direction, watch.note)
    except KestrelError as error:
        raise watch.source.error("symbol", error.reason, error.hint) from None


def _model(deck: DeckTable, folder: Path) -> Model:
    drafters = {name: each for name, each in PROVIDERS.items() if each.may_draft}
    settings = as_table(deck.strategist).values if deck.strategist else {}
    if not deck.strategist or str(settings.get("model")).strip().partition(":")[0] not in drafters:
        *others, last = (f'"{name}:{each.example}"' for name, each in drafters.items())
        hint = f"Write strategist = {', '.join(others)} or {last}."
        raise deck.source.error("strategist", "a deck needs a model to write its drafts", hint)
    model = read_model(deck.strategist, Tier.STRATEGIST, None, folder)
    tokens = model.spec.max_tokens if "max_tokens" in settings else max(model.spec.max_tokens, REPLY_TOKENS)
    return evolve(model, spec=evolve(model.spec, max_tokens=tokens))
