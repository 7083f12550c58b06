"""A Result, for a person to read."""

from collections import Counter, defaultdict
from datetime import datetime
from textwrap import shorten

from attrs import evolve
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from kestrel.cli.caller import caller
from kestrel.results.result import BookResult, Notice, Result, TierResult, Trade
from kestrel_runtime.base.text import inert
from kestrel_runtime.market.calendar import NEW_YORK

WIDTH_FOR_AGENTS = 140
MAX_REMARKS = 16
TURN_LENGTH = 160


def console() -> Console:
    if caller().is_person:
        return Console(markup=False, highlight=False, emoji=False)
    return Console(markup=False, highlight=False, emoji=False, color_system=None, width=WIDTH_FOR_AGENTS, height=50)


def money(amount: float) -> Text:
    text = f"{'-' if amount < 0 else '+' if amount else ''}${abs(amount):,.2f}"
    return Text(text, "green" if amount > 0 else "red" if amount < 0 else "")


def show_result(result: Result) -> None:
    screen, days = console(), result.days
    span = f"{len(days)} days, {days[0]} to {days[-1]}" if len(days) > 1 else "".join(days)
    label = ("  SYNTHETIC TAPE, NOT REAL PRICES", "bold yellow") if result.synthetic else ""
    screen.print(Text.assemble((result.name, "bold"), f"  {result.mode}, {span}, {result.fill_model} fills", label))
    if any(tier.scripted for tier in result.tiers):
        screen.print(
            "SCRIPTED TIERS: their turns were written in advance, and no model wrote them.", style="bold yellow"
        )
    told = _cascade(result, len(days) > 1)
    remarks: dict[str | None, list[tuple[Notice, bool]]] = defaultdict(list)
    repeats = Counter((each.book, each.plan, each.reason) for each in (*result.refusals, *result.notices))
    for notice, refused in (*((each, True) for each in result.refusals), *((each, False) for each in result.notices)):
        if count := repeats.pop((notice.book, notice.plan, notice.reason), 0):
            again = f" (and {count - 1} more like it)" if count > 1 else ""
            remarks[notice.book].append((evolve(notice, reason=notice.reason + again), refused))
    for book in result.books:
        screen.print()
        screen.print(_total(book.name, book.pnl, book.r, book.fees), _sat_out(book, len(days)), sep="")
        if book.trades:
            screen.print(Padding(_trades(book.trades, len(days) > 1), (0, 0, 0, 2), expand=False))
        _print_lines(screen, _remarks(book, remarks[book.name], told[book.name], len(days) > 1))
        _print_lines(screen, [_tier(each) for each in result.tiers if each.book == book.name])
    screen.print()
    screen.print(_total("Pod", result.pnl, result.r, result.fees))
    timed = sorted([*told[None], *(_notice(*each, len(days) > 1) for each in remarks[None])], key=lambda each: each[0])
    _print_lines(screen, [line for _, line in timed])
    _print_lines(screen, [*(_tier(each) for each in result.tiers if each.book is None), *map(Text, result.notes)])
    if result.model_dollars:
        screen.print(f"Models cost ${result.model_dollars:,.4f}, which is not in the P&L.")
    if not result.complete:
        screen.print(
            "INCOMPLETE: the run was stopped, or something is still open or in doubt. Its P&L is not final.",
            style="bold yellow",
        )
    screen.print(
        f"Run {inert(result.run)}, hash {result.hash[:16]}. Times are New York time.", style="dim", soft_wrap=True
    )


def _print_lines(screen: Console, lines: list[Text]) -> None:
    if len(lines) > MAX_REMARKS + 1:
        lines = [*lines[:MAX_REMARKS], Text(f"and {len(lines) - MAX_REMARKS} more; --json has them all", "dim")]
    for line in lines:
        for part in line.wrap(screen, screen.width - 2):
            part.rstrip()
            screen.print(Text("  ") + part)


def _total(name: str, pnl: float, r: float, fees: float) -> Text:
    return Text.assemble((name, "bold"), "  ", money(pnl), f"  {r:+.2f}R  after ${fees:,.2f} of fees")


def _sat_out(book: BookResult, days: int) -> Text:
    if not (out := book.out_of_budget):
        return Text()
    return Text(f"  OUT OF BUDGET on {out[0]}: it sat out {len(out)} of {days} days", "bold yellow")


def _when(ts: str, dated: bool) -> str:
    return f"{datetime.fromisoformat(ts).astimezone(NEW_YORK):{'%m-%d %H:%M:%S' if dated else '%H:%M:%S'}}"


def _price(value: float) -> str:
    return f"{value:.2f}" if round(value, 2) == value else f"{value:.3f}"


def _trades(trades: list[Trade], dated: bool) -> Table:
    table = Table(box=None, header_style="dim", pad_edge=False)
    for title in ("plan", "traded", "entry", "exit", "why"):
        table.add_column(title, overflow="fold")
    for title in ("P&L", "R"):
        table.add_column(title, justify="right", no_wrap=True)
    for trade in trades:
        entry = f"{_when(trade.entered, dated)} {_price(trade.entry_price)} {trade.side}".removesuffix(" long")
        exit = f"{_when(trade.exited, dated)} {_price(trade.exit_price or 0)}" if trade.exited else ""
        if exit and trade.exits > 1:
            exit += " avg"
        cells = (trade.plan, f"{trade.qty} {trade.instrument}", entry, exit, trade.exit_reason)
        table.add_row(*(Text(inert(cell)) for cell in cells), money(trade.pnl), f"{trade.r:+.2f}")
    return table


def _remarks(
    book: BookResult, notices: list[tuple[Notice, bool]], told: list[tuple[str, Text]], dated: bool
) -> list[Text]:
    """What is open comes first. The rest is in time order."""
    held = [
        Text.assemble(
            ("open ", "yellow"),
            inert(f"{each.qty} {each.instrument}, valued at "),
            money(each.value),
            f": {each.reason}",
        )
        for each in book.open
    ]
    idle = [
        (each.ts, Text(inert(f"{_when(each.ts, dated)} {each.plan} did not trade: {each.reason}")))
        for each in book.idle
    ]
    timed = sorted([*told, *(_notice(*each, dated) for each in notices), *idle], key=lambda each: each[0])
    return [*held, *(line for _, line in timed)]


def _notice(notice: Notice, refused: bool, dated: bool) -> tuple[str, Text]:
    start = f"{_when(notice.ts, dated)} {notice.plan + ' ' if notice.plan else ''}"
    kind = (f"refused [{notice.code}]", "red") if refused else (notice.code, "yellow")
    return notice.ts, Text.assemble(start, kind, inert(f": {notice.reason}. {notice.hint}".rstrip()))


def _tier(tier: TierResult) -> Text:
    counts = [f"{tier.calls} call{'s' if tier.calls != 1 else ''}"]
    counts += [f"{count} {word}" for word, count in (("refused", tier.refused), ("failed", tier.failed)) if count]
    if tier.input_tokens:
        counts.append(f"{tier.input_tokens:,} tokens in and {tier.output_tokens:,} out")
    if tier.dollars:
        counts.append(f"${tier.dollars:,.4f}")
    return Text(inert(f"{tier.tier} {tier.model}: {', '.join(counts)}"), "dim")


def _cascade(result: Result, dated: bool) -> dict[str | None, list[tuple[str, Text]]]:
    """By Book: each turn that did something, and each escalation that got through."""
    told: dict[str | None, list[tuple[str, Text]]] = defaultdict(list)
    for turn in result.turns:
        lines = [
            line.strip()
            for line in turn.text.splitlines()
            if line.strip() and not line.startswith((" ", "#", "ESCALATE"))
        ]
        if turn.outcome == "admitted" and not all(
            line.startswith(("PASS", "CONFIDENCE", "NEXT", "SHOW")) for line in lines
        ):
            words = shorten("; ".join(lines), TURN_LENGTH, placeholder=" ...")
            heading = (f"{turn.tier} ({', '.join(turn.causes)})", "cyan")
            told[turn.book].append((turn.ts, Text.assemble(f"{_when(turn.ts, dated)} ", heading, inert(f": {words}"))))
    for each in result.escalations:
        if not each.withheld:
            words = shorten(each.text, TURN_LENGTH, placeholder=" ...")
            heading = (f"escalation ({each.cause})", "magenta")
            told[each.book].append((each.ts, Text.assemble(f"{_when(each.ts, dated)} ", heading, inert(f": {words}"))))
    return told
