"""IMPORT: one file's statements, with those that it takes from others."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from kestrel.user.text_files import read_text
from kestrel_runtime.base.refusal import KestrelError, suggest
from kestrel_runtime.lang import statements as s
from kestrel_runtime.lang.errors import LanguageError
from kestrel_runtime.lang.nesting import arming_order
from kestrel_runtime.lang.parse import parse, resolved

MAX_DEPTH = 8

Linked = tuple[list[s.Statement], int]


def plans_in(statements: Iterable[s.Statement]) -> list[s.PlanDef]:
    return [each for each in statements if isinstance(each, s.PlanDef)]


class Linker:
    """Reads each file once, however many Books and imports name it."""

    def __init__(self) -> None:
        self._linked: dict[Path, Linked] = {}

    def file(self, path: Path) -> list[s.Statement]:
        return self._file(path, ())[0]

    def program(self, program: s.Program, folder: Path) -> list[s.Statement]:
        return self._link(program, folder, ())[0]

    def _file(self, path: Path, above: tuple[Path, ...]) -> Linked:
        if (key := path.resolve()) not in self._linked:
            self._linked[key] = self._link(parse(read_text(path), str(path)), path.parent, (*above, key))
        return self._linked[key]

    def _link(self, program: s.Program, folder: Path, above: tuple[Path, ...]) -> Linked:
        """The statements, and how many files deep their imports run."""
        linked: list[s.Statement] = []
        depth = 0
        for statement in resolved(program):
            if not isinstance(statement, s.Import):
                linked.append(statement)
                continue
            offered, below = self._imported(statement, folder / statement.path, above)
            depth = max(depth, below + 1)
            for name in dict.fromkeys(statement.names):
                definitions = [each for each in offered if isinstance(each, s.Definition)]
                if not (found := [each for each in definitions if each.name == name]):
                    hint = suggest(name, (each.name for each in definitions))
                    raise LanguageError("unknown_name", f"{statement.path} defines no {name}", hint, statement.place)
                linked += found
        if depth:
            arming_order(plans_in(linked))
        return linked, depth

    def _imported(self, statement: s.Import, path: Path, above: tuple[Path, ...]) -> Linked:
        fault = partial(LanguageError, place=statement.place)
        too_deep = fault("too_large", "the imports run too deep", f"The limit is {MAX_DEPTH} files.")
        if len(above) >= MAX_DEPTH:
            raise too_deep
        try:
            if path.resolve() in above:
                raise fault("cycle", "the imports run in a circle", "Move what they share to a third file.")
            offered, below = self._file(path, above)
        except LanguageError:
            raise
        except KestrelError as error:
            raise fault(error.code, error.reason, error.hint) from None
        except ValueError:
            raise fault("no_such_file", "this is not a path", "Write ./other.kestrel.") from None
        if len(above) + below >= MAX_DEPTH:
            raise too_deep
        return offered, below
