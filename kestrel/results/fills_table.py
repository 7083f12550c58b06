"""A run's fills as a table."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from typing import Any

COLUMNS = {
    **dict.fromkeys(["ts", "book", "plan", "symbol", "side"], str),
    **{"qty": int, "price": float, "reason": str, "quote_age": float},
    **dict.fromkeys(["tier", "model", "version"], str),
}


def rows(fills: Iterable[Mapping[str, Any]]) -> list[list[object]]:
    return [[{**fill, **fill["authored_by"]}[name] for name in COLUMNS] for fill in fills]


def as_csv(fills: Iterable[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([list(COLUMNS), *(map(_defused, row) for row in rows(fills))])
    return text.getvalue()


def _defused(cell: object) -> object:
    """A spreadsheet runs what looks like a formula, and may split cells at a semicolon or a tab."""
    return re.sub(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])", r"\1'", cell) if isinstance(cell, str) else cell
