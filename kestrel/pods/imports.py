"""IMPORT: one file's statements, with those that it takes from others."""

from pathlib import Path

from kestrel.user.text_files import read_text
from kestrel_runtime.base.refusal import KestrelError, suggest
from kestrel_runtime.lang import statements as s
from kestrel_runtime.lang.errors import LanguageError
from kestrel_runtime.lang.nesting import arming_order
from kestrel_runtime.lang.parse import parse, resolved

MAX_DEPTH = 8


class Linker:
    """Reads each file once, however many Books and imports name it."""

    def __init__(self) -> None:
        self._linked: dict[Path, tuple[list[s.Statement], int]] = {}

    def file(self, path: Path) -> list[s.Statement]:
        return self._file(path, ())[0]

    def program(self, program: s.Program, folder: Path) -> list[s.Statement]:
        return self._link(program, folder, ())[0]

    def _file(self, path: Path, above: tuple[Path, ...]) -> tuple[list[s.Statement], int]:
        if (key := path.resolve()) not in self._linked:
            self._linked[key] = self._link(parse(read_text(path), str(path)), path.parent, (*above, key))
        return self._linked[key]

    def _link(self, program: s.Program, folder: Path, above: tuple[Path, ...]) -> tuple[list[s.Statement], int]:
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
            arming_order([each for each in linked if isinstance(each, s.PlanDef)])
        return linked, depth

    def _imported(self, statement: s.Import, path: Path, above: tuple[Path, ...]) -> tuple[list[s.Statement], int]:
        too_deep = LanguageError(
            "too_large", "the imports run too deep", f"The limit is {MAX_DEPTH} files.", statement.place
        )
        if len(above) >= MAX_DEPTH:
            raise too_deep
        try:
            if path.resolve() in above:
                raise LanguageError(
                    "cycle", "the imports run in a circle", "Move what they share to a third file.", statement.place
                )
            offered, below = self._file(path, above)
        except LanguageError:
            raise
        except KestrelError as error:
            raise LanguageError(error.code, error.reason, error.hint, statement.place) from None
        except ValueError:
            raise LanguageError(
                "no_such_file", "this is not a path", "Write ./other.kestrel.", statement.place
            ) from None
        if len(above) + below >= MAX_DEPTH:
            raise too_deep
        return offered, below
