"""An agent finds pods and data, and writes sims of its own."""

from pathlib import Path
from typing import get_args

import pytest

from kestrel.mcp.authoring import EXAMPLE
from kestrel.mcp.server import ManualPage
from tests.oversight.test_mcp import BUY, TAPE, served

pytestmark = pytest.mark.slow

BOOK = '[[book]]\nname = "mine"\nbudget = "1R"\ncoverage = ["SPY"]\n'
POD = f'r_usd = 1000\n[[tape]]\npath = "tape.csv"\ntimezone = "America/New_York"\n{BOOK}'


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


DOCS = Path(__file__).parents[2] / "docs"


async def test_from_an_unknown_folder_to_a_run_of_its_own(sim, tmp_path):
    folder = sim.write(BUY, TAPE, webhook="https://127.0.0.1/secret", files={"other.toml": "x = 1"}).parent
    (tmp_path / "private.csv").write_text("")
    (folder / "link.csv").symlink_to(tmp_path / "private.csv")
    async with served(folder) as call:
        assert await call("list_pods") == {
            "mode": "sim",
            "pods": [{"pod": "pod.toml", "tapes": ["tape.csv"], "books": [{"name": "a"}]}],
            "data": [{"path": "*.csv", "files": 1, "names": ["tape.csv"]}],
        }
        read = str(await call("read_pod", pod="pod.toml"))
        assert ("buy 2 510 C" in read, "secret" in read) == (True, False)
        assert "[outside_folder]" in await call("describe_tape", path="link.csv")
        tape = await call("describe_tape", path="tape.csv", settings={"timezone": "America/New_York"})
        text = f'r_usd = 1000\n{tape["block"]}\n{BOOK}plans = "idea.kestrel"'
        for _ in range(2):
            written = await call("write_pod", pod="idea.toml", text=text, plans={"idea.kestrel": BUY})
            assert written["plans"] == [{"book": "mine", "name": "p", "warnings": []}]
        assert (await call("run_sim", pod="idea.toml"))["books"][0]["trades"] == 1
        assert EXAMPLE in (await call("pod_format"))["format"]
        await call("write_pod", pod="example.toml", text=EXAMPLE)
        assert (await call("run_sim", pod="example.toml"))["days"]["count"] == 2


async def test_a_pod_that_is_faulty_or_would_widen_the_agents_authority_leaves_nothing_behind(sim, tmp_path):
    own = {"mine.py": "def f(prompt): return 'PASS'", "theirs.kestrel": "IMPORT p FROM ./next.kestrel\n"}
    folder = sim.write(BUY, TAPE, files=own).parent
    (folder / "link.toml").symlink_to(tmp_path / "absent.toml")
    paid = 'watcher = { model = "anthropic:claude-opus-5-5"'
    cases = [
        ("file_exists", {"pod": "pod.toml"}),
        ("file_exists", {"pod": "link.toml"}),
        ("not_allowed", {"plans": {"next.kestrel": BUY}}),
        ("file_exists", {"plans": {"new.kestrel": BUY, "theirs.kestrel": BUY}}),
        *(("bad_name", {"pod": each}) for each in ("../up.toml", "a/b.toml", ".hidden.toml", "a.py", "a.toml\n")),
        ("bad_name", {"plans": {"agent.py": ""}}),
        ("unknown_name", {"plans": {"new.kestrel": BUY.replace("spot", "spto")}}),
        ("bad_toml", {"text": "r_usd ="}),
        ("no_such_tape", {"text": POD.replace("tape.csv", "none.csv")}),
        ("outside_folder", {"text": POD.replace("tape.csv", "../tape.csv")}),
        ("outside_folder", {"text": POD + 'plans = "../p.kestrel"'}),
        *(("not_allowed", {"text": f'mode = "{each}"\n{POD}'}) for each in ("paper", "live")),
        ("not_allowed", {"text": f'webhook = "http://127.0.0.1:1"\n{POD}'}),
        ("not_allowed", {"text": POD + 'watcher = "python:mine:f"'}),
        ("not_allowed", {"text": f'pm = "python:mine:f"\n{POD}'}),
        ("not_allowed", {"text": POD + 'watcher = { model = "ollama:x", host = "127.0.0.1:1" }'}),
        ("not_allowed", {"text": POD + paid + ", prices = { input = 0, output = 0 } }"}),
        ("not_allowed", {"text": f"spend_cap = 500\n{POD}{paid} }}"}),
        ("paid_model", {"text": POD + paid + " }"}),
    ]
    before, usual = files_in(tmp_path), {"pod": "new.toml", "text": POD, "plans": {"new.kestrel": BUY}}
    async with served(folder) as call:
        for code, case in cases:
            assert f"[{code}]" in await call("write_pod", **usual | case), case
    assert {
        path: each for path, each in files_in(tmp_path).items() if path in before or folder in path.parents
    } == before
    async with served(folder, "--allow-spend") as call:
        assert (await call("write_pod", pod="new.toml", text=POD + paid + " }"))["written"] == ["new.toml"]


async def test_each_page_of_the_manual_comes_whole_in_one_reply(tmp_path):
    async with served(tmp_path) as call:
        for page in get_args(ManualPage):
            assert (await call("read_manual", page=page))["page"] == (DOCS / f"{page}.md").read_text()
