"""Where Kestrel keeps its own files, by the XDG convention."""

import os
from pathlib import Path
from typing import Literal

_USUAL = {"CACHE": ".cache", "CONFIG": ".config", "STATE": ".local/state"}


def home(kind: Literal["CACHE", "CONFIG", "STATE"]) -> Path:
    return Path(os.environ.get(f"XDG_{kind}_HOME") or Path.home() / _USUAL[kind]) / "kestrel"
