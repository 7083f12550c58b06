"""A price chart in braille dots, with the Book's fills on it."""

from itertools import groupby

from kestrel_runtime.oversight.model import Chart, Mark
from kestrel_tui.style import Row

DOTS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))
AXIS = 8


def draw(chart: Chart, marks: tuple[Mark, ...], width: int, height: int) -> list[Row]:
    known, columns = [each for each in chart.prices if each], width - AXIS
    if not known or columns < 4:
        return [[("dim", f"no price for {chart.symbol} yet")], *[[]] * (height - 1)]
    low, high = min(known), max(known)

    def level(x: int) -> int | None:
        price = chart.prices[x * (len(chart.prices) - 1) // (2 * columns - 1)]
        if price is None:
            return None
        return round((high - price) / (high - low) * (4 * height - 1)) if high > low else 2 * height

    dots, last = [[0] * columns for _ in range(height)], None
    for x in range(2 * columns):
        if (y := level(x)) is not None:
            start = y if last is None else last
            for between in range(min(y, start), max(y, start) + 1):
                dots[between // 4][x // 2] |= DOTS[x % 2][between % 4]
        last = y
    cells = [[("chart", chr(0x2800 + each) if each else " ") for each in row] for row in dots]
    for mark in marks:
        column = min(columns - 1, max(0, int(mark.at / (chart.elapsed or 1) * columns)))
        cells[(level(2 * column + 1) or 0) // 4][column] = ("gain", "▲") if mark.is_entry else ("escalation", "▼")
    labels = {height - 1: low, 0: high}
    return [
        [
            *((style, "".join(text for _, text in run)) for style, run in groupby(row, lambda cell: cell[0])),
            ("dim", f"{labels[n]:{AXIS}.2f}" if n in labels else ""),
        ]
        for n, row in enumerate(cells)
    ]
