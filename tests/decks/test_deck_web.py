"""The page and the MCP servers, each in a process of its own."""

import json
import os
import re
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import httpx
import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from kestrel.user import owners
from tests.support.decks import PASSPHRASE, TRADES, draft, in_thread, statement

HOSTILE = "<img src=x onerror=alert(1)></blockquote><script>alert(2)</script>"
NINE = {
    *("read_portfolio", "list_watches", "create_watch", "pause_watch", "list_proposals", "read_proposal"),
    *("read_ledger", "run_evaluation", "record_execution"),
}


def program(deck):
    clock = f"from kestrel_actors.support import clock; clock.now = lambda: {deck.now}"
    return ["-c", f"{clock}; from kestrel.cli import main; main()"]


@contextmanager
def started(deck, *arguments, port="0"):
    command = [sys.executable, *program(deck), *arguments, "--port", port]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http\S+", process.stderr.readline())[0]
            if "--web" in arguments:
                process.stdout.readline()  # its first sweep is done
            yield url
        finally:
            process.terminate()


@asynccontextmanager
async def agent(server, token=None):
    async def call(tool, **arguments):
        result = await client.call_tool(tool, arguments)
        return result.content[0].text if result.is_error else json.loads(result.content[0].text)

    async with httpx2.AsyncClient(headers={"authorization": f"Bearer {token}"}, trust_env=False) as http:
        async with Client(streamable_http_client(server, http_client=http) if token else server) as client:
            call.tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            yield call


@pytest.fixture
def site(deck):
    """A client that has logged in, with a proposal waiting."""
    deck.add_owner("me")
    with started(deck, "supervise", "deck.toml", "--web") as url:
        with httpx.Client(base_url=url, headers={"origin": url}, trust_env=False) as client:
            assert client.post("/login", data={"owner": "me", "passphrase": PASSPHRASE}).status_code == 303
            client.csrf = re.search(r'name="csrf" value="(.+?)"', client.get("/").text)[1]
            yield client


@pytest.fixture
def prepared(deck, cli):
    """Trio cannot start in the browser's thread, so this comes before it."""
    deck.add_owner("me")
    deck.replies(draft(title=HOSTILE, reasoning=f"{HOSTILE} {{{{ 7*7 }}}}"))
    return cli("deck", "token", "deck.toml", "trader").stdout.strip()


def test_from_a_tripped_watch_to_a_reconciled_fill(deck, prepared, page):
    async def trade():
        async with agent(tools, prepared) as call:
            (work,) = (await call("list_proposals", status="approved"))["proposals"]
            for number, each in enumerate(work["trades"]):
                del each["notional"]
                reply = await call("record_execution", id=work["id"], execution_id=f"x{number}", **each)
            return reply["status"], [tuple(each.values()) for each in work["trades"]]

    with started(deck, "supervise", "deck.toml", "--web") as url, started(deck, "mcp", "deck.toml", "--http") as tools:
        page.set_viewport_size({"width": 390, "height": 800})
        log_in(page, url)
        assert "NVDA is up 6.38%" in page.inner_text(".proposal h2") and page.is_visible("text=NOT LIVE: some")
        assert page.inner_text("blockquote").split("\n\n") == [HOSTILE, f"{HOSTILE} {{{{ 7*7 }}}}"]
        assert page.inner_text(".allocation").split()[2:8] == ["BND", "19.0%", "25.0%", "NVDA", "32.0%", "24.0%"]
        page.fill("[name=passphrase]", PASSPHRASE)
        page.press("[name=passphrase]", "Enter")  # signing takes a choice
        page.click("text=Sign and approve")
        assert page.inner_text(".status") == "approved"
        assert in_thread(trade) == ("executed", TRADES)
        subprocess.run(
            [sys.executable, *program(deck), "deck", "reconcile", "deck.toml", statement(*TRADES)], check=True
        )
        page.reload()
        assert (page.inner_text(".status"), page.inner_text("#fills").count("verified")) == ("settled", 2)
        for link, words in (
            ("Portfolio", "342"),
            ("Ledger", "token:trader"),
            ("Review", "1 of 1 (100%)"),
            ("Watches", "drafted"),
        ):
            page.click(f"nav >> text={link}")
            assert words in page.inner_text("main")
            assert page.evaluate("document.documentElement.scrollWidth") <= 390
        for name, value in (("symbol", "bnd"), ("move", "2%"), ("note", HOSTILE)):
            page.fill(f"[name={name}]", value)
        page.click("button:text('Add')")
        assert HOSTILE in page.inner_text("#watches")


def log_in(page, url=None, name="me", words=PASSPHRASE):
    if url:
        page.goto(f"{url}/login")
    page.fill("[name=owner]", name)
    page.fill("[name=passphrase]", words)
    page.click("button:text('Log in')")


def press(page, button, words=PASSPHRASE):
    page.fill("[name=passphrase]", words)
    page.click(f"button:text('{button}')")


def command(deck, *words):
    return subprocess.run([sys.executable, *program(deck), *map(str, words)], capture_output=True, text=True)


@pytest.fixture
def phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    return page


@pytest.fixture
def two_owners(deck):
    deck.edit("any_hour", "approvers = 2\nany_hour")
    deck.add_owner("you", deck.add_owner("me"))


@pytest.fixture
def long_argument(deck):
    deck.add_owner("me")
    deck.replies(draft(reasoning="It rose a long way. " * 49))


@pytest.fixture
def mismatched(deck):
    deck.approved()
    for name, each in zip("ab", TRADES, strict=True):
        deck.fill(name, *each)
    deck.reconcile(statement(("NVDA", "Sell", 40, 198.5), TRADES[1]))


@pytest.fixture
def approved(deck):
    deck.approved()


class TestThePageTellsTheTruth:
    def test_an_approval_that_was_not_traded_lapses_beside_its_replacement(self, deck, approved, page):
        deck.at("2025-03-17 10:00")
        with started(deck, "supervise", "deck.toml", "--web") as url:
            log_in(page, url, "first")
            assert page.inner_text(".status") == "pending"
            assert "lapsed" in page.inner_text("main")
            page.goto(f"{url}/proposals/1")
            assert "is lapsed: no fill was reported in time" in page.inner_text("main")
            assert page.locator("form.row").count() == 0

    def test_a_double_tap_signs_once_and_a_take_back_after_a_restart_is_not_lost(self, deck, prepared, page):
        with started(deck, "supervise", "deck.toml", "--web") as url:
            log_in(page, url)
            page.fill("[name=passphrase]", PASSPHRASE)
            form = page.eval_on_selector("form.row", "form => Object.fromEntries(new FormData(form))")
            page.request.post(f"{url}/proposals/1", form={**form, "act": "approve"}, headers={"origin": url})
            page.click("text=Sign and approve")
            assert (page.inner_text(".status"), page.locator("[role=alert]").count()) == ("approved", 0)
        with started(deck, "supervise", "deck.toml", "--web", port=url.rpartition(":")[2]):
            press(page, "Take the approval back")
            assert "NOT done" in page.inner_text("[role=alert]")
            log_in(page)
            assert "NOT done" in page.inner_text("[role=alert]")
            assert page.inner_text(".status") == "approved"
            press(page, "Take the approval back")
            assert "is rejected. Signed by me, and then taken back by me. It was" in page.inner_text(".proposal")

    def test_a_good_login_forgives_typos_and_each_returns_to_its_form(self, deck, prepared, page):
        with started(deck, "supervise", "deck.toml", "--web") as url:
            for name in ("me", "mw", "me", "me"):
                log_in(page, url, name, "a typo")
            log_in(page)
            for _ in range(4):
                press(page, "Sign and approve", "a typo")
                assert "not the passphrase" in page.inner_text("[role=alert]")
            press(page, "Sign and approve")
            assert page.inner_text(".status") == "approved"
            page.goto(f"{url}/watches")
            for name, value in (("symbol", "bnd"), ("move", "two"), ("note", HOSTILE)):
                page.fill(f"[name={name}]", value)
            page.select_option("[name=direction]", "down")
            page.click("button:text('Add')")
            assert "a number of percent" in page.inner_text("[role=alert]")
            typed = [page.input_value(f"[name={name}]") for name in ("symbol", "direction", "note")]
            assert typed == ["bnd", "down", HOSTILE]

    def test_the_queue_shows_failing_drafts_and_sweeps_and_a_watch_can_still_be_paused(self, deck, prepared, page):
        deck.replies("no JSON here")
        with started(deck, "supervise", "deck.toml", "--web") as url:
            log_in(page, url)
            command(deck, "supervise", "deck.toml", "--once")  # it is cooling now
            page.reload()
            assert "NVDA tripped, with no draft: the reply is not JSON" in page.inner_text("#trouble")
            assert "Nothing to review" not in page.inner_text("main")
            Path("holdings.csv").write_text("Symbol,Quantity\nNVDA,1O")
            page.reload()
            assert "line 2: quantity is '1O'" in page.inner_text("#trouble")
            page.goto(f"{url}/watches")
            assert "is not drafted again before 10:30" in page.inner_text("#watches")
            assert "VTI had not fallen 2% since the previous close" in page.inner_text("#watches")
            page.click("text=Sweep now")
            assert "line 2" in page.inner_text("[role=alert]")
            page.click("text=Pause")
            assert "not looked at until it is resumed" in page.inner_text("#watches")

    def test_a_mismatched_fill_shows_the_statements_figure(self, deck, mismatched, page):
        with started(deck, "supervise", "deck.toml", "--web") as url:
            log_in(page, url, "first")
            assert "was reported, and the statement has sell 40 NVDA at 198.50" in page.inner_text("#trouble")
            page.click("#trouble a")
            assert "The statement has 40 at $198.50" in page.inner_text("#fills")

    def test_a_phone_shows_the_trades_first_and_the_portfolios_values(self, deck, long_argument, phone):
        with started(deck, "supervise", "deck.toml", "--web") as url:
            log_in(phone, url)
            trades, argument = (phone.locator(each).bounding_box() for each in (".trades", "blockquote"))
            assert trades["y"] + trades["height"] < min(argument["y"], 740)
            phone.click("nav >> text=Portfolio")
            for figure in ("$32,000.00", "$4,000.00"):
                box = phone.locator(f"td:text-is('{figure}')").bounding_box()
                assert box and box["x"] + box["width"] <= 360

    def test_a_first_signer_is_not_asked_again(self, deck, two_owners, page):
        with started(deck, "supervise", "deck.toml", "--web") as url:
            log_in(page, url)
            press(page, "Sign and approve")
            page.goto(url)
            assert page.inner_text("h1")[:7] == "Nothing"
            assert not page.is_visible("text=Sign and approve")
            log_in(page, url, "you")
            press(page, "Sign and approve")
            assert "Signed by me and you. It was" in page.inner_text(".proposal")


def test_one_owners_login_does_not_forgive_guesses_at_anothers_passphrase(deck, two_owners):
    with started(deck, "supervise", "deck.toml", "--web") as url:
        tries = [*[("you", "guess")] * 4, ("me", PASSPHRASE), ("you", "guess"), ("you", PASSPHRASE)]
        forms = ({"owner": name, "passphrase": words} for name, words in tries)
        codes = [
            httpx.post(f"{url}/login", data=x, headers={"origin": url}, trust_env=False).status_code for x in forms
        ]
    assert codes == [401] * 4 + [303, 401, 429]


def test_no_unsigned_request_approves(deck, site, cli):
    signed = {"csrf": site.csrf, "act": "approve", "passphrase": PASSPHRASE}
    token = cli("deck", "token", "deck.toml", "trader").stdout.strip()
    attempts = {
        401: [{"data": {**signed, "passphrase": each}} for each in ("", token)],
        403: [
            {"data": {**signed, "csrf": "guess"}},
            {"data": signed, "headers": {"origin": "https://elsewhere.example"}},
            {"data": signed, "headers": {"origin": "null"}},
            {"data": signed, "headers": {"host": "rebound.example"}},
        ],
        303: [{"data": signed, "headers": {"cookie": "", "authorization": f"Bearer {token}"}}],
        413: [{"data": {**signed, "more": "x" * 20_000}}],
    }
    for status, tries in attempts.items():
        assert [site.post("/proposals/1", **each).status_code for each in tries] == [status] * len(tries)
    site.get("/proposals/1", params=signed)
    assert deck.statuses() == ["pending"]
    assert (site.post("/proposals/1", data=signed).status_code, deck.statuses()) == (303, ["approved"])
    site.post("/logout", data=signed)
    assert {site.get(each).headers["location"] for each in ("/", "/portfolio", "/ledger", "/proposals/1")} == {"/login"}


def test_guesses_are_limited_and_a_key_that_is_not_pinned_cannot_log_in(site):
    owners.create("stranger", PASSPHRASE)
    tries = [("stranger", PASSPHRASE), ("../me", PASSPHRASE), *[("me", "wrong")] * 3, ("me", PASSPHRASE)]
    codes = [site.post("/login", data={"owner": name, "passphrase": words}).status_code for name, words in tries]
    assert codes == [401] * 5 + [429]


def test_it_leaves_loopback_only_under_tls(deck, cli):
    said = cli("supervise", "deck.toml", "--web", "--host", "0.0.0.0")
    assert said.exit_code == 2
    assert "needs_tls" in said.stderr


def test_there_are_nine_tools_and_none_can_approve(deck):
    async def play():
        server = StdioServerParameters(
            command=sys.executable, args=[*program(deck), "mcp", "deck.toml"], env=dict(os.environ)
        )
        async with agent(server) as call:
            assert set(call.tools) == NINE
            assert (await call("create_watch", symbol="BND", move=1))["watch"] == "BND-either-1"
            await call("pause_watch", name="VTI-down-2")
            swept = await call("run_evaluation", approve=True, confirmed=True)
            assert [each["outcome"] for each in swept["watches"]] == ["drafted", "held"]
            fill = {"id": 1, "execution_id": "x", "symbol": "NVDA", "side": "sell", "shares": 40, "price": 200}
            assert "not_approved" in await call("record_execution", **fill, status="approved")
            for tool in ("approve", "approve_proposal", "reject_proposal"):
                assert "Unknown tool" in await call(tool, id=1)
            looks = [await call(each) for each in ("read_portfolio", "list_watches", "list_proposals", "read_ledger")]
            assert {each["warning"][:8] for each in (*looks, swept, await call("read_proposal", id=1))} == {"NOT LIVE"}

    deck.add_owner("me")
    in_thread(play)
    assert deck.statuses() == ["pending"]


def test_a_token_is_hashed_revocable_and_for_one_deck(deck, cli):
    cli("init", "other", "--deck")
    ours, theirs = (cli("deck", "token", each, "trader").stdout.strip() for each in ("deck.toml", "other/deck.toml"))
    assert ours.encode() not in deck.path.with_suffix(".kestrel.db").read_bytes()

    def status(token, **headers):
        headers |= {"authorization": f"Bearer {token}", "accept": "application/json, text/event-stream"}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        return httpx.post(url, json=request, headers=headers, trust_env=False).status_code

    with started(deck, "mcp", "deck.toml", "--http") as url:
        assert [status(ours), status(theirs), status("x"), status(ours, origin="https://a.example")] == [
            200,
            401,
            401,
            403,
        ]
        cli("deck", "token", "deck.toml", "trader", "--revoke")
        assert status(ours) == 401
