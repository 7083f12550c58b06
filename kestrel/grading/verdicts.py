"""From days' scores to figures and verdicts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from attrs import evolve, frozen

from kestrel.grading import result as r
from kestrel.grading.intervals import interval
from kestrel.grading.schedule import Day
from kestrel.grading.tier_usage import Use
from kestrel.pods.pod_file import PodFile
from kestrel_runtime.base.units import ONE, Usd
from kestrel_runtime.grade.score import Score, Stake

FEWEST_DAYS = FEWEST_TRADES = 10
MOST_MISSING = 0.05
LEVEL = 0.05


def marks(day: Day, pod: PodFile, synthetic: bool) -> tuple[str, ...]:
    names = (tier.model.removeprefix("recorded:") for tier in pod.spec.seats.values())
    cutoffs = [pod.trained_until.get(name) for name in names if not name.startswith("script:")]
    unheard = day.unanswered or any(each.counts.get("dropped") for each in day.uses)
    found = {
        "synthetic": synthetic,
        "incomplete": day.subject.is_open or day.subject.missing > MOST_MISSING or unheard,
        "remembered": not synthetic and any(each is None or day.subject.day <= each for each in cutoffs),
    }
    return tuple(name for name, has in found.items() if has)


@frozen
class Judge:
    r_usd: Usd
    level: float
    seed: int
    dimensions: tuple[str, ...]

    def in_r(self, amount: float) -> float:
        return round(float(amount) / self.r_usd, 6) + 0.0

    def cohorts(self, apart: Mapping[tuple[str, ...], Sequence[Day]]) -> list[r.Cohort]:
        """It is often a losing trade that cannot be closed, so a good verdict must survive the incomplete days too."""
        found = []
        for marked in sorted(apart, key=lambda each: (len(each), each)):
            cohort, whole = self.cohort(marked, apart[marked]), tuple(each for each in marked if each != "incomplete")
            left = [day for key in apart if key != marked and set(key) == {*whole, "incomplete"} for day in apart[key]]
            if left and (cohort.a_day.low or 0) > 0 and cohort.verdict != r.TOO_FEW:
                pooled = self.cohort(marked, [*apart[marked], *left]).verdict
                cohort = cohort if pooled in ("edge", cohort.verdict) else evolve(cohort, verdict=r.UNSURE)
            found.append(cohort)
        return found

    def cohort(self, marked: Sequence[str], days: Sequence[Day]) -> r.Cohort:
        scores = [day.subject for day in days]
        made, stress = np.array([each.pnl for each in scores]), max(each.stress for each in scores)
        net, trades = made - [day.cost for day in days], _trades(stake for each in scores for stake in each.stakes)
        a_day = self._estimate(net, -stress - max(day.cost for day in days), max(each.upside for each in scores))
        versus, nulls = [], np.empty((0, 0))
        if days[0].nulls:
            expected, nulls = self._nulls(days)
            versus.append(self._versus("null", made, expected, stress, stress))
        for name in days[0].versus:
            others = [day.versus[name] for day in days]
            theirs = max(each.stress for each in others)
            versus.append(self._versus(name, made, np.array([each.pnl for each in others]), stress, theirs))
        curve = np.cumsum(np.append(0, made))
        return r.Cohort(
            marks=list(marked),
            days=[str(each.day) for each in scores],
            verdict=_verdict(a_day, len(trades), versus),
            r=self.in_r(made.sum()),
            r_after_models=self.in_r(net.sum()),
            a_day=a_day,
            fees=self.in_r(sum(each.fees for each in scores)),
            drawdown=self.in_r((np.maximum.accumulate(curve) - curve).max()),
            trades=len(trades),
            hit_rate=_hit_rate(trades) if trades else None,
            exposure=round(sum(each.exposure for each in scores) / len(scores), 4),
            peak_risk=self.in_r(max(each.peak_risk for each in scores)),
            slippage=self.in_r(sum(each.slippage for each in scores)),
            fills=sum(each.fills for each in scores),
            fills_without_fair=sum(each.fills_without_fair for each in scores),
            versus=versus,
            cells=self._cells(scores),
            daily=list(map(self.in_r, made)),
            daily_after_models=list(map(self.in_r, net)),
            nulls=[list(map(self.in_r, each)) for each in nulls],
        )

    def _estimate(self, days: np.ndarray, worst: float, best: float) -> r.Estimate:
        if len(days) < FEWEST_DAYS:
            return r.Estimate(self.in_r(days.mean()), None, None)
        low, high = interval(days.tolist(), worst, best, self.level, self.seed)
        return r.Estimate(self.in_r(days.mean()), self.in_r(low), self.in_r(high))

    def _versus(self, name: str, ours: np.ndarray, theirs: np.ndarray, stress: Usd, their_stress: Usd) -> r.Versus:
        difference = self._estimate(ours - theirs, -stress, their_stress)
        if (ours == theirs).all():
            verdict = "the same"
        elif difference.low is None or difference.high is None:
            verdict = r.TOO_FEW
        else:
            verdict = "better" if difference.low > 0 else "worse" if difference.high < 0 else "no clear difference"
        return r.Versus(name, self.in_r(theirs.sum()), difference, verdict)

    def _nulls(self, days: Sequence[Day]) -> tuple[np.ndarray, np.ndarray]:
        """The mean null on each day, and each null's days.

        A null enters every day, so it is scaled to the subject's number of trades or to its time in the market,
        whichever is harder to beat. Otherwise trading less, or holding longer in a rising market, would pass for skill.
        Single nulls are thinned at random, to show their spread.
        """
        rates = _rates([day.subject for day in days], [each for day in days for each in day.nulls])
        shape, chance = (len(days[0].nulls), len(days)), np.random.RandomState(self.seed)
        scaled, thinned = np.zeros(shape), np.zeros(shape)
        for column, day in enumerate(days):
            for row, score in enumerate(day.nulls):
                for stake in score.stakes:
                    rate = rates[stake.book, stake.lineage]
                    scaled[row, column] += stake.pnl * rate
                    thinned[row, column] += stake.pnl * int(rate + chance.random_sample())
        return scaled.mean(axis=0), thinned

    def _cells(self, scores: Sequence[Score]) -> list[r.Cell]:
        cells: dict[tuple[str, ...], list[Stake]] = defaultdict(list)
        for score in scores if self.dimensions else ():
            for stake in score.stakes:
                cells[tuple(_along(each, stake, score) for each in self.dimensions)].append(stake)
        return [
            r.Cell(dict(zip(self.dimensions, key, strict=True)), len(own), self.in_r(own.total()), _hit_rate(own))
            for key, own in ((key, _trades(cells[key])) for key in sorted(cells))
        ]


def tier_shares(days: Iterable[list[Use]]) -> list[r.TierShare]:
    totals: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for use in (each for day in days for each in day):
        totals[use.tier, use.model].update(use.counts)
    shares = []
    for (tier, model), own in totals.items():
        parts = (own["admitted"], own["refused"] + own["discarded"], own["failed"], own["escalated"])
        used = (own["calls"], own["input_tokens"], own["output_tokens"], own["cost"] / ONE, own["milliseconds"] / 1000)
        valid, refused, failed, escalated = (round(part / max(1, own["calls"]), 4) for part in parts)
        shares.append(r.TierShare(tier, model, *used, valid, refused, failed, escalated))
    return shares


def _verdict(a_day: r.Estimate, trades: int, versus: Sequence[r.Versus]) -> str:
    if a_day.low is None or a_day.high is None:
        return r.TOO_FEW
    if trades < FEWEST_TRADES:
        return r.TOO_FEW if trades else "no trades"
    if a_day.low <= 0:
        return "loses money" if a_day.high < 0 else "no edge shown"
    beats_chance = all(each.verdict == "better" for each in versus if each.baseline == "null")
    return "edge" if beats_chance else "made money, but not clearly more than random entries"


def _trades(stakes: Iterable[Stake]) -> Counter[str]:
    made: Counter[str] = Counter()
    for stake in stakes:
        made[stake.trade] += stake.pnl
    return made


def _hit_rate(trades: Counter[str]) -> float:
    return round(sum(pnl > 0 for pnl in trades.values()) / len(trades), 4)


def _rates(ours: Sequence[Score], nulls: Sequence[Score]) -> dict[tuple[str, str], float]:
    def totals(scores: Sequence[Score]) -> dict[tuple[str, str], np.ndarray]:
        found: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros(3))
        for stake in (stake for score in scores for stake in score.stakes):
            found[stake.book, stake.lineage] += np.array([stake.is_new, stake.held, stake.pnl]) / len(scores)
        return found

    own, rates = totals(ours), {}
    for key, (trades, held, pnl) in totals(nulls).items():
        both = [mine / theirs for mine, theirs in zip(own[key][:2], (trades, held), strict=True) if theirs] or [0]
        rates[key] = float(max(both) if pnl > 0 else min(both))
    return rates


def _along(dimension: str, stake: Stake, score: Score) -> str:
    plain = {"day": str(score.day), "hour": f"{stake.hour:02}:00", "plan": f"{stake.lineage}@{stake.version}"}
    if axis := dimension.partition(".")[2]:
        return next((value for name, value in stake.regime.items() if name.lower() == axis), "unknown")
    return plain.get(dimension) or str(getattr(stake, dimension))
