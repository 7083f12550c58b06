"""How every command speaks: as text or as JSON, and never with a traceback."""

import json
import signal
from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn

import click

from kestrel.cli.caller import FORMATS, caller
from kestrel_actors.support.errors import first_cause
from kestrel_runtime.base.text import inert


def _choose(form: str | None) -> Callable[[click.Context, click.Parameter, Any], None]:
    def note(ctx: click.Context, _: click.Parameter, value: Any) -> None:
        if value and ctx.meta.get("form") != "json":
            ctx.meta["form"] = form or value

    return note


def caller_options(command: Callable[..., None]) -> Callable[..., None]:
    quiet: dict[str, Any] = {"expose_value": False}
    for option in (
        click.option(
            "--agent", is_flag=True, callback=_choose("text"), help="Print plain text, and ask nothing.", **quiet
        ),
        click.option(
            "--format", type=click.Choice(FORMATS), callback=_choose(None), help="Default: by who is calling.", **quiet
        ),
        click.option("--json", is_flag=True, callback=_choose("json"), help="Print JSON.", **quiet),
    ):
        command = option(command)
    return command


def json_option(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the Caller's flags, and tell it whether JSON is wanted."""

    @wraps(command)
    def told(**arguments: object) -> None:
        command(as_json=caller().wants_json, **arguments)

    return caller_options(told)


def say(*lines: str, err: bool = False) -> None:
    click.echo("\n".join(map(inert, lines)), err=err)


def say_json(value: object) -> None:
    click.echo(json.dumps(value))


def stop_cleanly() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a script's background job starts by ignoring it
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        typed = " ".join(ctx.args).replace("=", " ")  # a usage error comes before the flags have been read
        as_json = ctx.meta.get("form") == "json" or "--json" in ctx.args or "--format json" in typed
        try:
            try:
                return super().invoke(ctx)
            except BaseExceptionGroup as group:
                raise first_cause(group) from None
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
    from kestrel_runtime.base.refusal import KestrelError
    from kestrel_runtime.lang.errors import LanguageError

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
