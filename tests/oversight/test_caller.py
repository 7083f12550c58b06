"""Who gets the cockpit, and what everyone else gets."""

import json
import subprocess

import pytest

from kestrel.cli.caller import resolve
from tests.support.terminal import terminal

pytestmark = pytest.mark.slow

AGENTS = [
    "CI",
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_SESSION",
    "CURSOR_AGENT",
    "CODEX_SANDBOX",
    "GEMINI_CLI",
    "OPENCODE",
    "AI_AGENT",
    "AGENT",
]


@pytest.mark.parametrize("variable", AGENTS)
def test_the_environment_comes_before_the_terminal(variable):
    with terminal("run", "pod.toml", "--tui", size=(200, 10), **{variable: "1"}) as screen:
        assert screen.exits() == 2
        assert f"{variable} is set" in screen.text


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ([], {"CLAUDECODE": "1"}),
        (["--agent"], {}),
        (["--format", "text"], {}),
        ([], {"stdin": subprocess.DEVNULL}),
        ([], {"TERM": "dumb"}),
    ],
)
def test_an_agent_at_a_terminal_gets_the_same_bytes_as_one_at_a_pipe_and_it_exits(cli, arguments, options):
    with terminal(*arguments, size=(50, 20), **options) as screen:
        assert screen.exits() == 0
    assert screen.raw.decode().replace("\r\n", "\n") == cli().stdout
    assert "NOT LIVE: synthetic" in cli().stdout and "write a plan" in cli().stdout


def test_a_flag_wins_on_either_side_of_the_command(cli):
    with terminal("--json") as screen:
        assert screen.exits() == 0
        assert json.loads(screen.raw)["frame"]["live"] is False
    assert [
        cli(*flags).stdout for flags in (["--json", "runs"], ["runs", "--format=json"], ["--agent", "runs", "--json"])
    ] == ["[]\n"] * 3
    terminal_ = {"CI": "true", "TERM": "xterm"}
    assert resolve("human", terminal_, True).is_person is True
    assert resolve("human", terminal_, False).is_person is False


def test_an_agents_result_has_no_colour_and_ignores_the_terminals_width(cli):
    cli("init")
    with terminal("run", "pod.toml", "--out", "r.db", size=(40, 20), AGENT="1", FORCE_COLOR="1") as screen:
        screen.exits()
    assert (
        screen.raw.decode().replace("\r\n", "\n").replace("r.db", "s.db")
        == cli("run", "pod.toml", "--out", "s.db").stdout
    )
    assert (cli("run", "pod.toml", "--tui").exit_code, cli("replay", "r.db", "--tui").exit_code) == (2, 2)
