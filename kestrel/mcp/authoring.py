"""Pods that an agent writes: sims that can do no more than the agent itself, in files that are new."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from kestrel.check.preview import check_in_pod
from kestrel.check.result import Checked
from kestrel.mcp.folder import files_in
from kestrel.models.settings import IN_THE_SPEC
from kestrel.pods.imports import Linker
from kestrel.pods.pod_file import PodFile, load_pod
from kestrel.tapes.source import SYNTHETIC_DAYS
from kestrel.user.sandbox import DRAFTS
from kestrel.user.text_files import read_text
from kestrel.user.toml_table import TomlTable, read_toml
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.lang.series_names import check_series
from kestrel_runtime.spec import PodSpec

FOR_THE_MARKET = ("feed", "account", "gateway", "webhook", "heartbeat")
OF_A_TIER = ("model", "timeout", "effort", *IN_THE_SPEC)
"""Not where a model is reached, nor its prices, by which its spending is capped."""
MOST_FILES, MOST_CHARACTERS = 20, 1_000_000

EXAMPLE = '''\
r_usd = 1000              # required: R, the unit of risk, in dollars
day_loss = "2R"           # halts entries for the day
start = 2025-03-10        # the first and last days to run. Default: the whole tape
end = 2025-03-11

[[tape]]                  # one or more
synthetic = "trend"
seed = 1

[fills]                   # these are the defaults
model = "cross"           # or strict-cross, next-quote, mid
latency = "100ms"
fee = 0.65

[[book]]                  # one or more
name = "dips"
budget = "3R"             # for the whole run: losses use it up, so give it several times a Plan's budget
coverage = ["SPY"]
rearm = "daily"           # or "once"
text = """
PLAN dip budget 0.5R ttl T-20
  WHEN spot < open - 0.3%
  DO buy 1 atm C @ ask
  TP 2x
"""
'''
FORMAT = f"""\
A pod file is TOML. Its paths are relative to the folder that is served.

{EXAMPLE}
Tapes. A synthetic one is made up: {", ".join(SYNTHETIC_DAYS)}. For real data, list_pods names the files, and \
describe_tape gives their days and the [[tape]] to paste, such as path = "data/*.csv" with symbol and timezone.
Plans. `text` holds them, or plans = "NAME.kestrel" names a file. A Book with a Strategist needs neither.
Seats. run_sim's `seats` takes any seat of any pod. Or write strategist = "mcp" or watcher = "mcp" in a Book, or \
pm = "mcp" at the top. A table gives settings: {{ model = "mcp", latency = "20s", every = "30m", view = "chain", \
review = true, wakes_per_day = 24, instructions = "..." }}. `every` is for a Watcher or the PM. \
`wakes_per_day` bounds how often a Strategist's own WAKEs call it.
Also at the top: name, budget, compound, skip = [dates], expiry_cutoff = "15m", broker, show_date, and [[series]] or \
[[news]] with the name and path of a file, and a timezone for its times. News takes wakes = ["strategist"], and a \
calendar of scheduled events takes ahead = "1d", so that they are shown before they happen. \
Also in a Book: day_loss, compound, escalations = {{ per_day = 3, \
cooldown = "30m" }}."""


def write_pod(folder: Path, pod: str, text: str, plans: Mapping[str, str], vet: Callable[[PodFile], None]) -> Checked:
    """Nothing is written until all of it has been checked, by `vet` too."""
    path = _named(folder, pod, ".toml")
    files = {_named(folder, name, ".kestrel"): each for name, each in plans.items()}
    drafts = {**files, path: text}
    if len(drafts) > MOST_FILES or sum(map(len, drafts.values())) > MOST_CHARACTERS:
        raise KestrelError(
            "too_large", f"this is over {MOST_FILES} files or {MOST_CHARACTERS:,} characters", "Split it."
        )
    new = {each: draft for each, draft in drafts.items() if _is_new(each, draft)}
    _check_unawaited(folder, [each for each in new if each != path])
    token = DRAFTS.set(drafts)
    try:
        _check_settings(table := read_toml(path))
        _check_models(loaded := load_pod(path), table)
        for each in files:  # the pod may not name them all
            check_series(Linker().file(each), [series.name for series in loaded.series])
        vet(loaded)
        checked = check_in_pod(path, [], None, None)
    finally:
        DRAFTS.reset(token)
    _create(new)
    return checked


def _named(folder: Path, name: str, suffix: str) -> Path:
    if not re.fullmatch(rf"[A-Za-z0-9][\w-]{{0,63}}\{suffix}", name, re.ASCII):
        hint = f"Use letters, digits and dashes, as in my-idea{suffix}. It goes at the top of the folder."
        raise KestrelError("bad_name", f"{name} is not a name for a {suffix} file", hint)
    return folder / name


def _is_new(path: Path, text: str) -> bool:
    if not os.path.lexists(path):
        return True
    if path.is_symlink() or not path.is_file() or read_text(path) != text:
        hint = f"No file is ever overwritten. Choose another name, such as {path.stem}-2{path.suffix}."
        raise KestrelError("file_exists", f"{path.name} already exists", hint)
    return False


def _check_unawaited(folder: Path, plans: list[Path]) -> None:
    """An owner's pod may name a file that is not there yet, and must not be given an agent's Plans."""
    for other in (each for each in files_in(folder) if each.suffix in (".toml", ".kestrel") and plans):
        text = other.read_text("utf-8", "replace")
        if named := next((x.name for x in plans if re.search(rf"(?i)(?<![\w-]){re.escape(x.name)}", text)), None):
            raise KestrelError("not_allowed", f"{other.name} already names {named}", "Choose another name.")


def _check_settings(pod: TomlTable) -> None:
    for key in pod.values:
        if key in FOR_THE_MARKET or (key == "mode" and pod.values[key] != "sim"):
            raise pod.error(key, "an agent writes only sims", f"Leave {key} out.", "not_allowed")


def _check_models(pod: PodFile, top: TomlTable) -> None:
    for (book, tier), model in pod.models.items():
        table = pod.tables[book] if book else top
        if model.provider.answered_by == "user code":
            raise table.error(tier, "an agent's pod cannot run code", 'Take the seat with "mcp".', "not_allowed")
        for key in given if isinstance(given := table.values[tier], dict) else ():
            if key not in OF_A_TIER:
                raise table.error(tier, f"only the owner can set a model's {key}", "Leave it out.", "not_allowed")
        if model.is_paid and pod.spec.spend_cap > PodSpec("", 0, 0, ()).spend_cap:
            raise top.error("spend_cap", "only the owner can raise spend_cap", "Leave it out.", "not_allowed")


def _create(files: Mapping[Path, str]) -> None:
    """All or none."""
    made: list[Path] = []
    try:
        for path, text in files.items():
            with path.open("x", encoding="utf-8") as file:
                made.append(path)
                file.write(text)
    except (OSError, UnicodeError) as error:
        for each in made:
            each.unlink(missing_ok=True)
        raise KestrelError("cannot_create", f"it could not be written: {error}", "Nothing was kept.") from None
