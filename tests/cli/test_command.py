"""The command, as a new user meets it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.harness import plan

TAPE = "10:00 SPY 500 | 500C 0.95 1.00 | 505C 0.20 0.25 \n 11:00 SPY 501 | 500C 2.00 2.05"
WINNER = plan("DO buy 2 atm C @ ask", "TP 2x", name="winner", budget="0.5R")
BOOKS = {
    "a": WINNER + plan("WHEN spot > 600", "DO buy 1 atm C @ ask", name="idle", budget="0.1R"),
    "b": plan("DO buy 1 atm C @ 99"),
}


def test_init_then_run_runs_log_and_replay(cli):
    assert cli("runs").stdout.startswith("There are no runs")
    assert cli("init").exit_code == 0
    assert "SYNTHETIC" in cli("run", "pod.toml").stdout
    second = json.loads(cli("run", "pod.toml", "--json").stdout)
    assert second["run"] == "runs/first-2.kestrel.db"
    assert second["synthetic"] is True
    assert len(second["fills"]) > 1
    assert json.loads(cli("replay", second["run"], "--json").stdout) == second
    assert json.loads(cli("log", second["run"], "--json").stdout.splitlines()[-1])["hash"] == second["hash"]
    assert [(each["run"], each["pnl"]) for each in json.loads(cli("runs", "--json").stdout)][1] == (
        second["run"],
        second["pnl"],
    )
    assert cli("runs").stdout.count("complete, synthetic") == 2
    assert sorted(each.name for each in Path("runs").iterdir()) == ["first-1.kestrel.db", "first-2.kestrel.db"]


def test_the_result_shows_trades_refusals_and_why_a_plan_did_not_trade(cli, sim):
    text = " ".join(cli("run", sim.write(BOOKS, TAPE, fills={"fee": 0.65})).stdout.split())
    assert "a +$197.40 +0.20R after $2.60 of fees" in text
    assert "winner 2 SPY 2025-03-14 500C 10:00:00 1.00 11:00:00 2.00 TP +$197.40 +0.20" in text
    assert "idle did not trade: `spot > 600` was never true" in text
    assert "refused [over_budget]: each one risks $9,901.30" in text
    assert "SYNTHETIC" not in text


def test_the_json_result(cli, sim):
    result = json.loads(cli("run", sim.write(BOOKS, TAPE, fills={"fee": 0.65, "latency": "100ms"}), "--json").stdout)

    def part(found, **wanted):
        return {key: found[key] for key in wanted} == wanted

    assert part(result, mode="sim", complete=True, synthetic=False, pnl=197.4, fees=2.6)
    assert part(result["books"][0], name="a", pnl=197.4, fees=2.6, open=[])
    assert part(
        result["fills"][0],
        ts="2025-03-14T14:00:00.100Z",
        book="a",
        plan="winner",
        symbol="SPY250314C00500000",
        side="buy",
        qty=2,
        price=1.0,
        reason="entry",
    )
    assert part(result["refusals"][0], ts="2025-03-14T14:00:00.000Z", book="b", code="over_budget")


def test_log_filters_by_book_kind_and_tier(cli, sim):
    cli("run", sim.write(BOOKS, TAPE), "--out", "r.db")

    def events(*filters):
        return [
            (each["book"], each["kind"])
            for each in map(json.loads, cli("log", "r.db", "--json", *filters).stdout.splitlines())
        ]

    assert events("--kind", "order_filled", "--kind", "refused") == [
        ("a", "order_filled"),
        ("b", "refused"),
        ("a", "order_filled"),
    ]
    assert events("--book", "b", "--tier", "runtime") == [("b", "woke")]
    assert events("--tier", "owner", "--kind", "woke") == []  # it names that tier, and is not by it
    assert "fee=0.00 net=1.00" in cli("log", "r.db", "--kind", "order_filled").stdout
    typo = cli("log", "r.db", "--kind", "order_filed")
    assert typo.exit_code == 2
    assert "Did you mean order_filled?" in typo.stderr


@pytest.mark.parametrize(
    ("old", "new", "code", "words"),
    [
        (
            "latency",
            "latnecy",
            "unknown_key",
            "pod.toml:6: there is no setting called latnecy here\nhint: Did you mean latency?",
        ),
        ("coverage", "coverge", "unknown_key", "Did you mean coverage?"),
        ("[[book]]", "[[books]]", "unknown_key", "Did you mean book?"),
        ("[[book]]", "[book]", "missing_key", "double brackets"),
        ('["SPY"]', '["SPYY"]', "unknown_symbol", "pod.toml:12: SPYY is not on the tape\nhint: Did you mean SPY?"),
        ("spot > 0", "VIX.spot > 0", "unknown_symbol", "VIX is not on the tape"),
        ("spot > 0", "spot > VWAP", "no_volume", "VWAP needs volume"),
        ("DO buy", "DO sell", "naked", "sells more calls"),
        ("TP 2x", "FUND 9R", "misplaced", "FUND has no place"),
        ("r_usd = 1000", "", "missing_key", "r_usd = 1000"),
        ("r_usd = 1000", "r_usd = nan", "bad_value", "r_usd cannot be"),
        ("r_usd = 1000", "r_usd = true", "bad_value", "r_usd cannot be"),
        ("r_usd = 1000", 'r_usd = 1000\nmode = "papr"', "bad_value", "mode cannot be 'papr'"),
        ("r_usd = 1000", 'r_usd = 1000\nbudget = "0.5R"', "over_envelope", "add up to $1,000.00"),
        ("r_usd = 1000", "r_usd = 1000\nstart = 2026-01-02", "empty_tape", "runs from 2025-03-14"),
        ('budget = "1R"', "budget = 1000", "bad_value", 'budget = "1R"'),
        ('budget = "1R"', "budget = 1R", "bad_toml", "line 11"),
        ("fee = 0", "fee = -1", "bad_value", "fee = 0.65"),
        ("America/New_York", "America/NewYork", "bad_value", "Did you mean America/New_York?"),
        ("tape.csv", "tap.csv", "no_such_tape", "Did you mean tape.csv?"),
    ],
)
def test_a_bad_pod_gets_one_clear_message_and_exit_2(cli, sim, old, new, code, words):
    pod = sim.write(WINNER, TAPE)
    pod.write_text(pod.read_text().replace(old, new))
    done, as_json = cli("run", pod), cli("run", pod, "--json")
    assert done.exit_code == 2
    assert done.stdout == ""
    assert done.stderr.count("error[") == 1
    assert not Path("runs").exists()
    assert words in done.stderr
    assert (as_json.exit_code, json.loads(as_json.stdout)["error"]["code"]) == (2, code)


def test_nothing_is_overwritten(cli, sim):
    for name, command in (("taken.db", ["run", sim.write(WINNER, TAPE), "--out", "taken.db"]), ("pod.toml", ["init"])):
        Path(name).write_text("mine")
        done = cli(*command)
        assert done.exit_code == 2
        assert "already exists" in done.stderr
        assert Path(name).read_text() == "mine"
    assert not Path("momentum.kestrel").exists()


@pytest.mark.parametrize("command", ["run", "check", "fmt", "log", "replay"])
def test_a_missing_file_is_bad_input(cli, command):
    assert cli(command, "nothing").exit_code == 2
    assert "error" in json.loads(cli(command, "--json").stdout)


def test_an_error_in_a_plan_has_a_caret_and_the_line_of_its_own_file(cli, sim):
    Path("my.kestrel").write_text("# mine\nPLAN p budget 1R ttl 15:30\n\tWHEN spto > 500\nDO buy 1 atm C @ ask\n")
    assert cli("check", "my.kestrel").stderr.splitlines() == [
        "error[unknown_name]: my.kestrel:3:7: there is no term called spto",
        "     WHEN spto > 500",
        "          ^",
        "hint: Did you mean spot? A series of your own needs --pod.",
    ]
    pod = sim.write("", TAPE)
    text = 'text = """\nPLAN p budget 1R ttl 15:30\n  WHEN spto > 1\n  DO buy 1 atm C @ ask\n"""'
    pod.write_text(pod.read_text().replace('text = ""', text))
    error = json.loads(cli("run", pod, "--json").stdout)["error"]
    assert (pod.read_text().splitlines()[error["line"] - 1], error["column"]) == ("  WHEN spto > 1", 8)


def test_text_from_a_file_cannot_drive_the_terminal(cli, sim):
    Path("my.kestrel").write_text("\x1b]0;owned\x07 [bold]")
    cli("run", sim.write('BRIEF "\x9b2J \u202e"\n' + WINNER, TAPE), "--out", "r.db")
    shown = cli("check", "my.kestrel").stderr + cli("log", "r.db").stdout
    assert not set(shown) & set("\x1b\x07\x9b\u202e")
    assert "\\x1b]0;owned\\x07 [bold]" in shown


def test_fmt_rewrites_in_place_and_touches_nothing_if_any_file_is_wrong(cli):
    messy = "\ufeffplan p ttl 15:30 budget 1r # why\r\nwhen SPOT>500\r\n\r\ndo BUY 1 ATM c@ask"
    Path("a.kestrel").write_text(messy, newline="")
    Path("b.kestrel").write_text("PLAN")
    assert (cli("fmt", "a.kestrel", "b.kestrel").exit_code, cli("fmt", "--check", "a.kestrel").exit_code) == (2, 1)
    assert Path("a.kestrel").read_bytes() == messy.encode()
    cli("fmt", "a.kestrel")
    assert (
        Path("a.kestrel").read_text()
        == "PLAN p budget 1R ttl 15:30  # why\n  WHEN spot > 500\n  DO buy 1 atm C @ ask\n"
    )
    assert cli("fmt", "--check", "a.kestrel").exit_code == 0


class TestCheck:
    SPREAD = plan("WHEN spot > 600 held 2m", "DO sell max atm C, buy 1 wing 5 C @ credit bid", "TP +60%", "STOP -100%")

    def test_it_explains_a_plan_in_english(self, cli):
        Path("my.kestrel").write_text(self.SPREAD)
        assert json.loads(cli("check", "my.kestrel", "--json").stdout)["plans"][0]["explanation"] == [
            "It can lose at most 1R.",
            "It reads and trades the Book's first symbol, in the nearest expiry.",
            "When spot is above 600 for 2 minutes running, it sells 1 call at the money and buys 1 call 5 points"
            " further out as one order for a credit at the bid, as many such sets as its budget allows.",
            "From its first fill it rests an order to close what it holds at a gain of 60%, "
            "buying back at 40% of the credit.",
            "It closes the position when fair value shows a loss of 100% on the credit.",
            "At 15:30, it cancels its entries and closes what it holds.",
        ]

    def test_it_refuses_a_naked_ticket_without_a_pod(self, cli):
        Path("my.kestrel").write_text(plan("DO sell 1 atm C @ bid"))
        assert "error[naked]: my.kestrel:3:1" in cli("check", "my.kestrel").stderr

    def test_at_a_moment_it_shows_strikes_price_quantity_and_worst_case(self, cli, sim):
        pod = sim.write(self.SPREAD, TAPE, fills={"fee": 0.65})
        Path("my.kestrel").write_text(self.SPREAD)
        for arguments in ([pod], ["my.kestrel", "--pod", pod]):
            ticket = json.loads(cli("check", *arguments, "--at", "10:30", "--json").stdout)["plans"][0]["tickets"][0]
            assert [(leg["side"], leg["symbol"]) for leg in ticket["legs"]] == [
                ("sell", "SPY250314C00500000"),
                ("buy", "SPY250314C00505000"),
            ]
            assert (ticket["price"], ticket["qty"], ticket["worst_case"]) == (0.70, 2, 865.2)  # 2 x (430 + 2.60)
        assert "worst case $865.20" in cli("check", pod, "--at", "2025-03-14 10:30").stdout
        assert "refused [no_expiry]" in cli("check", pod, "--at", "9:45").stdout
        assert [cli("check", pod, "--at", each).exit_code for each in ("17:00", "noon", "2025-03-17 10:00")] == [
            2,
            2,
            2,
        ]
        assert not Path("runs").exists()


class TestImport:
    def test_it_links_named_definitions_with_their_own_files_using(self, cli, sim):
        pod = sim.write("USING 30dte\nIMPORT winner FROM ./lib/plans.kestrel", TAPE)
        (pod.parent / "lib").mkdir()
        (pod.parent / "lib" / "plans.kestrel").write_text(
            "IMPORT winner FROM ./more.kestrel\n" + plan("DO buy 1 atm C @ ask", name="unused")
        )
        (pod.parent / "lib" / "more.kestrel").write_text("USING 0dte\n" + WINNER)
        assert [fill["plan"] for fill in json.loads(cli("run", pod, "--json").stdout)["fills"]] == ["winner", "winner"]

    @pytest.mark.parametrize(
        ("files", "code"),
        [
            (["IMPORT winer FROM ./1.kestrel", WINNER], "unknown_name"),
            (["IMPORT winner FROM ./7.kestrel"], "no_such_file"),
            (["IMPORT winner FROM ./1.kestrel", "IMPORT winner FROM ./0.kestrel"], "cycle"),
            (["IMPORT winner FROM ./1.kestrel\n" + WINNER, WINNER], "repeated"),
            ([*(f"IMPORT winner FROM ./{n}.kestrel" for n in range(1, 9)), WINNER], "too_large"),
            ([*(f"IMPORT winner FROM ./{n}.kestrel" for n in range(1, 8)), WINNER], None),
        ],
    )
    def test_its_faults_and_its_depth(self, cli, files, code):
        for number, text in enumerate(files):
            Path(f"{number}.kestrel").write_text(text)
        assert json.loads(cli("check", "0.kestrel", "--json").stdout).get("error", {}).get("code") == code


def test_light_commands_import_nothing_heavy():
    Path("my.kestrel").write_text(WINNER)
    script = (
        "import sys, kestrel.cli; kestrel.cli.main(['check', 'my.kestrel'], standalone_mode=False); print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert loaded & {"numpy", "polars", "trio", "rich"} == set()
    assert "lark" in loaded
