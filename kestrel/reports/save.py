"""Put a report in a file. It may take the place of an earlier report, and of nothing else."""

from pathlib import Path

from kestrel.results.fills_table import COLUMNS
from kestrel_runtime.base.refusal import KestrelError

_OURS = (b"<!doctype html>\n<!-- A Kestrel report -->", ",".join(COLUMNS).encode())


def check_free(path: Path | None) -> None:
    if path and not path.parent.is_dir():
        raise KestrelError("cannot_create", f"there is no folder {path.parent}", "Make it, or choose another place.")
    if path and path.exists():
        with path.open("rb") as file:
            if not file.read(200).startswith(_OURS):
                raise KestrelError("file_exists", f"{path} exists, and is not a Kestrel report", "Choose another name.")


def write(path: Path, text: str) -> None:
    check_free(path)
    path.write_bytes(text.encode(errors="replace"))
