"""The one input box, with history and completion."""

import re
from collections.abc import Iterable
from os.path import commonprefix

import urwid

MAX_TYPED = 32_000


class Box(urwid.Edit):
    def __init__(self) -> None:
        super().__init__([("key", " › ")])
        self._history: list[str] = []
        self._back, self._draft = 0, ""

    def valid_char(self, ch: str) -> bool:
        return len(ch) == 1 and ch.isprintable() and len(self.edit_text) < MAX_TYPED

    def put(self, text: str) -> None:
        self.edit_text, self.edit_pos = text, len(text)

    def paste(self, key: str) -> None:
        """What is pasted is only ever text."""
        if self.valid_char(letter := " " if key == "tab" else key) or (key == "enter" and self.valid_char(" ")):
            self.insert_text("\n" if key == "enter" else letter)

    def take(self) -> str:
        text: str = self.edit_text.strip()
        if self._history[-1:] != [text]:
            self._history.append(text)
        self._back = 0
        self.put("")
        return text

    def recall(self, steps: int) -> None:
        self._draft = self._draft if self._back else self.edit_text
        self._back = min(max(self._back + steps, 0), len(self._history))
        self.put(self._history[-self._back] if self._back else self._draft)

    def complete(self, words: Iterable[str]) -> list[str]:
        """Complete the last word as far as the choices agree. Returns them if there are several."""
        start = re.split(r"[\s(,]", self.edit_text)[-1]
        choices = sorted({word for word in words if word.lower().startswith(start.lower())}) if start else []
        shared = f"{choices[0]} " if len(choices) == 1 else commonprefix(choices)  # noqa: RUF071
        if len(shared) >= len(start) > 0:
            self.put(self.edit_text[: -len(start)] + shared)
        return choices if len(choices) > 1 else []
