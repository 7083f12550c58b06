"""The `kestrel` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import atexit
import gc
import os

import click

from kestrel.cli.decks import deck_commands
from kestrel.cli.grading import grade
from kestrel.cli.output import Commands, caller_options
from kestrel.cli.overseeing import attach, mcp, orient
from kestrel.cli.owners import owner
from kestrel.cli.reviewing import log, replay, report, runs
from kestrel.cli.running import run
from kestrel.cli.seeing import frame
from kestrel.cli.setting_up import doctor, secrets
from kestrel.cli.supervising import supervise
from kestrel.cli.tapes import tape
from kestrel.cli.trading import act
from kestrel.cli.training import export, map_watchers, train
from kestrel.cli.writing import card, check, fmt, init
from kestrel_runtime import ENGINE, VERSION


@click.group(
    cls=Commands,
    commands=[
        frame,
        tape,
        init,
        card,
        check,
        fmt,
        run,
        grade,
        export,
        train,
        map_watchers,
        runs,
        log,
        replay,
        report,
        attach,
        act,
        supervise,
        deck_commands,
        owner,
        mcp,
        secrets,
        doctor,
    ],
    invoke_without_command=True,
)
@click.version_option(VERSION, prog_name="kestrel", message=f"%(prog)s, version %(version)s (engine {ENGINE})")
@caller_options
def main() -> None:
    """Write bounded Plans, run them on a tape, and replay every decision.

    With no command, a person gets the cockpit, on a practice Pod until Alpaca's keys are set. An agent gets text.

    Start with: kestrel init && kestrel run pod.toml
    """
    # A run makes many objects that live to its end. Collecting less often spares passes over all of them.
    gc.set_threshold(200_000, 20, 20)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing multiplies matrices, and its idle threads spin
    if click.get_current_context().invoked_subcommand is None:
        orient()
