"""How every command speaks: as text or as JSON, and never with a traceback."""

import json
import re
from typing import Any, NoReturn

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """One line that cannot move the cursor, recolour the terminal or reverse what is around it."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(*lines: str, err: bool = False) -> None:
    click.echo("\n".join(map(inert, lines)), err=err)


def say_json(value: object) -> None:
    click.echo(json.dumps(value))


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        as_json = "--json" in ctx.args
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            if not as_json:
                raise
            _fail(as_json, 2, "usage", error.format_message(), "Add --help to see how it is used.")
        except KeyboardInterrupt as stop:
            _fail(
                as_json,
                130,
                "interrupted",
                "stopped by Ctrl-C",
                " ".join(getattr(stop, "__notes__", ["Nothing was run."])),
            )
        except (click.exceptions.Exit, click.ClickException, BrokenPipeError):
            raise
        except Exception as error:
            _report(error, as_json)


def _report(error: Exception, as_json: bool) -> NoReturn:
    from kestrel_runtime.lang.errors import LanguageError
    from kestrel_runtime.refusal import KestrelError

    if isinstance(error, LanguageError):
        place = {"file": error.place.file, "line": error.place.line, "column": error.column}
        line, caret = error.excerpt
        shift = len(inert(line[: len(caret) - 1])) - (len(caret) - 1)
        _fail(as_json, 2, error.code, error.reason, error.hint, [line, " " * shift + caret] if line else [], **place)
    if isinstance(error, KestrelError):
        _fail(as_json, error.exit_code, error.code, error.reason, error.hint)
    if isinstance(error, OSError):
        _fail(as_json, 1, "system", str(error), "Check the path, its permissions and the disk's free space.")
    hint = "This is a fault in Kestrel. Doing the same from Python shows a traceback to report."
    _fail(as_json, 1, "internal", f"{type(error).__name__}: {error}", hint)


def _fail(
    as_json: bool, status: int, code: str, reason: str, hint: str, excerpt: list[str] | None = None, **place: object
) -> NoReturn:
    if as_json:
        say_json({"error": {"code": code, "reason": reason, "hint": hint, **place}})
    else:
        say(f"error[{code}]: {reason}", *(f"    {line}" for line in excerpt or ()), f"hint: {hint}", err=True)
    raise click.exceptions.Exit(status)
