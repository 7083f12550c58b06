"""`kestrel tape`: say what a file holds, and give the `[[tape]]` that reads it."""

import json
import re
from pathlib import Path
from typing import Any

from kestrel.pods.tape_settings import as_source, read_tape
from kestrel.tapes.source import Days
from kestrel.tapes.survey import SymbolSurvey, survey
from kestrel.tapes.tape import open_tape
from kestrel.user.aliases import Json
from kestrel.user.toml_table import TomlTable
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.base.units import ONE, SECOND
from kestrel_runtime.market import calendar
from kestrel_runtime.market.splits import undeclared
from kestrel_runtime.spec import Manifest

COUNTS = ("quotes", "trades", "crossed", "stale", "no_bid", "no_ask", "invalid")


def describe(path: str, settings: dict[str, Any], to: Path | None = None) -> Json:
    try:
        return describe_in(Path(), {key: value for key, value in {"path": path, **settings}.items() if value}, to)
    except KestrelError as error:
        raise KestrelError(error.code, error.reason, _as_options(error.hint)) from None


def _as_options(hint: str) -> str:
    """A hint about a `[[tape]]`'s settings, in terms of the command's options."""
    hint = re.sub(r'columns = { (\w+) = (".*?") }', r"--column \1=\2", hint)
    hint = re.sub(r"\b(symbol|timezone|stamp|bar|dates|size) = ", r"--\1 ", hint)
    return re.sub(r",? to its \[\[tape]]", "", hint)


def describe_in(folder: Path, settings: dict[str, Any], to: Path | None = None) -> Json:
    with open_tape([as_source(read_tape(TomlTable(settings)), folder)], Days()) as tape:
        if to:
            from kestrel.tapes.convert import to_parquet

            to_parquet(tape, to)
        notes = tape.notes(named=len(tape.readings) > 1)
        if shut := tape.manifest.closed_days:
            notes.append(f"rows are left out on days when the exchange was shut: {', '.join(map(str, shut))}")
        actions = [(day.day, each) for day in tape.manifest.days for each in day.actions]
        notes += [undeclared(each, day) for day, each in actions if each.is_doubtful]
        return {
            "files": len(tape.readings),
            "formats": sorted({each.format for each in tape.readings.values()} - {""}),
            "symbols": [_as_json(x) | {"has_volume": x.symbol in tape.manifest.with_volume} for x in survey(tape)],
            "notes": notes,
            "block": _block({"path": str(to), **_beyond_rows(tape.manifest)} if to else settings),
        }


def _beyond_rows(tape: Manifest) -> Json:
    """What a converted file cannot say for itself."""
    actions = [(str(day.day), each) for day in tape.days for each in day.actions if not each.is_doubtful]
    return {
        "changes_only": bool(tape.standing) and not any(every for _, every in tape.standing),
        "splits": {day: f"{each.new}:{each.old}" for day, each in actions if each.ratio != 1},
        "dividends": {day: each.dividend / ONE for day, each in actions if each.dividend},
    }


def _as_json(symbol: SymbolSurvey) -> Json:
    return {
        "symbol": symbol.symbol,
        "days": list(map(str, symbol.days)),
        "underlying_rows": symbol.prices,
        "days_without_spot": [str(day) for day in symbol.days if day not in symbol.priced_days],
        "contracts": len(symbol.contracts),
        "expiries": list(map(str, symbol.expiries)),
        "interval_s": symbol.interval and symbol.interval / SECOND,
        **{name: symbol.counts[name] for name in COUNTS},
        "gaps": symbol.gap_count,
        "longest_gaps": [[calendar.local(each).isoformat() for each in (gap.start, gap.end)] for gap in symbol.gaps],
    }


def _block(settings: dict[str, Any]) -> str:
    def toml(value: Any) -> str:
        if isinstance(value, dict):
            return "{ " + ", ".join(f"{toml(key)} = {toml(each)}" for key, each in value.items()) + " }"
        return json.dumps(value, ensure_ascii=False)

    return "\n".join(["[[tape]]", *(f"{key} = {toml(value)}" for key, value in settings.items() if value)])
