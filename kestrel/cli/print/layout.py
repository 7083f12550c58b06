"""Lines and tables on the screen. Rich takes a millisecond to lay out each, so it is asked only when one must wrap."""

from collections.abc import Iterator

from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.segment import Segment, Segments
from rich.table import Column, Table
from rich.text import Text

GAP = 2


def plain_table(*headings: str) -> Table:
    return Table(*(Column(each, overflow="fold") for each in headings), box=None, header_style="dim", pad_edge=False)


def print_line(screen: Console, line: Text) -> None:
    if _fits(line, screen.width):
        screen.print(Segments(line.render(screen, end="\n")), crop=False)
    else:
        screen.print(line)


def print_indented(screen: Console, line: Text) -> None:
    for part in [line] if _fits(line, screen.width - GAP) else line.wrap(screen, screen.width - GAP):
        part.rstrip()
        print_line(screen, Text(" " * GAP) + part)


def print_table(screen: Console, table: Table, indent: int = GAP) -> None:
    """A plain table. Each cell is a string, or a Text in one style."""
    columns = [[_cell(each.header, "dim"), *map(_cell, each.cells)] for each in table.columns]
    widths = [max(cell_len(words) for words, _ in cells) for cells in columns]
    is_plain = all(words.isprintable() for cells in columns for words, _ in cells)
    if is_plain and indent + sum(widths) + GAP * (len(widths) - 1) <= screen.width:
        screen.print(Segments(_aligned(screen, table, columns, widths, indent)), crop=False)
    else:
        screen.print(Padding(table, (0, 0, 0, indent), expand=False) if indent else table)


def _fits(line: Text, width: int) -> bool:
    return line.plain.isprintable() and line.cell_len <= width


def _cell(content: object, style: str = "") -> tuple[str, str]:
    return (content.plain, str(content.style)) if isinstance(content, Text) else (str(content), style)


def _aligned(
    screen: Console, table: Table, columns: list[list[tuple[str, str]]], widths: list[int], indent: int
) -> Iterator[Segment]:
    for row in zip(*columns, strict=True):
        before = indent
        for (words, style), width, column in zip(row, widths, table.columns, strict=True):
            room = " " * (width - cell_len(words))
            yield Segment(" " * before)
            yield Segment(
                room + words if column.justify == "right" else words + room, screen.get_style(style or "none")
            )
            before = GAP
        yield Segment.line()
