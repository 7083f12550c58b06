"""Name every setting that a file needs in one message, by trying it with a stand-in for each."""

import re
from collections.abc import Callable
from typing import Any

from attrs import evolve

from kestrel.tapes.source import FileSource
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
    while (tried := _answered(source, errors[-1].hint)) != source:
        try:
            attempt(source := tried)
            break
        except KestrelError as error:
            if _answered(source, error.hint) == source:
                break  # a fault of its own, which the stand-ins may have caused
            errors.append(error)
    return KestrelError(first.code, "; ".join(x.reason for x in errors), " ".join(x.hint for x in errors))


def _answered(source: FileSource, hint: str) -> FileSource:
    if named := re.search(r'columns = { (\w+) = "(.*?)" }', hint):
        return source if named[2] == "..." else evolve(source, columns={named[1]: named[2]} | source.columns)
    wanted = (name for name in STAND_INS if re.search(rf"\b{name} = ", hint) and not getattr(source, name))
    return evolve(source, **{name: STAND_INS[name] for name in wanted})
