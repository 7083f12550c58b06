"""The forms that a setting's value may take. A schema gives each field one, as in `Annotated[Ns, duration('"2s"')]`."""

import re
from collections.abc import Callable, Collection
from datetime import date, datetime
from pathlib import Path
from typing import Any, NamedTuple

from kestrel.user.toml_table import Setting
from kestrel_runtime.base.refusal import suggest
from kestrel_runtime.base.units import HOUR, MILLISECOND, MINUTE, ONE, SECOND, Micro, Ns, Usd, millionths

MOST_DOLLARS = 10**9
TIME_UNITS = {"ms": MILLISECOND, "s": SECOND, "m": MINUTE, "h": HOUR}
NUMBER = r"(\d{1,9}(?:\.\d{1,6})?|\.\d{1,6})"
NAME, ONE_LINE = r"\w[\w-]{0,63}", r"[^\n\0]+"


class Form(NamedTuple):
    example: str
    """As TOML. It is shown when the setting is missing or wrong."""
    parse: Callable[[Setting], Any]
    """Gives None for a value that is wrong, unless it has more to say than the example."""

    def read(self, setting: Setting) -> Any:
        if (value := self.parse(setting)) is None:
            raise setting.wrong(self.example)
        return value


def matching(pattern: str, value: object) -> re.Match[str] | None:
    return re.fullmatch(pattern, value.strip(), re.ASCII) if isinstance(value, str) else None


def name_of(path: Path) -> str:
    """For a file that gives no `name`."""
    return re.sub(r"[^\w-]", "-", path.stem, flags=re.ASCII)


def text(example: str, pattern: str = r"(?s).*") -> Form:
    return Form(example, lambda setting: setting.value.strip() if matching(pattern, setting.value) else None)


def choice(choices: Collection[str]) -> Form:
    def parse(setting: Setting) -> str | None:
        if not isinstance(setting.value, str):
            return None
        if (word := setting.value.strip()).lower() not in choices:
            raise setting.error(f"{setting.key} cannot be {word!r}", suggest(word, choices))
        return word.lower()

    return Form(f'"{next(iter(choices))}"', parse)


def whole(least: int = 0, most: int = 2**32 - 1) -> Form:
    def parse(setting: Setting) -> int | None:
        return setting.value if type(setting.value) is int and least <= setting.value <= most else None

    return Form(f"a whole number from {least} to {most}", parse)


def number(example: str, zero: bool = True, most: int = MOST_DOLLARS) -> Form:
    """In millionths: dollars, or a fraction."""

    def parse(setting: Setting) -> Usd | None:
        if type(setting.value) not in (int, float) or not 0 <= setting.value <= most:
            return None
        return millionths(setting.value) or (0 if zero else None)

    return Form(example, parse)


def _counted_in(unit: str, example: str) -> Form:
    def parse(setting: Setting) -> Micro | None:
        found = matching(rf"{NUMBER} ?{unit}", setting.value)
        return millionths(found[1]) or None if found else None

    return Form(example, parse)


def duration(example: str, least: Ns = 0, most: Ns = 6 * HOUR) -> Form:
    def parse(setting: Setting) -> Ns | None:
        if not (found := matching(rf"(?i){NUMBER} ?(ms|s|m|h)", setting.value)):
            return None
        length = millionths(found[1]) * TIME_UNITS[found[2].lower()] // ONE
        return length if least <= length <= most else None

    return Form(example, parse)


def _day(setting: Setting) -> date:
    try:
        day = date.fromisoformat(setting.value) if isinstance(setting.value, str) else setting.value
    except ValueError:
        day = None
    if not isinstance(day, date) or isinstance(day, datetime) or not 1990 <= day.year < 2100:
        raise setting.error(f"{setting.value} is not a date", "Write dates as 2026-07-30.")
    return day


def _webhook(setting: Setting) -> str:
    """The address is a secret, so a wrong one is not repeated."""
    if not (found := matching(r"https://\S+|http://(127\.0\.0\.1|localhost)(:\d+)?(/\S*)?", setting.value)):
        raise setting.error(f"that is not a {setting.key}'s address", "It starts with https://.")
    return found[0]


FLAG = Form("true", lambda setting: setting.value if isinstance(setting.value, bool) else None)
DATE, WEBHOOK = Form("2026-07-30", _day), Form('"https://..."', _webhook)
RISK, PERCENT = _counted_in("[rR]", '"1R"'), _counted_in("%", '"3%"')
LOOPBACK = text('"http://127.0.0.1:8080", on this machine', r"https?://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?/?")
"""For a host that is sent a key. A file may come from someone else, and must not send that to another machine."""
