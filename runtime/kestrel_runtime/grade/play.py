"""Play a stretch of days for a subject and its counterfactuals. No model is called, so this may run anywhere."""

from collections.abc import Iterable, Iterator, Sequence

from attrs import evolve, field, frozen

from kestrel_runtime.bus.events import Woke
from kestrel_runtime.core.core import Core, Need, RecordedTurn, Reply
from kestrel_runtime.grade.counterfactuals import Rewrite, hold, null, rewritten, ungated
from kestrel_runtime.grade.score import Score, Scorer
from kestrel_runtime.grade.subject import Subject
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Batch
from kestrel_runtime.market.market import Market
from kestrel_runtime.market.signal import Past
from kestrel_runtime.spec import OWNER, Manifest, PodSpec
from kestrel_runtime.turns.opening_turn import opening_turn


@frozen
class Stretch:
    """Days in a row, and what their series know of the days before."""

    tape: Manifest
    batches: Iterable[Batch]
    pasts: dict[str, Past]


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

    @property
    def draws(self) -> int:
        return self.nulls if "null" in self.baselines else 0

    @property
    def work_a_day(self) -> int:
        """In Books."""
        return len(self.spec.books) * (1 + len(self.versus) + self.draws)

    @property
    def versus(self) -> list[str]:
        return [name for name in self.baselines if name in ("ungated", "hold", "no-watcher", "strategist-only")]


@frozen
class PlayScores:
    """Each holds a Score for every day of the stretch."""

    subject: list[Score]
    versus: dict[str, list[Score]]
    nulls: list[list[Score]]


def tierless(spec: PodSpec) -> PodSpec:
    return evolve(spec, books=tuple(evolve(book, tiers=()) for book in spec.books), pm=None) if spec.seats else spec


def first_market(spec: PodSpec, tape: Manifest, pasts: dict[str, Past]) -> Market:
    return Market(calendar.session_by(tape.days[0].day), spec.fills, tape, pasts)


def holds_overnight(core: Core) -> bool:
    return any(plan.deadline is None or plan.deadline > core.now for plan in core.pod.live_plans)


class Playing:
    """A Play from the first day of `tape`, under one envelope. It is given a day at a time."""

    def __init__(self, play: Play, tape: Manifest) -> None:
        self._play = play
        self._runs: Iterator[_Run] | list[_Run] = _runs(play, tape)

    def day(self, market: Market, is_last: bool, until_flat: bool) -> PlayScores | None:
        """Returns the scores once it has ended, which with `until_flat` is at the first close that no Plan outlasts."""
        going, scores = list[_Run](), list[list[Score]]()
        for number, run in enumerate(self._runs):  # each is made as it is reached, so a day's nulls never pile up
            run.day(market)
            is_last |= until_flat and not number and not holds_overnight(run.core)
            if is_last:
                scores.append(run.end())
            else:
                going.append(run)
        self._runs, names = going, self._play.versus
        if not is_last:
            return None
        return PlayScores(scores[0], dict(zip(names, scores[1:], strict=False)), scores[1 + len(names) :])


def _runs(play: Play, tape: Manifest) -> Iterator["_Run"]:
    """The subject, then what it is set against, and then the nulls."""
    turns = [turn for turn, _ in play.turns]
    others = {
        "ungated": lambda: _Run(play, tape, turns, ungated),
        "hold": lambda: _Run(play, tape, turns, hold),
        "no-watcher": lambda: _Run(play, tape, [turn for turn, owed in play.turns if not owed]),
        "strategist-only": lambda: _Run(play, tape, play.strategist_only),
    }
    yield _Run(play, tape, turns)
    yield from (others[name]() for name in play.versus)
    for draw in range(play.draws):
        yield _Run(play, tape, turns, null(play.seed, draw, play.spec.expiry_cutoff), leaders_only=True)


class _Run:
    """One core, whose turns are told to it, perhaps rewritten."""

    def __init__(
        self,
        play: Play,
        tape: Manifest,
        turns: Sequence[RecordedTurn],
        rewrite: Rewrite | None = None,
        leaders_only: bool = False,
    ) -> None:
        self._subject, self._rewrite, self._leaders_only = play.subject, rewrite, leaders_only
        self.core = Core(tierless(play.spec), tape)
        self._scorer = self.core.attach(lambda ctx: Scorer(ctx, play.subject))
        self.core.retell(map(self._changed, turns))

    def day(self, market: Market) -> None:
        self.core.feed(market)
        self._advance()

    def end(self) -> list[Score]:
        self.core.feed(None)
        self._advance()
        return self._scorer.scores

    def _advance(self) -> None:
        need = Need.NOTHING
        while need not in (Need.TAPE, Need.ENDED):
            need = self.core.advance()
            for record in self.core.take():
                if isinstance(woke := record.event, Woke):
                    text = opening_turn(self.core.pod.books[record.book or ""].spec, woke)
                    turn = self._changed(RecordedTurn(woke.lands, OWNER, record.book, text))
                    self.core.answer(Reply(woke.wake, OWNER, turn.text))

    def _changed(self, turn: RecordedTurn) -> RecordedTurn:
        return rewritten(turn, self._subject, self._rewrite, self._leaders_only) if self._rewrite else turn
