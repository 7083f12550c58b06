"""What is held while no Pod is running to protect it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from kestrel.live import authorise, run_files
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.core.restore import restored_pod
from kestrel_runtime.state.model import Pod


def held(pod: Pod) -> str:
    positions = pod.open_positions.values()
    kept = [f"{each.held} of {each.package}" for each in positions if each.held]
    entries = [f"{x.unfilled} of {x.package}" for each in positions for x in each.orders.values() if x.is_entry]
    said = [f"Still held, with no STOP, EXIT or ttl to protect it: {'; '.join(kept)}."] if kept else []
    if entries and pod.spec.account:
        said.append(f"Entries that may still be working: {'; '.join(entries)}.")
    return " ".join(said)


def in_runs(paths: Iterable[Path]) -> Iterator[str]:
    for run in (each for each in run_files.read(paths) if not each.is_put_away):
        with suppress(KestrelError), authorise.alone_with(str(run.path)):  # one that is running is protected
            if words := held(restored_pod(run.records())):
                yield f"{run.path.name}: {words}"
