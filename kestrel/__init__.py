"""Kestrel: models write bounded Plans, and a deterministic core fires them through one Gate."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kestrel_runtime import VERSION as __version__

if TYPE_CHECKING:
    from kestrel.audit.replay import replay
    from kestrel.grading.grade import grade
    from kestrel.grading.result import Grade
    from kestrel.results.result import Result
    from kestrel.running.frame import frame
    from kestrel.running.run import run
    from kestrel.training.rewards import Reward
    from kestrel_actors.models.agent import Answer, Prompt
    from kestrel_runtime.base.refusal import KestrelError
    from kestrel_runtime.frames.model import Frame
    from kestrel_runtime.lang.errors import LanguageError
    from kestrel_runtime.lang.parse import parse
    from kestrel_runtime.lang.printer import show_program as format
    from kestrel_runtime.lang.statements import Program
    from kestrel_runtime.spec import Usage

__all__ = [
    "Answer",
    "Frame",
    "Grade",
    "KestrelError",
    "LanguageError",
    "Program",
    "Prompt",
    "Result",
    "Reward",
    "Usage",
    "__version__",
    "format",
    "frame",
    "grade",
    "parse",
    "replay",
    "run",
]

# Loaded on first use, so that the command starts without numpy, Trio or the grammar.
_HOMES = {
    "run": "kestrel.running.run:run",
    "replay": "kestrel.audit.replay:replay",
    "grade": "kestrel.grading.grade:grade",
    "Grade": "kestrel.grading.result:Grade",
    "frame": "kestrel.running.frame:frame",
    "Frame": "kestrel_runtime.frames.model:Frame",
    "Prompt": "kestrel_actors.models.agent:Prompt",
    "Answer": "kestrel_actors.models.agent:Answer",
    "Usage": "kestrel_runtime.spec:Usage",
    "Result": "kestrel.results.result:Result",
    "Reward": "kestrel.training.rewards:Reward",
    "parse": "kestrel_runtime.lang.parse:parse",
    "format": "kestrel_runtime.lang.printer:show_program",
    "Program": "kestrel_runtime.lang.statements:Program",
    "LanguageError": "kestrel_runtime.lang.errors:LanguageError",
    "KestrelError": "kestrel_runtime.base.refusal:KestrelError",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'kestrel' has no attribute {name!r}")
        module, _, attribute = _HOMES[name].partition(":")
        return getattr(import_module(module), attribute)
