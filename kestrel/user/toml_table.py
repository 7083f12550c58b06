"""One table of a pod file, read key by key. A wrong key or value is named, with its line."""

import math
import re
import tomllib
from collections.abc import Collection
from datetime import date, datetime
from pathlib import Path
from typing import Any

from attrs import frozen

from kestrel.user.text_files import read_text
from kestrel_runtime.base.refusal import KestrelError, suggest
from kestrel_runtime.base.units import HOUR, MILLISECOND, MINUTE, ONE, SECOND, Micro, Ns, Usd, millionths

MOST_DOLLARS = 10**9
TIME_UNITS = {"ms": MILLISECOND, "s": SECOND, "m": MINUTE, "h": HOUR}
NUMBER = r"(\d{1,9}(?:\.\d{1,6})?|\.\d{1,6})"
MOST_PARTS = 64
_DEEP_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MOST_PARTS}}}""")


@frozen
class TomlTable:
    values: dict[str, Any]
    file: str
    lines: list[str]
    start: int = 0
    """The line that opens the table, counted from zero."""

    def line_of(self, key: str) -> int:
        pattern = re.compile(rf"""(^|[{{,.\[])\s*["']?{re.escape(key)}["']?\s*[=.\]]""")
        return next((at for at in range(self.start, len(self.lines)) if pattern.search(self.lines[at])), self.start)

    def error(self, key: str, reason: str, hint: str, code: str = "bad_value") -> KestrelError:
        line = self.line_of(key) if key in self.values else self.start
        return KestrelError(code, f"{self.file}:{line + 1}: {reason}", hint)

    def only(self, *keys: str) -> None:
        for key in self.values:
            if key not in keys:
                raise self.error(key, f"there is no setting called {key} here", suggest(key, keys), "unknown_key")

    def need(self, key: str, example: str) -> None:
        if key not in self.values:
            raise self.error(key, f"{key} is missing", f"Add {key} = {example}.", "missing_key")

    def wrong(self, key: str, example: str) -> KestrelError:
        return self.error(key, f"{key} cannot be {str(self.values[key])[:60]!r}", f"Write it as {key} = {example}.")

    def table(self, key: str) -> "TomlTable":
        if not isinstance(values := self.values.get(key, {}), dict):
            raise self.wrong(key, "{ ... }")
        return TomlTable(values, self.file, self.lines, self.line_of(key) if values else self.start)

    def tables(self, key: str) -> list["TomlTable"]:
        found = self.values.get(key, [])
        if not found or not isinstance(found, list) or not all(isinstance(each, dict) for each in found):
            raise self.error(key, f"this needs at least one [[{key}]]", "Note the double brackets.", "missing_key")
        opening = re.compile(rf"\s*\[\[\s*{key}\s*\]\]")
        starts = [at for at, line in enumerate(self.lines) if opening.match(line)]
        starts = starts if len(starts) == len(found) else [self.line_of(key)] * len(found)
        return [TomlTable(values, self.file, self.lines, start) for values, start in zip(found, starts, strict=True)]

    def text(self, key: str, example: str, pattern: str = r"(?s).*") -> str | None:
        value = self.values.get(key)
        if value is not None and not (isinstance(value, str) and re.fullmatch(pattern, value.strip(), re.ASCII)):
            raise self.wrong(key, example)
        return None if value is None else str(value).strip()

    def webhook(self, key: str = "webhook") -> str | None:
        try:
            return self.text(key, "", r"https://\S+|http://(127\.0\.0\.1|localhost)(:\d+)?(/\S*)?")
        except KestrelError:  # which would repeat the address, and that is a secret
            raise self.error(key, f"that is not a {key}'s address", "It starts with https://.") from None

    def choice(self, key: str, choices: Collection[str]) -> Any:
        value = self.text(key, f'"{next(iter(choices))}"')
        if value is not None and value.lower() not in choices:
            raise self.error(key, f"{key} cannot be {value!r}", suggest(value, choices))
        return value and value.lower()

    def whole(self, key: str, default: int, least: int = 0, most: int = 2**32 - 1) -> int:
        value = self.values.get(key, default)
        if type(value) is not int or not least <= value <= most:
            raise self.wrong(key, f"a whole number from {least} to {most}")
        return value

    def flag(self, key: str) -> bool:
        if not isinstance(value := self.values.get(key, False), bool):
            raise self.wrong(key, "true")
        return value

    def dollars(self, key: str, example: str, zero: bool = True) -> Usd | None:
        if (value := self.values.get(key)) is None:
            return None
        if type(value) not in (int, float) or not 0 <= value <= MOST_DOLLARS or math.isnan(value):
            raise self.wrong(key, example)
        if not (amount := millionths(value)) and not zero:
            raise self.wrong(key, example)
        return amount

    def risk(self, key: str) -> Micro | None:
        value = self.text(key, '"1R"', rf"{NUMBER} ?[rR]")
        if value is not None and not millionths(value[:-1]):
            raise self.wrong(key, '"1R"')
        return None if value is None else millionths(value[:-1])

    def duration(self, key: str, example: str, least: Ns = 0, most: Ns = 6 * HOUR) -> Ns | None:
        if (value := self.text(key, example, pattern := rf"(?i){NUMBER} ?(ms|s|m|h)")) is None:
            return None
        number, unit = re.findall(pattern, value)[0]
        if not least <= (length := millionths(number) * TIME_UNITS[unit.lower()] // ONE) <= most:
            raise self.wrong(key, example)
        return length

    def day(self, key: str, value: object) -> date:
        try:
            day = date.fromisoformat(value) if isinstance(value, str) else value
        except ValueError:
            day = None
        if not isinstance(day, date) or isinstance(day, datetime) or not 1990 <= day.year < 2100:
            raise self.error(key, f"{value} is not a date", "Write dates as 2026-07-30.")
        return day

    def items(self, key: str) -> list[Any]:
        """A list, where one item may stand without its brackets."""
        value = self.values.get(key, [])
        return value if isinstance(value, list) else [value]


def read_toml(path: Path) -> TomlTable:
    if _DEEP_KEY.search(text := read_text(path)):  # tomllib takes memory by the square of its parts
        raise KestrelError(
            "too_large", f"{path} has a key of over {MOST_PARTS} dotted parts", "No setting has more than 4."
        )
    try:
        return TomlTable(tomllib.loads(text), str(path), text.split("\n"))
    except (ValueError, RecursionError) as error:
        hint = 'Text goes in straight quotes, as in budget = "1R". A Windows path goes in single quotes.'
        raise KestrelError("bad_toml", f"{path} is not valid TOML: {error}", hint) from None
