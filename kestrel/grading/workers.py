"""Where stretches are played: in this process, on this machine's cores, or on a Dask cluster."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from signal import SIG_IGN, SIGINT, signal
from typing import Any

from attrs import frozen

from kestrel.grading.store import engine
from kestrel_actors.runfile.bus_file import Failure
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.grade.play import Play, PlayScores, Stretch, play

CONNECT_WITHIN = 10

Outcomes = list[PlayScores | str]
"""For each Play, its scores or what went wrong."""


@frozen
class Workers:
    count: int
    submit: Callable[[list[Play], Stretch], Future[Outcomes]]


def work(plays: list[Play], stretch: Stretch, wanted: str) -> Outcomes:
    if engine() != wanted:
        return ["a worker has another version of Kestrel"] * len(plays)
    outcomes: Outcomes = []
    for each in plays:
        try:
            outcomes.append(play(each, stretch))
        except Exception as error:
            outcomes.append(f"{type(error).__name__}: {error}")
    return outcomes


@contextmanager
def open_workers(count: int | None, cluster: str | None) -> Iterator[Workers]:
    if count == 1 and not cluster:
        yield Workers(1, _here)
    else:
        with _cluster(cluster) if cluster else _cores(count) as workers:
            yield workers


def _here(plays: list[Play], stretch: Stretch) -> Future[Outcomes]:
    done: Future[Outcomes] = Future()
    done.set_result(work(plays, stretch, engine()))
    return done


@contextmanager
def _cores(count: int | None) -> Iterator[Workers]:
    # Unlike the standard pool, loky replaces dead workers and needs no `__main__` guard in a user's script.
    import loky

    pools: list[Any] = []
    count = count or loky.cpu_count()

    def submit(plays: list[Play], stretch: Stretch) -> Future[Outcomes]:
        # Ctrl-C is left to this process.
        pools[:] = [loky.get_reusable_executor(count, initializer=signal, initargs=(SIGINT, SIG_IGN))]
        sent: Future[Outcomes] = pools[0].submit(work, plays, stretch, engine())
        return sent

    try:
        yield Workers(count, submit)
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    try:
        import distributed
    except ImportError:
        hint = "Install Kestrel with its extra, here and on the workers: pip install '.[dask]'"
        raise KestrelError("missing_extra", "--cluster needs Dask", hint) from None
    dask: Any = distributed
    try:
        client = dask.Client(address, timeout=CONNECT_WITHIN, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Failure("no_cluster", f"no Dask scheduler answers at {address}: {error}", "Check its address.") from None
    with client, warnings.catch_warnings():
        # The tape goes inside the task. Data that was scattered ahead would be lost with its worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            client.wait_for_workers(1, timeout=CONNECT_WITHIN)
        except TimeoutError:
            raise Failure("no_cluster", f"the scheduler at {address} has no workers", "Start `dask worker`.") from None
        pool = client.get_executor(pure=False)
        yield Workers(sum(client.nthreads().values()), lambda *job: pool.submit(work, *job, engine()))
