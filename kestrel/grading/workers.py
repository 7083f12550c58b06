"""Where stretches are played: in this process, on this machine's cores, or on a Dask cluster."""

import gc
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from signal import SIG_IGN, SIGINT, signal
from typing import Any

from attrs import evolve, frozen

from kestrel.grading.store import engine
from kestrel_actors.runfile.bus_file import Failure
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.grade.play import Stretch
from kestrel_runtime.grade.together import Part, Played, play_together

CONNECT_WITHIN = 10


@frozen
class Workers:
    count: int
    submit: Callable[[list[Part], Stretch], Future[list[Played]]]


def work(parts: list[Part], stretch: Stretch, wanted: str) -> list[Played]:
    if engine() != wanted:
        return [
            Played(number, each.days, "a worker has another version of Kestrel") for number, each in enumerate(parts)
        ]
    return list(play_together(parts, stretch))


@contextmanager
def open_workers(count: int | None, cluster: str | None) -> Iterator[Workers]:
    if count == 1 and not cluster:
        yield Workers(1, _here)
    else:
        with _cluster(cluster) if cluster else _cores(count) as workers:
            yield workers


def _here(parts: list[Part], stretch: Stretch) -> Future[list[Played]]:
    done: Future[list[Played]] = Future()
    done.set_result(work(parts, stretch, engine()))
    return done


def _set_up() -> None:
    signal(SIGINT, SIG_IGN)  # Ctrl-C is left to the main process
    # Each core that has ended is garbage, which is cheapest to collect while it is still in the processor's cache.
    gc.freeze()
    gc.set_threshold(10_000, 20, 20)


@contextmanager
def _cores(count: int | None) -> Iterator[Workers]:
    # Unlike the standard pool, loky replaces dead workers and needs no `__main__` guard in a user's script.
    import loky

    pools: list[Any] = []
    count = count or loky.cpu_count()

    def submit(parts: list[Part], stretch: Stretch) -> Future[list[Played]]:
        pools[:] = [loky.get_reusable_executor(count, initializer=_set_up)]
        sent: Future[list[Played]] = pools[0].submit(work, parts, stretch, engine())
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

        def submit(parts: list[Part], stretch: Stretch) -> Future[list[Played]]:
            sent: Future[list[Played]] = pool.submit(work, parts, evolve(stretch, batches=[*stretch.batches]), engine())
            return sent

        yield Workers(sum(client.nthreads().values()), submit)
