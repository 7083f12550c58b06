"""A pod file, resolved."""

import re
from collections.abc import Iterable
from datetime import date
from pathlib import Path

from attrs import evolve, frozen

from kestrel.models.settings import Model, read_model
from kestrel.pods.imports import Linker
from kestrel.pods.live_settings import KEYS as LIVE_KEYS
from kestrel.pods.live_settings import Live, read_live
from kestrel.pods.tape_settings import TICKER, source
from kestrel.tapes.source import Days, Source
from kestrel.user.toml_table import NUMBER, TomlTable, read_toml
from kestrel_runtime.base.refusal import suggest
from kestrel_runtime.base.units import MILLISECOND, MINUTE, ONE, Ns, Usd, dollars, millionths
from kestrel_runtime.lang import statements as s
from kestrel_runtime.lang.errors import LanguageError
from kestrel_runtime.lang.parse import MAX_TEXT, parse
from kestrel_runtime.lang.printer import keyword, show
from kestrel_runtime.spec import BookSpec, Discipline, FillSpec, FloorSlack, PodSpec, Tier
from kestrel_runtime.state.guidance import BUILT_IN_VIEWS

MAX_BOOKS = 10_000
NAME = r"\w[\w-]{0,63}"

# How long before the close a broker's customers must be out of what expires that day.
# Alpaca's forced sales are reported from 15:00, so its pods start closing five minutes before that.
BROKER_CUTOFFS = {"alpaca": 65 * MINUTE, "ibkr": 15 * MINUTE}
STANDING = (s.PlanDef, s.ViewDef, s.WakeDef, s.Brief, s.Regime, s.Mandate)


@frozen
class PodFile:
    path: Path
    spec: PodSpec
    sources: tuple[Source, ...]
    days: Days
    statements: dict[str, list[s.Statement]]
    """Each Book's, as they were read, so that a fault can be shown where it was written."""
    tables: dict[str, TomlTable]
    models: dict[tuple[str | None, Tier], Model]
    grades: tuple[s.GradeDef, ...]
    trained_until: dict[str, date]
    """By model, as the pod names it."""
    live: Live | None = None
    """`spec` is always the sim, which is what is graded."""


def load_pod(path: Path) -> PodFile:
    top = read_toml(path)
    top.only(
        *("name", "r_usd", "budget", "day_loss", "start", "end", "skip", "expiry_cutoff", "broker", "floor_slack"),
        *("tape", "fills", "book", "pm", "spend_cap", "show_date", "approval_window", "trained_until"),
        *LIVE_KEYS,
    )
    top.need("r_usd", "1000")
    r = top.dollars("r_usd", "1000", zero=False) or 0
    linker, tables, books = Linker(), {}, []
    statements: dict[str, list[s.Statement]] = {}
    grades: dict[s.GradeDef, None] = {}
    models = _models(top, None, path.parent, Tier.PM)
    if len(found := top.tables("book")) > MAX_BOOKS:
        raise top.error("book", f"a pod has at most {MAX_BOOKS:,} Books", "Split it.", "too_large")
    for table in found:
        book = _book(table, r)
        if book.name in statements:
            raise table.error("name", f"two Books are called {book.name}", "Rename one of them.")
        written = _statements(table, path.parent, linker)
        statements[book.name], tables[book.name] = [each for each in written if isinstance(each, STANDING)], table
        grades |= {each: None for each in written if isinstance(each, s.GradeDef)}
        own = _models(table, book.name, path.parent, Tier.STRATEGIST, Tier.WATCHER)
        _check_views(table, own.values(), statements[book.name])
        models |= own
        tiers = tuple(model.spec for model in own.values())
        books.append(evolve(book, plans=_as_turn(table, statements[book.name]), tiers=tiers))
    allocated = sum(book.budget for book in books)
    if (budget := _money(top, "budget", r) or allocated) < allocated:
        reason = f"the Books' budgets add up to {dollars(allocated)}, and the Pod's is {dollars(budget)}"
        raise top.error("budget", reason, "Raise the Pod's budget, or lower a Book's.", "over_envelope")
    name = top.text("name", '"desk"', NAME) or re.sub(r"[^\w-]", "-", path.stem, flags=re.ASCII)
    spec = PodSpec(
        name,
        r,
        budget,
        tuple(books),
        "sim",
        _money(top, "day_loss", r),
        _fills(top.table("fills")),
        _cutoff(top),
        _slack(top),
    )
    pm, cap = models.get((None, Tier.PM)), top.dollars("spend_cap", "5.00")
    _check_views(top, filter(None, [pm]), [])
    spec = evolve(
        spec,
        pm=pm.spec if pm else None,
        spend_cap=spec.spend_cap if cap is None else cap,
        show_date=top.flag("show_date"),
        broker=top.choice("broker", BROKER_CUTOFFS),
        approval_window=top.duration("approval_window", '"5m"', MINUTE) or spec.approval_window,
    )
    live = read_live(top, spec)
    has_tape = "tape" in top.values or not live or live.feed == "tape"
    sources = tuple(source(table, path.parent) for table in (top.tables("tape") if has_tape else ()))
    cutoffs = top.table("trained_until")
    trained = {model: cutoffs.day(model, value) for model, value in cutoffs.values.items()}
    return PodFile(path, spec, sources, _days(top, spec), statements, tables, models, tuple(grades), trained, live)


def _money(table: TomlTable, key: str, r: Usd) -> Usd | None:
    risk = table.risk(key)
    return risk and risk * r // ONE


def _book(table: TomlTable, r: Usd) -> BookSpec:
    table.only(
        "name",
        "budget",
        "coverage",
        "plans",
        "text",
        "rearm",
        "day_loss",
        "strategist",
        "watcher",
        "escalations",
        "strategist_only",
        "approval",
    )
    for key, example in (("name", '"momentum"'), ("budget", '"1R"'), ("coverage", '["SPY"]')):
        table.need(key, example)
    symbols = table.items("coverage")
    if not symbols or not all(isinstance(each, str) and re.fullmatch(TICKER, each.strip()) for each in symbols):
        raise table.wrong("coverage", '["SPY", "QQQ"]')
    return BookSpec(
        table.text("name", '"momentum", with letters, digits and dashes', NAME) or "",
        _money(table, "budget", r) or 0,
        tuple(dict.fromkeys(each.strip().upper() for each in symbols)),
        rearm=table.choice("rearm", ["daily", "once"]) or "daily",
        day_loss=_money(table, "day_loss", r),
        approval=table.flag("approval"),
        escalations=_discipline(table.table("escalations")),
        strategist_only=table.flag("strategist_only"),
    )


def _discipline(table: TomlTable) -> Discipline:
    table.only("per_day", "cooldown", "confidence")
    usual, cooldown, confidence = Discipline(), table.duration("cooldown", '"30m"'), table.dollars("confidence", "0.5")
    if confidence and confidence > ONE:
        raise table.wrong("confidence", "0.5")
    return Discipline(
        table.whole("per_day", usual.per_day, most=1000),
        usual.cooldown if cooldown is None else cooldown,
        usual.confidence if confidence is None else confidence,
    )


def _models(table: TomlTable, book: str | None, folder: Path, *tiers: Tier) -> dict[tuple[str | None, Tier], Model]:
    return {(book, tier): model for tier in tiers if (model := read_model(table, tier, book, folder))}


def _check_views(table: TomlTable, models: Iterable[Model], statements: list[s.Statement]) -> None:
    for model in models:
        views = [*BUILT_IN_VIEWS, *(each.name for each in statements if isinstance(each, s.ViewDef))]
        if model.spec.view not in views:
            raise table.error(
                model.spec.tier, f"there is no View called {model.spec.view}", suggest(model.spec.view, views)
            )


def _statements(table: TomlTable, folder: Path, linker: Linker) -> list[s.Statement]:
    file, inline = table.text("plans", '"momentum.kestrel"', r"[^\n\0]+"), table.text("text", '"""PLAN ..."""')
    if file and inline is not None:
        raise table.error("text", "a Book takes plans or text, and not both", "IMPORT the file's Plans in the text.")
    if file:
        found = linker.file(folder / Path(file).expanduser())
    else:
        opening = table.line_of("text") if inline else 0
        starts_below = inline and "\n" in inline and table.lines[opening].rstrip().endswith(('"""', "'''"))
        first = opening + (2 if starts_below else 1)
        found = linker.program(parse(table.values.get("text", ""), table.file, first), folder)
    return standing(found)


def standing(found: list[s.Statement]) -> list[s.Statement]:
    for statement in found:
        if statement.book or not isinstance(statement, (*STANDING, s.GradeDef)):
            what = "a Book's prefix" if statement.book else keyword(type(statement))
            hint = f"They may hold {', '.join(map(keyword, STANDING))}."
            raise LanguageError("misplaced", f"{what} has no place in a Book's Plans", hint, statement.place)
    return found


def _as_turn(table: TomlTable, statements: list[s.Statement]) -> str:
    text = "\n".join(map(show, statements))
    if len(text) > MAX_TEXT:
        raise table.error("plans", f"this Book's Plans are over {MAX_TEXT:,} characters", "Split it.", "too_large")
    return text


def _fills(table: TomlTable) -> FillSpec:
    table.only("model", "latency", "fee", "stale_after", "spread")
    given = {
        "model": table.choice("model", s.FILL_MODELS),
        "latency": table.duration("latency", '"100ms"', most=10 * MINUTE),
        "fee": table.dollars("fee", "0.65"),
        "stale_after": table.duration("stale_after", '"2m"', least=MILLISECOND),
        "spread": table.dollars("spread", "0.02"),
    }
    return FillSpec(**{key: value for key, value in given.items() if value is not None})


def _cutoff(top: TomlTable) -> Ns:
    broker, own = top.choice("broker", BROKER_CUTOFFS), top.duration("expiry_cutoff", '"15m"', MINUTE, 180 * MINUTE)
    return max(own or 0, BROKER_CUTOFFS[broker]) if broker else own or 15 * MINUTE


def _slack(top: TomlTable) -> FloorSlack:
    if isinstance(top.values.get("floor_slack"), str):
        percent = top.text("floor_slack", '"2%" or 0.05', rf"{NUMBER}%") or ""
        return FloorSlack(min(millionths(percent[:-1]), 100 * ONE), 0)
    fixed = top.dollars("floor_slack", '"2%" or 0.05')
    return FloorSlack() if fixed is None else FloorSlack(0, fixed)


def _days(top: TomlTable, spec: PodSpec) -> Days:
    start, end = (top.day(key, top.values[key]) if key in top.values else None for key in ("start", "end"))
    if start and end and start > end:
        raise top.error("end", f"end ({end}) is before start ({start})", "Swap them.")
    return Days(start, end, frozenset(top.day("skip", each) for each in top.items("skip")), frozenset(spec.coverage))
