"""Play a stretch of days for a subject and its counterfactuals. No model is called, so this may run anywhere."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from attrs import evolve, field, frozen

from kestrel_runtime.bus.events import Woke
from kestrel_runtime.core.core import Core, RecordedTurn, Reply
from kestrel_runtime.core.replay import drive
from kestrel_runtime.grade.counterfactuals import Rewrite, hold, null, rewritten, ungated
from kestrel_runtime.grade.score import Score, Scorer
from kestrel_runtime.grade.subject import Subject
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Batch
from kestrel_runtime.market.market import Market
from kestrel_runtime.market.shared import SharedMarkets
from kestrel_runtime.market.signal import Past
from kestrel_runtime.spec import OWNER, Manifest, PodSpec
from kestrel_runtime.turns.opening_turn import opening_turn


@frozen
class Stretch:
    """Days that share one envelope: a single day, unless Plans hold overnight."""

    tape: Manifest
    batches: list[Batch]
    pasts: dict[str, Past]
    markets: SharedMarkets = field(factory=SharedMarkets)


@frozen
class Play:
    spec: PodSpec
    subject: Subject
    baselines: tuple[str, ...]
    nulls: int
    seed: int
    turns: list[tuple[RecordedTurn, bool]] = field(factory=list)
    """What its models said, and whether the Watcher was behind each turn."""
    strategist_only: list[RecordedTurn] = field(factory=list)


@frozen
class PlayScores:
    """Each holds a Score for every day of the stretch."""

    subject: list[Score]
    versus: dict[str, list[Score]]
    nulls: list[list[Score]]


def tierless(spec: PodSpec) -> PodSpec:
    return evolve(spec, books=tuple(evolve(book, tiers=()) for book in spec.books), pm=None)


def first_market(spec: PodSpec, tape: Manifest, pasts: dict[str, Past]) -> Market:
    return Market(calendar.session_by(tape.days[0].day), spec.fills, tape, pasts)


def holds_overnight(core: Core) -> bool:
    return any(plan.deadline is None or plan.deadline > core.now for plan in core.pod.live_plans)


def play_until_flat(job: Play, rest: Stretch, batches: Iterable[Batch]) -> list[Score]:
    """The subject of a pod with no models, up to the first close that no Plan outlasts. That is its stretch."""

    def until_flat(core: Core) -> Iterator[Batch]:
        for batch in batches:
            yield batch
            if not holds_overnight(core):
                return

    return _scores(job, rest, until_flat, (), lambda turn: turn)


def _scores(
    job: Play,
    stretch: Stretch,
    batches: Callable[[Core], Iterable[Batch]],
    turns: Iterable[RecordedTurn],
    changed: Callable[[RecordedTurn], RecordedTurn],
) -> list[Score]:
    def owner(book: str, woke: Woke) -> Reply:
        turn = RecordedTurn(woke.lands, OWNER, book, opening_turn(core.pod.books[book].spec, woke))
        return Reply(woke.wake, OWNER, changed(turn).text)

    spec = tierless(job.spec)
    core = Core(spec, stretch.tape, first_market(spec, stretch.tape, stretch.pasts), stretch.markets)
    scorer = core.attach(lambda ctx: Scorer(ctx, job.subject))
    core.retell(map(changed, turns))
    for _ in drive(core, batches(core), owner):
        pass
    return scorer.scores


def play(job: Play, stretch: Stretch) -> PlayScores:
    turns = [turn for turn, _ in job.turns]

    def run(turns: Sequence[RecordedTurn], rewrite: Rewrite | None = None, leaders_only: bool = False) -> list[Score]:
        def changed(turn: RecordedTurn) -> RecordedTurn:
            return rewritten(turn, job.subject, rewrite, leaders_only) if rewrite else turn

        return _scores(job, stretch, lambda _: stretch.batches, turns, changed)

    others = {
        "ungated": lambda: run(turns, ungated),
        "hold": lambda: run(turns, hold),
        "no-watcher": lambda: run([turn for turn, owed in job.turns if not owed]),
        "strategist-only": lambda: run(job.strategist_only),
    }
    draws = range(job.nulls if "null" in job.baselines else 0)
    return PlayScores(
        run(turns),
        {name: others[name]() for name in job.baselines if name in others},
        [run(turns, null(job.seed, draw, job.spec.expiry_cutoff), leaders_only=True) for draw in draws],
    )
