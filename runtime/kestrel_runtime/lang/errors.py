"""Errors that point into Kestrel text."""

from attrs import frozen

from kestrel_runtime.base.refusal import KestrelError


@frozen
class Place:
    file: str = "<text>"
    line: int = 1
    text: str = ""


class LineError(Exception):
    """A fault in one line, raised by code that does not know which line it is reading."""

    def __init__(self, code: str, reason: str, hint: str, column: int | None = None) -> None:
        super().__init__(code, reason, hint, column)
        self.code, self.reason, self.hint, self.column = code, reason, hint, column


class LanguageError(KestrelError):
    """A fault at a file, line and column."""

    def __init__(self, code: str, reason: str, hint: str, place: Place, column: int | None = None) -> None:
        self.place = place
        self.column = column or len(place.text) - len(place.text.lstrip()) + 1
        super().__init__(code, f"{place.file}:{place.line}:{self.column}: {reason}", hint)

    @property
    def excerpt(self) -> tuple[str, str]:
        """The part of the line around the fault, and a caret to print under it."""
        start = max(0, self.column - 81)
        return self.place.text[start : start + 120].replace("\t", " "), " " * (self.column - 1 - start) + "^"
