"""A Grade, for a person to read."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.text import Text

from kestrel.cli.print.layout import plain_table, print_table
from kestrel.cli.print.result import console
from kestrel.grading import result as r
from kestrel.grading import wording
from kestrel_runtime.base.text import inert

LEADERS, MOST_NOTES = 10, 12
TIER_USE = (">calls", ">tokens in", ">out", ">dollars", ">seconds")
TIER_SHARES = (">valid", ">refused", ">failed", ">escalated")


def show_grade(grade: r.Grade) -> None:
    screen = console()
    screen.print(inert(f"{grade.subject}: {wording.verdict(grade)}"), style="bold")
    screen.print(f"{grade.fill_model} fills. {wording.trying(grade)}", style="dim")
    if grade.sweep:
        _sweep(screen, grade.sweep)
    for cohort in grade.cohorts:
        _cohort(screen, cohort)
    if grade.tiers:
        _table(screen, ("tier", *TIER_USE, *TIER_SHARES), map(_tier, grade.tiers))
    unplayed = (f"{day} was not played: {why}." for day, why in grade.failed.items())
    notes = [*wording.costs(grade), *grade.notes, *unplayed]
    more = [f"And {len(notes) - MOST_NOTES} more; --json has them all."] if len(notes) > MOST_NOTES else []
    for line in [*([""] if notes else []), *notes[:MOST_NOTES], *more]:
        screen.print(inert(line))


def _sweep(screen: Console, sweep: r.Sweep) -> None:
    screen.print(f"\nLeaderboard, on {wording.days(sweep.days, sweep.marks)}", style="bold")
    leaders = (
        (place, ", ".join(each.choices), f"{each.r:+.2f}R", f"{each.r_after_models:+.2f}R", each.trades)
        for place, each in enumerate(sweep.leaderboard, 1)
        if place <= LEADERS or place == len(sweep.leaderboard)
    )
    _table(screen, (">#", "variant", ">after fees", ">after models", ">trades"), leaders)
    rows = ((x.name, x.versions, f"{x.best_r:+.2f}R", f"{x.median_r:+.2f}R", ", ".join(x.best)) for x in sweep.lineages)
    _table(screen, ("lineage", ">versions", ">best", ">median", "best variant"), rows)
    screen.print(inert(f"Below is the winner, {', '.join(sweep.winner)}, on later days that did not choose it."))


def _cohort(screen: Console, cohort: r.Cohort) -> None:
    screen.print(f"\n{wording.days(cohort.days, cohort.marks)}: {cohort.verdict}", style="bold")
    for mark in cohort.marks:
        screen.print(f"  Kept apart as {mark}: {r.MEANINGS[mark]}.", style="yellow")
    for name, words in wording.facts(cohort).items():
        screen.print(Text.assemble((f"  {name:10}", "dim"), words))
    versus = (
        (f"{x.baseline} ({wording.QUESTIONS[x.baseline]})", f"{x.r:+.2f}R", wording.estimate(x.difference), x.verdict)
        for x in cohort.versus
    )
    _table(screen, ("against", ">it made", ">the subject's lead, a day", "the subject is"), versus)
    if cohort.cells:
        cells = ((*each.key.values(), each.trades, f"{each.r:+.2f}R", f"{each.hit_rate:.0%}") for each in cohort.cells)
        _table(screen, (*cohort.cells[0].key, ">trades", ">P&L", ">hit rate"), cells)


def _tier(tier: r.TierShare) -> Sequence[object]:
    counts = (f"{each:,}" for each in (tier.calls, tier.input_tokens, tier.output_tokens))
    shares = (f"{each:.0%}" for each in (tier.valid, tier.refused, tier.failed, tier.escalated))
    return (f"{tier.tier} {tier.model}", *counts, f"{tier.dollars:.4f}", f"{tier.seconds:.1f}", *shares)


def _table(screen: Console, heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A head that starts with > is for figures."""
    table = plain_table()
    for head in heads:
        table.add_column(head.lstrip(">"), justify="right" if head[0] == ">" else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(inert(str(cell))) for cell in row))
    if table.row_count:
        screen.print()
        print_table(screen, table)
