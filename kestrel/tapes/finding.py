"""Which files a `[[tape]]`'s path means: one, a glob, or those of a LEAN data folder."""

import re
from datetime import date
from glob import glob
from pathlib import Path

from kestrel.confinement import permitted
from kestrel.tapes.source import Days, FileSource
from kestrel_runtime.market.contracts import product
from kestrel_runtime.refusal import KestrelError, nearest

_LEAN = re.compile(
    r"(?P<market>equity|index|option|indexoption)/usa/(?P<resolution>tick|second|minute)/(?P<root>[^/]+)/"
    r"(?P<day>\d{4}(0\d|1[012])[0-3]\d)_(?P<kind>trade|quote)[^/]*\.zip$"
)
_COARSEST_FIRST = ("minute", "second", "tick")


def find_files(source: FileSource, days: Days) -> list[tuple[Path, str]]:
    """Each file, and what to call it in a message."""
    pattern = str(Path(source.path).expanduser())
    literal = permitted(source.folder / pattern)
    if literal.is_dir():
        names = [str(Path(pattern, each)) for each in _lean_files(literal, source, days)]
    else:
        names = [pattern] if literal.exists() else sorted(glob(pattern, root_dir=source.folder, recursive=True))  # noqa: PTH207
    if not names:
        guess = nearest(literal.name, (each.name for each in literal.parent.glob("*")))
        hint = f"Did you mean {guess}?" if guess else "A tape's path is relative to the pod file."
        raise KestrelError("no_such_tape", f"no file matches {source.path}", hint)
    return [(permitted(source.folder / name, source.path), name) for name in names]


def _lean_files(folder: Path, source: FileSource, days: Days) -> list[Path]:
    """The finest of each day's resolutions, and no other: two would count every trade twice."""
    found = {
        path: parts
        for path in sorted(folder.rglob("*.zip"))
        if (parts := _LEAN.search((folder.resolve() / path.relative_to(folder)).as_posix()))
    }
    if not found:
        raise KestrelError("no_such_tape", f"{source.path} is a folder", f'Name its files: "{source.path}/*.csv".')
    chosen = {
        parts.group("market", "root", "day", "kind"): path.relative_to(folder)
        for path, parts in sorted(found.items(), key=lambda each: _preference(each[1]))
        if source.symbol in (None, parts["root"].upper(), product(parts["root"].upper()).underlying)
        and date.fromisoformat(parts["day"]) in days
    }
    if not chosen:
        reason = f"the LEAN folder {source.path} has nothing for {source.symbol or 'any symbol'} on the days to run"
        raise KestrelError("empty_tape", reason, "Check its symbol, and the pod's start and end.")
    return sorted(chosen.values())


def _preference(parts: re.Match[str]) -> int:
    """Quote ticks cannot be read. They are chosen only where nothing else has the quotes, and then they are refused."""
    return -1 if parts.group("resolution", "kind") == ("tick", "quote") else _COARSEST_FIRST.index(parts["resolution"])
