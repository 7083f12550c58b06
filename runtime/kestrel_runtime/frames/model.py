"""A Frame: rows of text for a model, and behind each row its values and where they came from."""

from enum import StrEnum
from functools import cached_property
from typing import Any

from attrs import field, frozen

from kestrel_runtime.base.units import ONE, decimal
from kestrel_runtime.spec import Tier
from kestrel_runtime.state.guidance import Voice

MISSING, NEVER = "missing", "never on this tape"

Plain = int | float | str | None
Seen = dict[str, dict[str, str]]
"""What a transcript holds: by section, the text of each row."""


class Kind(StrEnum):
    OBSERVED = "observed"
    CALCULATED = "calculated"
    DETECTOR = "detector"
    MODEL = "model"


@frozen
class Value:
    value: Plain
    """None is missing."""
    kind: Kind
    source: str
    version: str | None = None
    confidence: str | None = None

    def __attrs_post_init__(self) -> None:
        if not self.source or (self.kind == Kind.MODEL and not (self.version and self.confidence)):
            raise ValueError("a value needs its source, and a model's value its version and confidence too")

    def as_json(self) -> dict[str, Any]:
        claim = {"version": self.version, "confidence": self.confidence} if self.kind == Kind.MODEL else {}
        return {"value": self.value, "class": self.kind.value, "source": self.source, **claim}


def observed(value: Plain, source: str = "tape") -> Value:
    return Value(value, Kind.OBSERVED, source)


def from_bus(**values: Plain) -> dict[str, Value]:
    return {name: observed(value, "bus") for name, value in values.items()}


def calculated(value: Plain) -> Value:
    return Value(value, Kind.CALCULATED, "core")


def said(text: str, voice: Voice) -> Value:
    author = voice.author
    if author.tier in (Tier.OWNER, Tier.RUNTIME):
        return observed(text, author.tier.value)
    confidence = "unstated" if voice.confidence is None else decimal(voice.confidence)
    return Value(text, Kind.MODEL, author.model or author.tier.value, author.version or "unknown", confidence)


def number(millionths: float | None) -> float | None:
    return None if millionths is None or millionths != millionths else millionths / ONE


@frozen
class Row:
    key: str
    """Names the row from one Frame to the next, so that a delta can tell what is new."""
    text: str
    values: dict[str, Value]
    shed: float = 0
    """Over budget, the highest goes first. 0 never goes."""
    short: str | None = None
    """Enough, for a reader who has seen the rows before it."""

    def as_json(self) -> dict[str, Any]:
        return {"text": self.text, "values": {name: each.as_json() for name, each in self.values.items()}}


@frozen
class Section:
    title: str
    rows: list[Row]
    legend: str = ""
    """Said once, when the section is first shown."""
    is_history: bool = False
    """Its rows never change, and their falling out of view is no news."""
    inline: bool = False

    def text(self, first: bool) -> str:
        head = " ".join(filter(None, [self.title, self.legend, self._sources()] if first else [self.title]))
        texts = [row.text for row in self.rows] or ["none"]
        one_line = self.inline or (len(texts) == 1 and not first)
        return f"{head} {', '.join(texts)}" if one_line else "\n".join([head, *texts])

    def _sources(self) -> str:
        """The commonest class goes without the names of its values."""
        groups: dict[str, dict[str, None]] = {}
        for row in self.rows:
            for name, value in row.values.items():
                groups.setdefault(f"{value.kind} by {value.source}".replace("observed by", "from"), {})[name] = None
        ordered = sorted(groups.items(), key=lambda group: -len(group[1]))
        parts = [f"{' '.join(names)} {label}" if rank else label for rank, (label, names) in enumerate(ordered)]
        return f"[{'; '.join(parts)}]" if parts else ""


@frozen
class Frame:
    book: str | None
    when: str
    asof_seq: int
    not_live: str
    keyframe: bool
    sections: list[Section]
    known: frozenset[str] = field(factory=frozenset)
    """The sections that the transcript has already introduced."""
    dropped: int = 0
    emptied: tuple[str, ...] = ()
    """The sections that lost every row."""

    @cached_property
    def text(self) -> str:
        head = f"FRAME {self.book or 'pod'} {self.when} {self.not_live or 'LIVE'}"
        lines = [head if self.keyframe else f"+ {self.when}"]
        lines += (section.text(section.title not in self.known) for section in self.sections)
        if self.dropped:
            whole = f": all of {', '.join(self.emptied)}" if self.emptied else ""
            lines.append(f"DROPPED {self.dropped} oldest and farthest rows, to fit{whole}")
        return "\n".join(lines)

    def as_json(self) -> dict[str, Any]:
        return {
            "book": self.book,
            "when": self.when,
            "asof_seq": self.asof_seq,
            "live": not self.not_live,
            "not_live": self.not_live,
            "keyframe": self.keyframe,
            "dropped": self.dropped,
            "sections": [{"title": each.title, "rows": list(map(Row.as_json, each.rows))} for each in self.sections],
            "text": self.text,
        }
