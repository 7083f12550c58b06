"""A sweep's leaderboard."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median

from kestrel.grading import result as r
from kestrel.grading.schedule import Day, VariantRun
from kestrel.grading.variants import Variant
from kestrel.grading.verdicts import FEWEST_DAYS, Judge, marks, tier_shares
from kestrel_actors.runfile.bus_file import Failure


def rank(
    variants: Sequence[Variant], runs: Sequence[VariantRun], judge: Judge, synthetic: bool
) -> tuple[r.Sweep, Variant]:
    """On days that every variant finished: those with no mark if they are enough, and else the largest cohort."""
    cohorts: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for day in sorted(set.intersection(*(set(each.days) for each in runs))):
        found = {mark for each in runs for mark in marks(each.days[day], each.pod, synthetic)}
        cohorts[tuple(each for each in r.MEANINGS if each in found)].append(day)
    if not cohorts:
        why = next(reason for each in runs for reason in each.failed.values())
        raise Failure("no_days", f"no day could be played by every variant: {why}", "Mend that, and it will resume.")
    marked = max(cohorts, key=lambda each: (not each and len(cohorts[each]) >= FEWEST_DAYS, len(cohorts[each])))
    played = [[each.days[day] for day in cohorts[marked]] for each in runs]
    rows = [_row(variant, days, judge) for variant, days in zip(variants, played, strict=True)]
    order = sorted(range(len(rows)), key=lambda index: -rows[index].r_after_models)
    versions: dict[str, set[str]] = defaultdict(set)
    for stake in (stake for days in played for day in days for stake in day.subject.stakes):
        versions[stake.lineage].add(stake.version)
    rows = [rows[index] for index in order]
    lineages = sorted((_lineage(name, len(own), rows) for name, own in versions.items()), key=lambda x: -x.best_r)
    days = [str(day.subject.day) for day in played[0]]
    return r.Sweep(days, list(marked), rows, lineages, rows[0].choices), variants[order[0]]


def _row(variant: Variant, days: Sequence[Day], judge: Judge) -> r.LeaderboardRow:
    stakes, made = [stake for day in days for stake in day.subject.stakes], Counter[str]()
    for stake in stakes:
        made[stake.lineage] += stake.pnl
    after_fees, after_models = judge.in_r(made.total()), judge.in_r(made.total() - sum(day.cost for day in days))
    trades, tiers = len({stake.trade for stake in stakes}), tier_shares(day.uses for day in days)
    by_lineage = {name: judge.in_r(made[name]) for name in sorted(made)}
    return r.LeaderboardRow(list(variant.choices), after_fees, after_models, trades, by_lineage, tiers)


def _lineage(name: str, versions: int, rows: Sequence[r.LeaderboardRow]) -> r.Lineage:
    made = [each.lineages.get(name, 0.0) for each in rows]
    return r.Lineage(name, versions, rows[made.index(max(made))].choices, max(made), round(median(made), 6))
