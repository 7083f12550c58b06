"""Loads of work that are out with the workers."""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait

from attrs import define, evolve, field, frozen

from kestrel.grading.day_spans import Stretches
from kestrel.grading.workers import Workers
from kestrel_actors.support.errors import first_cause
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.grade.together import Part, Played


@frozen
class Load:
    """Its days go by their place on the tape."""

    parts: list[Part]
    days: range
    then: Callable[[list[Played]], None]
    again: bool = False


@define
class Loads:
    stretches: Stretches
    workers: Workers
    _out: dict[Future[list[Played]], Load] = field(factory=dict)

    def send(self, load: Load) -> None:
        parts = [each._replace(days=_shifted(each.days, -load.days.start)) for each in load.parts]
        self._out[self.workers.submit(parts, self.stretches.stretch(load.days))] = load

    def collect(self, most_left: int) -> None:
        """A worker that dies takes its neighbours' loads with it, so each of those is tried once more, alone."""
        lost: list[Load] = []
        while self._out or lost:
            if not self._out:
                self.send(evolve(lost.pop(), again=True))
            must_wait = bool(lost) or len(self._out) > most_left or any(each.again for each in self._out.values())
            if not (done := wait(self._out, None if must_wait else 0, FIRST_COMPLETED).done):
                return
            for future in done:
                load = self._out.pop(future)
                if not (error := future.exception()):
                    load.then([each._replace(days=_shifted(each.days, load.days.start)) for each in future.result()])
                elif load.again:
                    reason = f"its worker failed: {said(error)}"
                    load.then([Played(number, each.days, reason) for number, each in enumerate(load.parts)])
                else:
                    lost.append(load)


def said(error: BaseException) -> str:
    error = first_cause(error)
    return error.reason if isinstance(error, KestrelError) else f"{type(error).__name__}: {error}".partition("\n")[0]


def _shifted(days: range, by: int) -> range:
    return range(days.start + by, days.stop + by)
