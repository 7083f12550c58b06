"""Lines and tables on the screen. Rich takes a millisecond to lay out each, so it is asked only how to wrap them."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import zip_longest

from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.segment import Segment, Segments
from rich.table import Column, Table
from rich.text import Text

GAP = 2
Cell = tuple[str, str]
"""Its words and their style."""
Widths = tuple[int, ...]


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
    widths, room = tuple(max(cell_len(words) for words, _ in cells) for cells in columns), screen.width - indent
    if sum(widths) + GAP * (len(widths) - 1) > room:
        widths = _narrowed(screen, widths, tuple(each.no_wrap for each in table.columns), room)
    is_plain = all(words.isprintable() for cells in columns for words, _ in cells)
    if (
        is_plain
        and widths
        and all(cell_len(cells[0][0]) <= width for cells, width in zip(columns, widths, strict=True))
    ):
        screen.print(Segments(_aligned(screen, table, columns, widths, indent)), crop=False)
    else:
        screen.print(Padding(table, (0, 0, 0, indent), expand=False) if indent else table)


def _fits(line: Text, width: int) -> bool:
    return line.plain.isprintable() and line.cell_len <= width


def _cell(content: object, style: str = "") -> Cell:
    return (content.plain, str(content.style)) if isinstance(content, Text) else (str(content), style)


@lru_cache(maxsize=256)
def _narrowed(screen: Console, widths: Widths, no_wrap: tuple[bool, ...], room: int) -> Widths:
    """The widths that rich gives such columns, read off a sample. There are none if it must cut a column short."""
    sample = plain_table()
    for is_whole in no_wrap:
        sample.add_column(no_wrap=is_whole, overflow="ellipsis" if is_whole else "fold")
    sample.add_row(*("x" * width for width in widths))
    lines = screen.render_lines(sample, screen.options.update_width(room))
    cells = "".join(each.text for first in lines[1:2] for each in first).split()  # under the empty headings
    return tuple(map(len, cells)) if len(cells) == len(widths) and set("".join(cells)) == {"x"} else ()


@lru_cache(maxsize=1024)
def _wrapped(screen: Console, words: str, width: int) -> list[str]:
    if cell_len(words) <= width:
        return [words]
    return [line.plain.rstrip() for line in Text(words).wrap(screen, width, overflow="fold")]


def _aligned(
    screen: Console, table: Table, columns: list[list[Cell]], widths: Widths, indent: int
) -> Iterator[Segment]:
    for row in zip(*columns, strict=True):
        styles = [screen.get_style(style) if style else None for _, style in row]
        cells = (_wrapped(screen, words, width) for (words, _), width in zip(row, widths, strict=True))
        for line in zip_longest(*cells, fillvalue=""):
            before = indent
            for words, style, width, column in zip(line, styles, widths, table.columns, strict=True):
                spaces = " " * (width - cell_len(words))
                yield Segment(" " * before)
                yield Segment(spaces + words if column.justify == "right" else words + spaces, style)
                before = GAP
            yield Segment.line()
