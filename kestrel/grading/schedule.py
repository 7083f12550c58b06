"""Play every variant over a span of days. What is finished is stored at once, so that a stopped grade resumes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait

from attrs import define, evolve, field, frozen
from cattrs.preconf.json import make_converter

from kestrel.grading.day_spans import Stretches
from kestrel.grading.model_cache import SpendCap, expected_cost
from kestrel.grading.model_runs import ModelRunner, needs_model_run, strategist_only
from kestrel.grading.store import Store, engine, key_of
from kestrel.grading.tier_usage import Use, uses
from kestrel.grading.workers import Outcomes, Workers
from kestrel.pods.pod_file import PodFile
from kestrel_actors.support.errors import first_cause
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.base.units import Usd
from kestrel_runtime.grade.counterfactuals import turns_of
from kestrel_runtime.grade.play import Play, PlayScores
from kestrel_runtime.grade.score import Score

PLAYS_AT_ONCE = 16
CAPPED = "the cap on model spending was reached"

_converter = make_converter()


@frozen
class Day:
    subject: Score
    versus: dict[str, Score]
    nulls: list[Score]
    uses: list[Use]
    strategist_only: list[Use]
    unanswered: bool

    @property
    def cost(self) -> Usd:
        return sum(each.counts.get("cost", 0) for each in self.uses)


@frozen
class _Stored:
    days: list[Day]
    digest: str
    was_cut: bool
    """The span ended with it, so it might have gone on."""


@define(eq=False)
class VariantRun:
    """A variant, and what has come of it."""

    pod: PodFile
    play: Play
    key: str
    days: dict[int, Day] = field(factory=dict)
    failed: dict[int, str] = field(factory=dict)
    reached: int = 0


@frozen
class _Job:
    variant: VariantRun
    play: Play
    uses: Sequence[list[Use]] = ()
    strategist_only: Sequence[list[Use]] = ()
    unanswered: bool = False
    subject: list[Score] | None = None
    """Where finding the stretch's end has played it already."""


@define
class Schedule:
    stretches: Stretches
    store: Store
    spend_cap: SpendCap
    runner: ModelRunner
    workers: Workers
    advance: Callable[[int], None]
    """Told how many more of the variants' days are done."""
    _sent: dict[Future[Outcomes], tuple[range, list[_Job], bool]] = field(factory=dict)
    _end: int = 0

    def enter(self, pod: PodFile, play: Play) -> VariantRun:
        models = [(self.runner.identity(place, model), model.timeout) for place, model in pod.models.items()]
        return VariantRun(pod, play, key_of(engine(), play, models))

    def expected_cost(self, variant: VariantRun, span: range) -> Usd:
        pods = [variant.pod, *([strategist_only(variant.pod)] if "strategist-only" in variant.play.baselines else [])]
        left, day = 0, span.start
        while day < span.stop:
            stored = self._stored(variant, day, span.stop)
            left, day = left + (not stored), day + (len(stored) or 1)
        return left * sum(expected_cost(pod.spec, pod.models) for pod in pods)

    def run(self, variants: Sequence[VariantRun], span: range) -> None:
        self._end = span.stop
        for day in span:
            waiting: dict[range, list[_Job]] = defaultdict(list)
            for variant in (each for each in variants if each.reached <= day):
                if stored := self._stored(variant, day, span.stop):
                    variant.reached = day + len(stored)
                    self._keep(variant, day, stored)
                elif job := self._prepare(variant, day):
                    variant.reached = day + max(1, len(job.uses))
                    if job.subject and not job.play.baselines:
                        self._take(job, range(day, variant.reached), PlayScores(job.subject, {}, []))
                    else:
                        waiting[range(day, variant.reached)].append(job)
            for days, jobs in waiting.items():
                for first in range(0, len(jobs), PLAYS_AT_ONCE):
                    self._send(days, jobs[first : first + PLAYS_AT_ONCE], again=False)
                    self._collect(self.workers.count)
        self._collect(0)

    def forget(self, variant: VariantRun) -> None:
        self.store.forget_days(self._key(variant, day) for day in variant.days)

    def _key(self, variant: VariantRun, day: int) -> str:
        return key_of(variant.key, self.stretches.digests[day])

    def _stored(self, variant: VariantRun, day: int, end: int) -> list[Day]:
        if not (text := self.store.get("days", self._key(variant, day))):
            return []
        stored = _converter.loads(text, _Stored)
        stop = day + len(stored.days)
        fits = stop == end if stored.was_cut else stop <= end
        return stored.days if fits and stored.digest == self.stretches.digests[stop - 1] else []

    def _prepare(self, variant: VariantRun, day: int) -> _Job | None:
        pod, refusals = variant.pod, self.spend_cap.refusals
        if not needs_model_run(pod):
            return _Job(variant, variant.play)
        try:
            if not pod.models:
                scores = self.stretches.play_until_flat(variant.play, range(day, self._end))
                return _Job(variant, variant.play, [[]] * len(scores), subject=scores)
            own = self.runner.run(pod, self.stretches, range(day, self._end), until_flat=True)
            play, unanswered = evolve(variant.play, turns=turns_of(own.records)), own.unanswered
            own_uses, alone_uses = list(uses(pod.spec, own)), []
            if "strategist-only" in play.baselines and self.spend_cap.refusals == refusals:
                alone = strategist_only(pod)
                other = self.runner.run(alone, self.stretches, range(day, day + own.days), until_flat=False)
                play = evolve(play, strategist_only=[turn for turn, _ in turns_of(other.records)])
                alone_uses = list(uses(alone.spec, other))
                unanswered |= other.unanswered
        except Exception as error:
            if isinstance(error, KestrelError) and error.code == "tier_unreachable":
                raise  # the next day would fare no better
            self._fail(variant, range(day, day + 1), _said(error))
            return None
        if self.spend_cap.refusals > refusals:
            self._fail(variant, range(day, day + 1), CAPPED)
            return None
        return _Job(variant, play, own_uses, alone_uses, unanswered)

    def _send(self, span: range, jobs: list[_Job], again: bool) -> None:
        future = self.workers.submit([each.play for each in jobs], self.stretches.stretch(span))
        self._sent[future] = span, jobs, again

    def _collect(self, most_left: int) -> None:
        """A worker that dies takes its neighbours' jobs with it, so each of those is tried once more, alone."""
        lost: list[tuple[range, list[_Job]]] = []
        while self._sent or lost:
            if not self._sent:
                self._send(*lost.pop(), again=True)
            must_wait = bool(lost) or len(self._sent) > most_left or any(each[2] for each in self._sent.values())
            if not (done := wait(self._sent, None if must_wait else 0, FIRST_COMPLETED).done):
                return
            for future in done:
                span, jobs, again = self._sent.pop(future)
                if not (error := future.exception()):
                    outcomes = future.result()
                elif again:
                    outcomes = [f"its worker failed: {_said(error)}"] * len(jobs)
                else:
                    lost.append((span, jobs))
                    continue
                for job, outcome in zip(jobs, outcomes, strict=True):
                    self._take(job, span, outcome)

    def _take(self, job: _Job, span: range, played: PlayScores | str) -> None:
        if isinstance(played, str):
            self._fail(job.variant, span, played)
            return
        days = [
            Day(
                score,
                {name: scores[index] for name, scores in played.versus.items()},
                [scores[index] for scores in played.nulls],
                job.uses[index] if job.uses else [],
                job.strategist_only[index] if job.strategist_only else [],
                job.unanswered,
            )
            for index, score in enumerate(played.subject)
        ]
        if not job.unanswered:
            stored = _Stored(days, self.stretches.digests[span[-1]], bool(job.uses) and span.stop == self._end)
            self.store.put("days", self._key(job.variant, span.start), _converter.dumps(stored))
        self._keep(job.variant, span.start, days)

    def _keep(self, variant: VariantRun, first: int, days: list[Day]) -> None:
        variant.days.update(enumerate(days, first))
        self.advance(len(days))

    def _fail(self, variant: VariantRun, span: range, reason: str) -> None:
        variant.failed.update(dict.fromkeys(span, reason))
        self.advance(len(span))


def _said(error: BaseException) -> str:
    error = first_cause(error)
    return error.reason if isinstance(error, KestrelError) else f"{type(error).__name__}: {error}".partition("\n")[0]
