"""JSON. A row is an object of the innermost list, with all that surrounds it. A column is a dotted path."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from kestrel.tapes.containers.table import SMALL, TIGHTEST, Table, check_packing, check_size, opener
from kestrel.tapes.source import FileSource
from kestrel_runtime.base.refusal import KestrelError

MAX_BYTES, MAX_COLUMNS = 250_000_000, 200
MAX_VALUES, MAX_OBJECTS = 12_000_000, 2_000_000


def read(path: Path, name: str, source: FileSource) -> Table:
    with opener(path)(path, "rb") as file:
        content = file.read(min(MAX_BYTES, max(SMALL, TIGHTEST * path.stat().st_size)) + 1)
    check_size(name, len(content), MAX_BYTES)
    check_packing(name, path.stat().st_size, len(content))
    if content.count(b",") > MAX_VALUES or content.count(b"{") + content.count(b"[") > MAX_OBJECTS:
        raise _too_many(name)
    document = json.loads(content, parse_float=str, parse_int=str, parse_constant=str)
    rows, values = [], 0
    for row in _rows(_by_symbol(document), "", {}):
        rows.append(row)
        if (values := values + len(row)) > MAX_VALUES:
            raise _too_many(name)
    if not rows:
        raise KestrelError("empty_tape", f"{name} has no rows", "A JSON tape needs a list of objects.")
    columns = dict.fromkeys((key for row in rows for key in row), pl.String)
    _check_width(columns)
    if len(rows) * len(columns) > 4 * MAX_VALUES:
        raise _too_many(name)
    paged = ("it is one page of a longer reply",) if {"next_url", "next_page_token"} & columns.keys() else ()
    adjusted = ("its prices are adjusted for later splits",) if rows[0].get("adjusted") == "True" else ()
    return Table(pl.LazyFrame(rows, columns), notes=paged + adjusted)


def _too_many(name: str) -> KestrelError:
    reason = f"{name} holds over {MAX_VALUES:,} values or {MAX_OBJECTS:,} objects"
    return KestrelError("too_large", reason, "Split it, or save it as CSV.")


def _by_symbol(document: Any) -> Any:
    """Alpaca lists several symbols' bars under their names."""
    if isinstance(document, dict) and isinstance(bars := document.get("bars"), dict):
        lists = ((symbol, own) for symbol, own in bars.items() if isinstance(own, list))
        return document | {"bars": [{"symbol": x, **bar} for x, own in lists for bar in own if isinstance(bar, dict)]}
    return document


def _rows(node: Any, prefix: str, around: dict[str, str]) -> Iterator[dict[str, str]]:
    if isinstance(node, list):
        for each in node:
            yield from _rows(each, prefix, around)
        return
    if not isinstance(node, dict):
        raise ValueError("a row is not an object")
    fields = dict(_flat(node, prefix))
    row = around | {key: str(value) for key, value in fields.items() if isinstance(value, str | bool)}
    lists = {key: value for key, value in fields.items() if _holds_rows(key, value)}
    _check_width(row)
    if not lists:
        yield row
    for key, value in lists.items():
        yield from _rows(value, f"{key}.", row)


def _flat(node: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(f"{prefix}{key}", value)]


def _holds_rows(key: str, value: Any) -> bool:
    return isinstance(value, list) and (isinstance(value[0], dict) if value else key.endswith(("data", "results")))


def _check_width(columns: dict[str, Any]) -> None:
    if len(columns) > MAX_COLUMNS:
        raise ValueError(f"it has over {MAX_COLUMNS} different fields")
