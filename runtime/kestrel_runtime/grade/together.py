"""Many Plays over the same days, in step, so that each day's prices and series are worked out once for all."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from attrs import evolve

from kestrel_runtime.grade.play import Play, Playing, PlayScores, Stretch
from kestrel_runtime.market import calendar
from kestrel_runtime.market.market import Market
from kestrel_runtime.spec import FillSpec


class Part(NamedTuple):
    play: Play
    days: range
    """By their place in the stretch."""
    until_flat: bool = False
    """It begins afresh after each close that no Plan outlasts, and goes on past its `days` until such a close."""


class Played(NamedTuple):
    part: int
    days: range
    scores: PlayScores | str
    """Or what went wrong."""
    is_cut: bool = False
    """The stretch ended with it, so it might have gone on."""


def play_together(parts: Sequence[Part], stretch: Stretch) -> Iterator[Played]:
    starting, going = defaultdict[int, list[int]](list), dict[int, tuple[int, Playing]]()
    for number, part in enumerate(parts):
        starting[part.days.start].append(number)
    for day, market in enumerate(_markets(stretch, parts[0].play.spec.fills)):
        if numbers := starting.pop(day, None):
            rest = evolve(stretch.tape, days=stretch.tape.days[day:])
            going.update((number, (day, Playing(parts[number].play, rest))) for number in numbers)
        is_cut = day + 1 == len(stretch.tape.days)
        for number, (first, playing) in list(going.items()):
            _, days, until_flat = parts[number]
            scores: PlayScores | str | None
            try:
                scores = playing.day(market, is_cut if until_flat else day == days[-1], until_flat)
            except Exception as error:
                scores = f"{type(error).__name__}: {error}"
            if scores:
                del going[number]
                yield Played(number, range(first, day + 1) if until_flat else days, scores, is_cut)
                if until_flat and day + 1 in days:
                    starting[day + 1].append(number)
        if not going and not starting:
            return


def _markets(stretch: Stretch, fills: FillSpec) -> Iterable[Market]:
    """Each day's, with all of its rows in. A core leaves one only as it takes up the next."""
    before = None
    for batch in stretch.batches:
        today = calendar.session_by(batch.day)
        market = Market(today, fills, stretch.tape, before.pasts(today) if before else stretch.pasts)
        market.add(batch)
        yield market
        if before:
            before.release()
        before = market
