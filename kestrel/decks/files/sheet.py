"""A CSV as a broker exports it: any number of tables, with titles above them and disclaimers below."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from attrs import Factory, evolve, frozen

from kestrel.decks.files.columns import places
from kestrel.user.text_files import read_text
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.base.units import Micro, millionths

HEADER_WITHIN = 50
BLANKS = ("", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "n/a", "na", "none", "null")
LEVELS = ("order", "execution", "trade", "detail", "summary", "lot")
"""A table may list the same things at several of these. The first that it has is read."""

_END = "end of the file"
_FIGURE = re.compile(r"[^A-Za-z\d]*\d[^A-Za-z]*([Ee][+-]\d+)?")
_NUMBER = re.compile(r"((\d{1,12}|[1-9]\d{0,2}(,\d{3}){1,3})(\.\d{0,18})?|\.\d{1,18})(E-\d\d?|E0?\d)?", re.ASCII | re.I)
_TOTAL = re.compile(r"(?i)(.* )?(sub-?)?totals?:?")
_STAMP = re.compile(r"(?i)[#\s]*(as[ -]of|date downloaded|generated|exported|period)\b")
_ACCOUNT = re.compile(
    r"(?i)(?:\bfor account\b:?|^account activity for|^selected account\(s\):|^account(?: number)?:)"
    r"[, ]*(.+?)(?:,? (?:as of|from) .*)?$"
)


@frozen
class SheetLine:
    file: str
    line: int
    raw: Sequence[str]

    @property
    def whole(self) -> str:
        return " ".join(", ".join(filter(None, self.raw))[:300].split())

    def error(self, problem: str, hint: str) -> KestrelError:
        return KestrelError("bad_sheet", f"{self.file}, line {self.line}: {problem}", hint)


@frozen
class SheetRow(SheetLine):
    table: "SheetTable"
    account: str
    """From its own column, or else from a title above it."""
    is_total: bool

    def text(self, column: str) -> str:
        place = self.table.places.get(column, len(self.raw))
        cell = self.raw[place] if place < len(self.raw) else ""
        return "" if cell.lower() in BLANKS else " ".join(cell[:400].split())

    @property
    def first(self) -> str:
        return next((cell[:400] for cell in self.raw if cell.lower() not in BLANKS), "")

    @property
    def figures(self) -> list[str]:
        """Its numbers and dates. A heading or a disclaimer has none."""
        return [cell for cell in self.raw if _FIGURE.fullmatch(cell)]

    def number(self, column: str) -> Micro | None:
        return self.parse(column, cell) if (cell := self.text(column)) else None

    def parse(self, name: str, cell: str) -> Micro:
        """Such as 1,234.50, $12, -$3 or ($3)."""
        text = re.sub(r"US\$|USD|[$\s+]", "", cell[:400]).replace("\N{MINUS SIGN}", "-")
        sign = -1 if re.fullmatch(r"-[\d.].*[\d.]|-\d|[^-]+-|\([^-]+\)", text) else 1
        text = text.strip("()-") if sign < 0 else text
        if self.table.separator == ";":
            if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
                hint = "Save it with commas between cells."
                raise self.error(f"{name} is {cell!r}, which may or may not be thousands", hint)
            if re.fullmatch(r"[\d.]*,\d+|\d+(\.\d{3}){2,}", text):
                text = text.translate(str.maketrans(".,", ",."))
        if not _NUMBER.fullmatch(text):
            raise self.error(f"{name} is {cell[:40]!r}, which is not a number", "Write numbers as 1234.50, in dollars.")
        return sign * millionths(text.replace(",", ""))

    def check_width(self, *columns: str) -> None:
        """A cell too many or too few puts figures under the wrong names. Brokers do leave off a row's empty end."""
        header, at = self.table.header, self.table.places
        named = max(place for place, cell in enumerate(header) if cell) + 1
        spills = any(self.raw[len(header) :]) or any(map(_FIGURE.fullmatch, self.raw[named : named + 1]))
        ends_in_prose = at.get("description") == named - 1
        if (spills and not ends_in_prose) or any(at.get(each, -1) >= len(self.raw) for each in columns):
            raise self.error("it does not have the header's number of cells", 'Put quotes around "1,200".')


@frozen(eq=False)
class SheetTable:
    header: Sequence[str]
    places: dict[str, int]
    section: str
    """Its name, in a file where every line begins with one."""
    separator: str
    every: list[SheetRow] = Factory(list)

    def has(self, *columns: str) -> bool:
        return all(each in self.places for each in columns)

    def rows(self) -> list[SheetRow]:
        """Each thing once: an order without its fills, and a position without its lots."""
        levels = {row.text("level").lower() for row in self.every}
        level = next((each for each in LEVELS if each in levels), None)
        return [row for row in self.every if row.is_total or not level or row.text("level").lower() in ("", level)]


@frozen
class Sheet:
    path: Path
    tables: list[SheetTable]
    notes: list[SheetLine]
    """Titles and footers."""

    def lacks(self, columns: str) -> KestrelError:
        hint = "Check that it is the right file, and rename its own columns if it is."
        return KestrelError("bad_sheet", f"{self.path} has no header with these columns: {columns}", hint)


def read_sheet(path: Path) -> Sheet:
    text = unicodedata.normalize("NFKC", read_text(path))
    try:
        separator = max(",;\t|", key=lambda each: _known_columns(text, each))
        return _sheet(path, list(_lines(path, text, separator)), separator)
    except csv.Error as error:
        raise KestrelError("bad_sheet", f"{path} could not be read: {error}", "Export it again, as CSV.") from None


def _known_columns(text: str, separator: str) -> int:
    lines = islice((line for line in text[:100_000].split("\n") if line.strip(",; \t")), HEADER_WITHIN)
    return max((len(places(next(csv.reader([line], delimiter=separator)))) for line in lines), default=0)


def _lines(path: Path, text: str, separator: str) -> Iterator[SheetLine]:
    # A quote that is never closed swallows the rest of the file, and so the mark that is added here.
    reader = csv.reader(io.StringIO(f"{text}\n{_END}"), delimiter=separator, skipinitialspace=True)
    start, last = 1, SheetLine(str(path), 1, [])
    for cells in reader:
        if any(last.raw):
            yield last
        last = SheetLine(str(path), start, [cell.strip().strip("\ufeff\u200b\0") for cell in cells])
        start = reader.line_num + 1
    if last.raw != [_END]:
        raise last.error("a quote is opened and never closed", "Close it, or export the file again.")


def _sheet(path: Path, lines: Sequence[SheetLine], separator: str) -> Sheet:
    sheet, table, account = Sheet(path, [], []), None, ""
    for line in lines:
        section, tag, cells = _untagged(line.raw, table.section if table else "")
        notes = _notes(line, section, tag, cells)
        if tag == "header" or (not tag and _is_header(cells)):
            sheet.tables.append(table := SheetTable(cells, places(cells), section, separator))
        elif not notes and table and section.lower() == table.section.lower() and tag != "mark" and any(cells):
            is_total = tag in ("total", "subtotal") or _is_total(cells, table)
            place = table.places.get("account", len(cells))
            own = cells[place] if place < len(cells) and cells[place].lower() not in BLANKS else account
            table.every.append(row := SheetRow(line.file, line.line, cells, table, own, is_total))
            if not tag and (is_total or not row.figures):
                notes = [evolve(line, raw=[row.first]) if is_total else line]
        elif not tag:
            notes = [line]
        sheet.notes.extend(notes)
        account = next((named[1] for each in notes if (named := _ACCOUNT.search(each.whole))), account)
    return sheet


def _untagged(cells: Sequence[str], section: str) -> tuple[str, str, Sequence[str]]:
    """Some files begin each line with its section and what sort of line it is, in either order."""
    first, second = [*cells, ""][:2]
    if first in ("HEADER", "DATA") and (first == "HEADER" or second == section):
        return second, first.lower(), cells[2:]
    if first and (second.lower() == "header" or first.lower() in (section.lower(), "statement")) and len(cells) > 2:
        return first, "mark" if second == "Notes" else second.lower() or "data", cells[2:]
    if re.fullmatch(r"[BE]O[FAS]", first) and re.fullmatch(r"[A-Z]{4}|[A-Z]{1,3}[\d*]{5,}\w*", second):
        return "", "mark", cells
    return "", "", cells


def _notes(line: SheetLine, section: str, tag: str, cells: Sequence[str]) -> list[SheetLine]:
    """What a line says about the whole file, as a title would put it."""
    said = []
    if tag == "mark" and cells[0] == "BOF" and len(cells) > 6:
        said = [f"Period: {cells[4]} - {cells[5]}", f"Generated: {cells[6]}"]
    elif tag == "data" and section.lower() in ("statement", "account information") and len(cells) > 1:
        said = [f"{cells[0]}: {cells[1]}"]
    elif not tag and (_STAMP.match(line.whole) or _ACCOUNT.match(line.whole)) and not _is_header(cells):
        said = [line.whole]
    return [evolve(line, raw=[each]) for each in said]


def _is_header(cells: Sequence[str]) -> bool:
    return not any(map(_FIGURE.fullmatch, cells)) and len(set(places(cells).values())) > 1


def _is_total(cells: Sequence[str], table: SheetTable) -> bool:
    """A fund's own name may have the word in it, so it is looked for only where a label would be."""
    at = table.places
    filled = {place: cell[:80] for place, cell in enumerate(cells) if cell.lower() not in BLANKS}
    labels = (cell for n, cell in filled.items() if n <= at.get("symbol", 0) and n != at.get("description"))
    if any(map(_TOTAL.fullmatch, labels)):
        return True
    place, first = next(iter(filled.items()), (0, ""))
    first = filled.get(at.get("date", -1), first)
    is_label = _TOTAL.fullmatch(first) or re.match(r"(?i)(sub)?total\b", first)
    return bool(is_label) and not any(at.get(each) in filled.keys() - {place} for each in ("symbol", "quantity"))
