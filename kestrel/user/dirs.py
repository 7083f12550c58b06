"""Where Kestrel keeps its own files, by the XDG convention."""

import os
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Literal

_USUAL = {"CACHE": ".cache", "CONFIG": ".config", "STATE": ".local/state"}


def home(kind: Literal["CACHE", "CONFIG", "STATE"]) -> Path:
    return Path(os.environ.get(f"XDG_{kind}_HOME") or Path.home() / _USUAL[kind]) / "kestrel"


def write_private(path: Path, text: str) -> None:
    """All or nothing, and for its owner alone."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as draft:
        draft.write(text)
    Path(draft.name).replace(path)
