"""Dates and times as American brokers write them, and what a file says about its own."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time, tzinfo
from zoneinfo import ZoneInfo

from attrs import frozen

from kestrel.decks.files.sheet import Sheet, SheetLine, SheetTable
from kestrel_runtime.base.units import MINUTE, SECOND, Ns
from kestrel_runtime.market.calendar import NEW_YORK, end_of

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
ZONES = {
    r"E[SD]?T|Eastern|New York|NY": "America/New_York",
    r"C[SD]?T|Central": "America/Chicago",
    r"M[SD]?T|Mountain": "America/Denver",
    r"P[SD]?T|Pacific": "America/Los_Angeles",
    r"CES?T": "Europe/Paris",
    r"Z|UTC|GMT": "UTC",
}

_MONTH = rf"(?P<m>{'|'.join(MONTHS)})[a-z]*\.?"
_DATES = (
    r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
    r"(?P<y>20\d\d)(?P<m>\d\d)(?P<d>\d\d)",
    r"(?P<m>\d\d?)[-/](?P<d>\d\d?)[-/](?P<y>\d{4}|\d\d)",
    rf"{_MONTH}[- ](?P<d>\d\d?)(st|nd|rd|th)?[-, ]+(?P<y>\d{{4}})",
    rf"(?P<d>\d\d?)[- ]{_MONTH}[-, ]+(?P<y>\d{{4}}|\d\d)",
)
_TIME = (
    r"(?P<H>\d\d?)(?=:\d\d|\d{4}\b| ?[ap]\.?m)(:?(?P<M>\d\d))?(:?(?P<S>\d\d)(\.\d+)?)?"
    r" ?((?P<half>[ap])\.?m\b\.?)? ?(?P<zone>[^,]*?)"
)
_DAY = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_FORMS = [
    re.compile(form, re.I | re.ASCII)
    for each in _DATES
    for form in (rf"{_DAY}{each}(([,; T]+| at ){_TIME}| (ET|E[SD]T))?", rf"{_TIME}(,| on)? {each}")
]
_MADE = r"(?:date downloaded|downloaded|(?:when)?generated|exported)(?: at| on)?"
_AS_OF = r"as[ -]of(?: date)?"


@frozen
class Moment:
    day: date
    """In New York."""
    start: Ns | None
    """None for a date alone."""
    end: Ns


def moment(text: str) -> Moment | None:
    """With the month first, and in New York unless it names a zone."""
    text = " ".join(text[:100].split()).strip(" .,")
    if not (found := next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)):
        return None
    try:
        month = int(found["m"]) if found["m"].isdigit() else MONTHS.index(found["m"].lower()) + 1
        day = date(int(found["y"]) + (2000 if len(found["y"]) == 2 else 0), month, int(found["d"]))
        if not 1970 < day.year < 2200:
            return None
        hour = int(found["H"] or 0)
        hour = hour % 12 + 12 * (found["half"].lower() == "p") if found["half"] else hour
        clock = time(hour, int(found["M"] or 0), int(found["S"] or 0))
        # A spreadsheet writes a date alone as midnight.
        if clock == time() and not found["zone"]:
            return Moment(day, None, end_of(day))
        exact = datetime.combine(day, clock, _zone(found["zone"]))
    except (ValueError, LookupError, OSError):
        return None
    start = int(exact.timestamp()) * SECOND
    return Moment(exact.astimezone(NEW_YORK).date(), start, start + (SECOND if found["S"] else MINUTE) - 1)


def required(line: SheetLine, text: str) -> Moment:
    if found := moment(text):
        return found
    hint = "Write dates as 2026-07-30 or 07/30/2026, and times as 14:30 or 14:30 -05:00."
    raise line.error(f"its date is {text[:40]!r}", hint)


def as_of(sheet: Sheet, tables: Sequence[SheetTable]) -> Ns | None:
    """The end of the moment that those tables are from. A line that a person typed outranks the broker's."""
    typed = [required(note, text).end for note, text in _after(sheet, rf"^[#\s]*{_AS_OF}") if len(text) < 50]
    if stated := typed or _stated(sheet, _AS_OF):
        return max(stated)
    dated = [each.end for each in _column(tables, "as of")] or [end_of(span[1]) for span in [period(sheet)] if span]
    # A report on today cannot know more than there was when it was made.
    return min((max(each) for each in (dated, _stated(sheet, _MADE)) if each), default=None)


def made(sheet: Sheet) -> Ns | None:
    return max(_stated(sheet, _MADE) or _stated(sheet, _AS_OF), default=None)


def period(sheet: Sheet) -> tuple[date, date] | None:
    spans = [re.split(r"(?i) (?:-|\N{EN DASH}|to|through) ", text) for _, text in _after(sheet, "period|from|date")]
    spans = [each for each in spans if len(each) == 2] + [[text] for _, text in _after(sheet, "^period")]
    ends = [[moment(each) for each in span] for span in spans]
    days = [each.day for span in ends if all(span) for each in span if each]
    days = days or [each.day for column in ("from", "to") for each in _column(sheet.tables, column)]
    return (min(days), max(days)) if days else None


def _after(sheet: Sheet, label: str) -> Iterator[tuple[SheetLine, str]]:
    """What follows the label in each note that has it."""
    pattern = re.compile(rf"(?i)(?<![a-z])(?:{label})\b[:, ]+(?:from )?(.*)")
    return ((note, found[1]) for note in sheet.notes if (found := pattern.search(note.whole)))


def _stated(sheet: Sheet, label: str) -> list[Ns]:
    """A disclaimer may use the same words, so what is no date is passed over."""
    texts = (re.split(r"(?i) from |, (?=[a-z])(?![a-z]+\.?[- ]\d)", text)[0] for _, text in _after(sheet, label))
    return [found.end for text in texts if (found := moment(text))]


def _column(tables: Sequence[SheetTable], column: str) -> list[Moment]:
    cells = {row.text(column) for table in tables if table.has(column) for row in table.every}
    return [found for cell in cells if (found := moment(cell))]


def _zone(name: str | None) -> tzinfo:
    name = re.sub(r"(?i) time$", "", (name or "ET").strip("() "))
    if offset := re.fullmatch(r"(?:UTC|GMT)? ?([+-])(\d\d?):?(\d\d)?", name):
        return datetime.strptime(f"{offset[1]}{offset[2]:0>2}{offset[3] or '00'}", "%z").tzinfo or UTC
    return ZoneInfo(next((zone for said, zone in ZONES.items() if re.fullmatch(said, name, re.I)), name))
