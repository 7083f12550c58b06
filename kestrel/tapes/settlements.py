"""Which options a `[[tape]]`'s settlement values are for."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date

from kestrel.tapes.source import FileSource
from kestrel_runtime.base.refusal import KestrelError, suggest
from kestrel_runtime.market import calendar
from kestrel_runtime.market.contracts import option, product
from kestrel_runtime.spec import Settlement


def settlements(source: FileSource, underlying: str, symbols: Iterable[str]) -> Iterator[Settlement]:
    """A value that names no root is the close's, unless only morning-settled options expire that day."""
    roots: dict[date, set[str]] = defaultdict(set)
    for contract in filter(None, map(option, symbols)):
        if contract.product.underlying == underlying:
            roots[contract.expiry_day].add(contract.root)
    for dated, value in sorted(source.settle.items()):
        own = roots[day := calendar.session_by(dated).day]
        for root in sorted({each for each in own if not product(each).morning_settled} or own):
            yield Settlement(root, day, value)
    known = sorted({root for each in roots.values() for root in each})
    for root, values in sorted(source.settle_roots.items()):
        if root not in known:
            raise KestrelError("ambiguous_settle", f"settle names {root}, which the tape lacks", suggest(root, known))
        yield from (Settlement(root, calendar.session_by(day).day, value) for day, value in sorted(values.items()))
