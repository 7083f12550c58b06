"""Who is calling: a person at a terminal, or an agent. In any doubt, nothing interactive starts."""

import os
import sys
from collections.abc import Mapping
from typing import NamedTuple

import click

AGENT_VARIABLES = (
    "CI",
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_SESSION",
    "CURSOR_AGENT",
    "GEMINI_CLI",
    "OPENCODE",
    "AI_AGENT",
    "AGENT",
)
AGENT_PREFIX = "CODEX_"
FORMATS = ("text", "json", "human")


class Caller(NamedTuple):
    is_person: bool
    wants_json: bool
    because: str


def resolve(form: str | None, environment: Mapping[str, str], has_terminal: bool) -> Caller:
    """A flag wins. The environment comes before the terminal, since agents hold terminals too."""
    if form in ("text", "json"):
        return Caller(False, form == "json", f"it asked for {form}")
    named = [name for name in environment if name in AGENT_VARIABLES or name.startswith(AGENT_PREFIX)]
    first = min(filter(environment.get, named), default=None)
    if first and form != "human":
        return Caller(False, False, f"{first} is set")
    if not has_terminal or environment.get("TERM", "dumb") == "dumb":
        return Caller(False, False, "it is not at a terminal")
    return Caller(True, False, "it is at a terminal")


def caller() -> Caller:
    """Resolved once for each command, from the flags on it and on `kestrel` itself."""
    shared = click.get_current_context().meta
    if "caller" not in shared:
        shared["caller"] = resolve(shared.get("form"), os.environ, sys.stdin.isatty() and sys.stdout.isatty())
    found: Caller = shared["caller"]
    return found
