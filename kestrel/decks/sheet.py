"""A small CSV as a broker exports it: titles above the header, disclaimers below, and dollar signs in between."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from attrs import frozen

from kestrel.pods.text import read_text
from kestrel_runtime.refusal import KestrelError
from kestrel_runtime.units import Micro, millionths

HEADER_WITHIN = 50
BLANKS = ("", "-", "--", "n/a", "na", "none")
Names = Mapping[str, Sequence[str]]
"""Kestrel's name for each column, and what files call it, with the likeliest first."""


@frozen
class Row:
    file: str
    line: int
    cells: dict[str, str]
    first: str
    """Its first cell, in lower case."""
    has_semicolons: bool
    is_total: bool

    def text(self, name: str) -> str:
        return "" if (cell := self.cells.get(name, "")).lower() in BLANKS else cell

    def error(self, problem: str, hint: str) -> KestrelError:
        return KestrelError("bad_sheet", f"{self.file}, line {self.line}: {problem}", hint)

    def number(self, name: str) -> Micro | None:
        """Such as 1,234.50, $12, -$3 or ($3)."""
        if not (cell := self.text(name)):
            return None
        text = re.sub(r"[$\s+]", "", cell).replace("\N{MINUS SIGN}", "-")
        sign, text = (-1, text.strip("()-")) if re.fullmatch(r"-[^-]+|\([^-]+\)", text) else (1, text)
        if self.has_semicolons and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
            raise self.error(
                f"{name} is {cell!r}, which may or may not be thousands", "Save it with commas between cells."
            )
        if self.has_semicolons and re.fullmatch(r"[\d.]*,\d+|\d+(\.\d{3}){2,}", text):
            text = text.translate(str.maketrans(".,", ",."))
        if not re.fullmatch(r"(\d{1,12}|[1-9]\d{0,2}(,\d{3}){1,3})(\.\d{0,18})?|\.\d{1,18}", text, re.ASCII):
            raise self.error(f"{name} is {cell[:40]!r}, which is not a number", "Write numbers as 1234.50, in dollars.")
        return sign * millionths(text.replace(",", ""))


def rows(path: Path, names: Names, needed: Sequence[str]) -> Iterator[Row]:
    """Those under a header that has the needed columns. Another such header starts a new section."""
    text = read_text(path)
    try:
        separator = next((each for each in ",;\t" if _has_header(text, each, names, needed)), None)
        if not separator:
            wanted = ", ".join(needed)
            raise KestrelError("bad_sheet", f"{path} has no header with these columns: {wanted}", "Rename its own.")
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        places: dict[str, int] = {}
        width = 0
        for cells in ([cell.strip() for cell in each] for each in reader):
            if set(needed) <= set(found := _places(cells, names)):
                places, width = ({} if "stop" in found else found), len(cells)
            elif places and any(cells):
                known = {name: cells[place] for name, place in places.items() if place < len(cells)}
                row = Row(
                    str(path), reader.line_num, known, cells[0].lower(), separator == ";", _is_total(cells, places)
                )
                if (
                    row.text("symbol")
                    and (any(cells[width:]) or len(known) < len(places))
                    and sum(map(bool, cells)) > 1
                ):
                    raise row.error("it does not have the header's number of cells", 'Put quotes around "1,200".')
                yield row
    except csv.Error as error:
        raise KestrelError("bad_sheet", f"{path} could not be read: {error}", "Export it again, as CSV.") from None


def _is_total(cells: Sequence[str], places: Mapping[str, int]) -> bool:
    """A fund's own name may have the word in it, so only the label and what stands before the symbol are read."""
    labels = [cell for place, cell in enumerate(cells[: places["symbol"] + 1]) if place != places.get("description")]
    return any(re.fullmatch(r"(?i)(.* )?(sub)?totals?", each) for each in labels)


def _has_header(text: str, separator: str, names: Names, needed: Sequence[str]) -> bool:
    lines = [line for line in text[:100_000].splitlines() if line.strip(",; \t")][:HEADER_WITHIN]
    return any(set(needed) <= set(_places(next(csv.reader([line], delimiter=separator)), names)) for line in lines)


def _places(cells: Sequence[str], names: Names) -> dict[str, int]:
    plain = [" ".join(re.sub(r"\(.*?\)|[^a-z]", " ", cell[:60].lower()).split()) for cell in cells]
    found = {name: [plain.index(each) for each in aliases if each in plain] for name, aliases in names.items()}
    return {name: places[0] for name, places in found.items() if places}
