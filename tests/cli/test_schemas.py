"""A pod file's schema: a fault is named with its line, however deep it lies."""

from pathlib import Path

import pytest

from kestrel.pods.pod_file import idle_pod, load_pod
from kestrel_runtime.base.refusal import KestrelError

POD = """r_usd = 1000
skip = [2026-01-05]

[[tape]]
path = "spx.csv"
settle = { 2026-01-06 = { SPXW = 6900.5 } }

[[book]]
name = "a"
budget = "1R"
coverage = "SPX"

[[book]]
name = "b"
budget = "2R"
coverage = "SPX"

[book.watcher]
model = "ollama:small"
latency = "3s"
prices = { input = 1, output = 2 }
"""


@pytest.mark.parametrize(
    ("old", "new", "code", "reason", "hint"),
    [
        ('budget = "2R"\n', "", "missing_key", "13: budget is missing", 'Add budget = "1R".'),
        ('"2R"', "2", "bad_value", "15: budget cannot be '2'", 'Write it as budget = "1R".'),
        ("latency", "latensy", "unknown_key", "20: there is no setting called latensy here", "Did you mean latency?"),
        ('"3s"', '"11m"', "bad_value", "20: latency cannot be '11m'", 'Write it as latency = "2s".'),
        (", output = 2", "", "missing_key", "21: output is missing", "Add output = 4."),
        ("6900.5", "0", "bad_value", "6: SPXW cannot be '0'", "Write it as SPXW = 3700.65."),
        ("2026-01-05", '"monday"', "bad_value", "2: monday is not a date", "Write dates as 2026-07-30."),
        ("path", "syntetic", "unknown_key", "5: there is no setting called syntetic here", "Did you mean synthetic?"),
    ],
)
def test_a_fault_has_its_code_line_key_and_example(old, new, code, reason, hint):
    Path("pod.toml").write_text(POD.replace(old, new))
    with pytest.raises(KestrelError) as caught:
        load_pod(Path("pod.toml"))
    assert caught.value.args == (code, f"pod.toml:{reason}", hint)


def test_a_pod_that_is_built_in_code_is_the_one_that_a_file_gives():
    top = 'mode = "paper"\nfeed = "ibkr"\nr_usd = 1000\ngateway = { port = 5, client_id = 27 }\n'
    (path := Path("idle.toml")).write_text(top + '[[book]]\nname = "BRK-B"\nbudget = "1R"\ncoverage = ["BRK.B"]')
    built, read = idle_pod(path, ["BRK.B"], "ibkr", 5), load_pod(path)
    assert built.spec == read.spec
    assert built.live == read.live
    with pytest.raises(KestrelError, match=r"^Alpaca gives no level for SPX$"):
        idle_pod(path, ["SPX"], "alpaca")
