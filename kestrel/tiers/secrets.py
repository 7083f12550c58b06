"""Keys: from the environment, or from a file that only its owner can read."""

import json
import os
from pathlib import Path
from tempfile import NamedTemporaryFile

from kestrel.homes import home
from kestrel_runtime.refusal import KestrelError

NAMES = ("ANTHROPIC_API_KEY",)


def path() -> Path:
    return home("CONFIG") / "secrets.json"


def stored() -> dict[str, str]:
    if not path().exists():
        return {}
    if path().stat().st_mode & 0o077:
        raise KestrelError("secrets_exposed", f"other users can read {path()}", f"Run `chmod 600 {path()}`.")
    try:
        return {str(name): str(value) for name, value in json.loads(path().read_bytes()).items()}
    except (ValueError, AttributeError):
        raise KestrelError("bad_secrets", f"{path()} cannot be read", "Delete it, and set the keys again.") from None


def store(secrets: dict[str, str]) -> None:
    path().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile("w", dir=path().parent, delete=False) as draft:  # made for its owner alone
        json.dump(secrets, draft)
    Path(draft.name).replace(path())


def secret(name: str) -> str | None:
    return os.environ.get(name, "").strip() or stored().get(name)


def origin(name: str) -> str | None:
    return "the environment" if os.environ.get(name, "").strip() else str(path()) if name in stored() else None


def scrubbed(text: str) -> str:
    for key in filter(None, map(secret, NAMES)):
        text = text.replace(key, "[secret]")
    return text
