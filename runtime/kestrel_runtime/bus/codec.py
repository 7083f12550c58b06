"""The Bus as bytes: one line of canonical JSON for each record, chained by hashes."""

import json
from datetime import date
from functools import lru_cache
from hashlib import sha256
from typing import Any

from cattrs import Converter

from kestrel_runtime.bus.events import KINDS, Record
from kestrel_runtime.spec import Author

GENESIS = "0" * 64

_converter = Converter(forbid_extra_keys=True)
_converter.register_unstructure_hook(date, date.isoformat)
_converter.register_structure_hook(date, lambda text, _: date.fromisoformat(text))
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False, check_circular=False).encode
_author = lru_cache(maxsize=256)(_converter.get_unstructure_hook(Author))


def encode(record: Record) -> str:
    fields: dict[str, Any] = _converter.unstructure(record.event)
    fields.update(seq=record.seq, ts=record.ts, kind=record.event.kind, book=record.book, plan=record.plan)
    fields["authored_by"] = _author(record.authored_by)
    return _canonical(fields)


def decode(line: str) -> Record:
    fields = json.loads(line)
    seq, ts, book, plan = (fields.pop(name) for name in ("seq", "ts", "book", "plan"))
    author, kind = _converter.structure(fields.pop("authored_by"), Author), KINDS[fields.pop("kind")]
    return Record(seq, ts, book, plan, author, _converter.structure(fields, kind))


def link(previous: str, line: str) -> str:
    return sha256(f"{previous}{line}".encode()).hexdigest()
