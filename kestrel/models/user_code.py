"""Import the agent that `python:MODULE:NAME` names."""

import sys
from collections.abc import Callable
from functools import reduce
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from kestrel.user.sandbox import FOLDER, permitted
from kestrel_actors.support.errors import contained
from kestrel_runtime.base.refusal import KestrelError


def load(name: str, folder: Path, scrubbed: Callable[[str], str]) -> object:
    module, _, inner = name.partition(":")
    if (beside := str(folder.resolve())) not in sys.path:
        sys.path.append(beside)
    if FOLDER.get():
        _check_confined(module)
    hint = "Write python:MODULE:NAME. The module may stand beside the pod file."
    with contained(lambda why: KestrelError("bad_agent", f"python:{name} cannot be loaded: {scrubbed(why)}", hint)):
        target: object = reduce(getattr, inner.split("."), import_module(module))
    if not callable(getattr(target, "decide", target)):
        raise KestrelError("bad_agent", f"python:{name} cannot be called", "Name a function, or a class with decide.")
    return target


def _check_confined(module: str) -> None:
    """Each package on the way to it too, since any may be a link. Finding them in this way runs none."""
    top, *inner = module.split(".")
    found = find_spec(top) if top.isidentifier() else None
    while found:
        within = list(found.submodule_search_locations or ())
        for place in filter(None, (found.origin, *within)):
            permitted(Path(place if Path(place).is_absolute() else "/"), module)
        found = PathFinder.find_spec(inner.pop(0), within) if inner else None
