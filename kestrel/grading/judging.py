"""From days' scores to figures and verdicts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from attrs import frozen

from kestrel.grading import result as r
from kestrel.grading.attribution import Use
from kestrel.grading.campaign import Day
from kestrel.grading.intervals import interval
from kestrel.pods.pod_file import PodFile
from kestrel_runtime.grade.scoring import Score, Stake
from kestrel_runtime.units import ONE, Usd

FEWEST_DAYS = 10
MOST_MISSING = 0.05
LEVEL = 0.05


def marks(day: Day, pod: PodFile, synthetic: bool) -> tuple[str, ...]:
    names = (seat.model.removeprefix("recorded:") for seat in pod.spec.seats.values())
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

    def cohort(self, marked: Sequence[str], days: Sequence[Day]) -> r.Cohort:
        scores = [day.subject for day in days]
        made, stress = np.array([each.pnl for each in scores]), max(each.stress for each in scores)
        net, trades = made - [day.cost for day in days], _trades(stake for each in scores for stake in each.stakes)
        a_day = self._estimate(net, -stress - max(day.cost for day in days), stress)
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
            verdict=_verdict(a_day, bool(trades), versus),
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

        A null enters every day, so it is scaled to the subject's number of trades. Otherwise trading less, and so
        paying less in fees and spreads, would pass for skill. Single nulls are thinned at random, to show their spread.
        """
        ours, theirs = _entries(day.subject for day in days), _entries(each for day in days for each in day.nulls)
        shape, chance = (len(days[0].nulls), len(days)), np.random.RandomState(self.seed)
        scaled, thinned = np.zeros(shape), np.zeros(shape)
        for column, day in enumerate(days):
            for row, score in enumerate(day.nulls):
                for stake in score.stakes:
                    rate = ours[stake.book, stake.lineage] * shape[0] / max(1, theirs[stake.book, stake.lineage])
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


def _verdict(a_day: r.Estimate, traded: bool, versus: Sequence[r.Versus]) -> str:
    if a_day.low is None or a_day.high is None:
        return r.TOO_FEW
    if not traded:
        return "no trades"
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


def _entries(scores: Iterable[Score]) -> Counter[tuple[str, str]]:
    return Counter((stake.book, stake.lineage) for score in scores for stake in score.stakes if stake.is_new)


def _along(dimension: str, stake: Stake, score: Score) -> str:
    plain = {"day": str(score.day), "hour": f"{stake.hour:02}:00", "plan": f"{stake.lineage}@{stake.version}"}
    if axis := dimension.partition(".")[2]:
        return next((value for name, value in stake.regime.items() if name.lower() == axis), "unknown")
    return plain.get(dimension) or str(getattr(stake, dimension))
