"""Name every setting that a file needs in one message, by trying it with a stand-in for each."""

from collections.abc import Callable
from typing import Any

from attrs import evolve

from kestrel.tapes.source import FileSource, NeedsSetting
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.base.units import MINUTE

STAND_INS: dict[str, Any] = {
    "symbol": "XYZ",
    "size": 1,
    "timezone": "America/New_York",
    "bar": MINUTE,
    "stamp": "start",
    "dates": "month-first",
}


def with_the_rest(first: KestrelError, source: FileSource, attempt: Callable[[FileSource], object]) -> KestrelError:
    errors = [first]
    while (tried := _answered(source, errors[-1])) != source:
        try:
            attempt(source := tried)
            break
        except KestrelError as error:
            if _answered(source, error) == source:
                break  # a fault of its own, which the stand-ins may have caused
            errors.append(error)
    return KestrelError(first.code, "; ".join(x.reason for x in errors), " ".join(x.hint for x in errors))


def _answered(source: FileSource, error: KestrelError) -> FileSource:
    if not isinstance(error, NeedsSetting):
        return source
    stand_ins = {name: STAND_INS[name] for name in error.settings if not getattr(source, name)}
    return evolve(source, columns=error.columns | source.columns, **stand_ins)
