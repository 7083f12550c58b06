"""What is laid out without rich looks as rich would have it."""

import io

from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from kestrel.cli.print.layout import plain_table, print_indented, print_table

words = st.lists(st.text("ab$1日é", min_size=1, max_size=12), max_size=4).map(" ".join)
widths = st.integers(3, 160)


def look(width, draw):
    """Each character, with the style of those that can be seen."""
    screen = Console(file=io.StringIO(), width=width, markup=False, highlight=False, emoji=False, force_terminal=True)
    draw(screen)
    lines = Text.from_ansi(screen.file.getvalue()).split(allow_blank=True)
    return [[(x, x != " " and y.get_style_at_offset(screen, n)) for n, x in enumerate(y.plain)] for y in lines]


@given(st.lists(st.tuples(words, words, words, st.integers(-9999, 9999)), max_size=4), widths, st.sampled_from([0, 2]))
def test_a_table(rows, width, indent):
    table = plain_table("plan", "traded", "why")
    table.add_column("P&L", justify="right", no_wrap=True)
    for *cells, amount in rows:
        table.add_row(*cells, Text(str(amount), "red" if amount < 0 else ""))
    whole = Padding(table, (0, 0, 0, indent), expand=False) if indent else table
    assert look(width, lambda screen: print_table(screen, table, indent)) == look(width, lambda x: x.print(whole))


@given(words, words, widths)
def test_an_indented_line(head, rest, width):
    line = Text.assemble((head, "yellow"), f": {rest}", style="dim")

    def wrapped(screen):
        for part in line.wrap(screen, width - 2):
            part.rstrip()
            screen.print(Text("  ") + part)

    assert look(width, wrapped) == look(width, lambda screen: print_indented(screen, line))
