"""The runs in a folder, from their notes alone."""

from pathlib import Path

from kestrel.user.aliases import Json
from kestrel.user.sandbox import permitted
from kestrel_actors.runfile.bus_file import read_notes
from kestrel_runtime.base.refusal import KestrelError


def list_runs(folder: Path) -> list[Json]:
    return sorted(map(_about, folder.glob("*.db")), key=lambda each: (each["started"] or "", each["run"]))


def _about(path: Path) -> Json:
    unknown = dict.fromkeys(["name", "mode", "started", "hash", "complete", "synthetic", "pnl"])
    about: Json = {"run": str(path), "days": [], **unknown}
    try:
        notes = read_notes(permitted(path))
    except KestrelError:
        return {**about, "status": "unreadable"}
    result = notes.get("result", {})
    status = "unfinished" if not result else "complete" if result["complete"] else "incomplete"
    return {**about, **notes.get("about", {}), **result, "status": status}
