"""Only an owner's signature approves."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from kestrel import KestrelError
from kestrel.user import owners
from kestrel_actors.runfile.bus_file import BusWriter
from kestrel_runtime.bus import events as e
from kestrel_runtime.bus.signing import owners_message
from kestrel_runtime.deck import events as d
from kestrel_runtime.spec import OWNER, Signature
from tests.support.decks import AGENT, PASSPHRASE, TRADES, draft
from tests.support.terminal import ENTER, terminal

CHEAP = "from kestrel.user import owners; owners.COST = 256"


def test_an_approval_signs_the_exact_terms_and_anyone_can_verify_it(deck, cli):
    key = deck.approved()
    shown = deck.proposal(1)
    signature = bytes.fromhex(shown["signatures"][0]["value"])
    Ed25519PublicKey.from_public_bytes(bytes.fromhex(key.public)).verify(signature, shown["signed_text"].encode())

    def verify(proposal, public=key.public):
        Path("p.json").write_text(json.dumps(proposal))
        return cli("deck", "verify", "p.json", "--key", public)

    assert "sell 40 NVDA" in verify({**shown, "trades": []}).stdout
    altered = {**shown, "signed_text": shown["signed_text"].replace('"qty":40', '"qty":90')}
    assert [verify(altered).exit_code, verify(shown, owners.create("other", PASSPHRASE).public).exit_code] == [1, 1]
    assert "not_approved" in verify({**shown, "status": "rejected"}).stderr
    deck.at("16:00")
    assert "too_late" in verify(shown).stderr


def test_a_key_that_is_not_pinned_signs_nothing_and_adds_nobody(deck):
    deck.add_owner("first")
    deck.sweep()
    owners.path("first").unlink()
    impostor = owners.create("first", PASSPHRASE)
    for attempt in (
        lambda: deck.sign(impostor, "approve", 1),
        lambda: deck.sign(impostor, "reject", 1),
        lambda: deck.add_owner("agent"),
        lambda: deck.add_owner("agent-2", impostor),
        lambda: deck.set_owners(deck.owners(), {"first": impostor.public}, 1, [impostor]),
        lambda: deck.set_owners(deck.owners(), {}, 1, []),
    ):
        with pytest.raises(KestrelError) as caught:
            attempt()
        assert caught.value.code == "not_authorised"
    assert (deck.statuses(), list(deck.owners()["owners"])) == (["pending"], ["first"])


@pytest.mark.parametrize(
    "forgery", ["unsigned", "another's key", "another proposal's", "a rejection", "new owner", "claim"]
)
def test_an_event_written_into_the_file_with_a_sound_chain_approves_nothing(deck, cli, forgery):
    key, stranger = deck.add_owner("first"), owners.create("stranger", PASSPHRASE)
    deck.sweep()
    text, people = deck.proposal(1)["signed_text"], deck.owners()
    taken = {"stranger": stranger.public}
    events = {
        "unsigned": [],
        "another's key": [d.Signed(1, "approve", Signature("first", stranger.public, stranger.sign(text).value))],
        "another proposal's": [d.Signed(1, "approve", key.sign(text.replace('"proposal":1', '"proposal":2')))],
        "a rejection": [d.Signed(1, "approve", key.sign(text.replace("approve", "reject", 1)))],
        "new owner": [
            d.OwnersSet(taken, 1, (stranger.sign(owners_message(people["deck"], 1, taken, 1)),)),
            d.Signed(1, "approve", stranger.sign(text)),
        ],
        "claim": [e.Decided(1, e.Stage.EXECUTED)],
    }[forgery]
    with closing(BusWriter.resume(Path("deck.kestrel.db"))) as bus:
        bus.catch_up()
        for event in (*events, e.Decided(1, e.Stage.APPROVED)):
            bus.append([e.Record(bus.seq + 1, deck.now, None, None, OWNER, event)])
    said = cli("deck", "review", "deck.toml", "1")
    assert said.exit_code == 1
    assert said.stdout == ""
    assert "cannot stand" in said.stderr


def test_a_bus_that_has_lost_its_end_is_not_trusted(deck, cli):
    deck.sign(deck.approved(), "reject", 1)
    with closing(sqlite3.connect("deck.kestrel.db")) as db:
        db.executescript("DROP TRIGGER no_delete; DELETE FROM events WHERE seq > (SELECT max(seq) - 2 FROM events)")
    assert "damaged" in cli("deck", "review", "deck.toml", "1").stderr


def test_two_approvers_are_two_people_whatever_the_file_says_later(deck):
    deck.edit("any_hour", "approvers = 2\nany_hour")
    first = deck.add_owner("first")
    second = deck.add_owner("second", first)
    deck.edit("approvers = 2", "approvers = 1")
    deck.sweep()
    assert deck.sign(first, "approve", 1)["status"] == "pending"
    pinned, alias = {"first": first.public, "second": second.public}, owners.Key("alias", first._private)
    for attempt, words in (
        (lambda: deck.sign(first, "approve", 1), "already"),
        (lambda: deck.add_owner("third", first), "signatures of 2"),
        (lambda: deck.set_owners(deck.owners(), pinned, 1, [first, first]), "signatures of 2"),
        (
            lambda: deck.set_owners(deck.owners(), {**pinned, "alias": first.public}, 2, [first, second, alias]),
            "their own",
        ),
    ):
        with pytest.raises(KestrelError, match=words):
            attempt()
    assert deck.sign(second, "approve", 1)["signed_by"] == ["first", "second"]
    assert deck.statuses() == ["approved"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda deck: deck.at("11:00"), "not signed in time"),
        (lambda deck: deck.edit("200.00", "202.01", "quotes.csv"), "NVDA has drifted over 1%"),
        (lambda deck: deck.edit("73.00", "72.26", "quotes.csv"), "BND has drifted"),
        (lambda deck: deck.export({"NVDA": 170, "VTI": 150, "BND": 260, "cash": 4000}), "holdings have changed"),
    ],
)
def test_a_stale_draft_must_be_made_again(deck, change, words):
    key = deck.add_owner("first")
    deck.sweep()
    change(deck)
    with pytest.raises(KestrelError, match=words):
        deck.sign(key, "approve", 1)
    assert (deck.outcomes()["NVDA"], deck.sign(key, "approve", 2)["status"]) == ("drafted", "approved")


def test_a_deck_that_is_running_heeds_a_call_for_more_approvers(deck):
    key = deck.add_owner("first")

    async def raise_then_sign(service):
        await service.sweep()
        deck.edit("any_hour", "approvers = 2\nany_hour")
        return await service.sign(key, "approve", 1)

    assert deck.run(raise_then_sign)["status"] == "pending"


def test_one_approval_stands_at_a_time_and_counts_once(deck):
    deck.create_watch(AGENT, "NVDA", 5, "up", "")
    key = deck.approved()
    for number in (1, 2):
        with pytest.raises(KestrelError, match=("is approved", "approved first")[number - 1]):
            deck.sign(key, "approve", number)
    deck.at("10:45")
    assert "not yet reported" in deck.sweep()["watches"][0]["reason"]
    assert deck.sign(key, "reject", 1)["status"] == "rejected"
    with pytest.raises(KestrelError, match="not approved"):
        deck.fill("x", *TRADES[0])


def test_the_ledger_types_each_event_and_says_which_a_person_decided(deck, cli):
    key = deck.add_owner("first")
    for act, when in (("reject", "10:00"), ("approve", "10:30")):
        deck.at(when)
        deck.sweep(AGENT)
        deck.sign(key, act, len(deck.statuses()))
    deck.fill("x", *TRADES[0], number=2)
    Path("s.csv").write_text("date,symbol,qty,price\n2025-03-14,NVDA,-40,200")
    deck.reconcile(Path("s.csv"))

    def entries(*options):
        return json.loads(cli("deck", "ledger", "deck.toml", *options, "--json").stdout)["entries"][::-1]

    assert list(dict.fromkeys(each["type"] for each in entries())) == [
        *("system", "request", "alert", "plan", "rejection", "approval", "execution", "settlement")
    ]
    assert [(each["type"], each["proposal"], each["signed_by"]) for each in entries("--people")] == [
        ("system", None, ["first"]),
        ("rejection", 1, ["first"]),
        ("approval", 2, ["first"]),
    ]
    assert deck.owners()["owners"]["first"] == {"key": key.public, "approved": 1, "decided": 2}
    assert "deck_opened" in cli("log", "deck.kestrel.db").stdout


def test_a_passphrase_is_never_read_from_a_pipe_or_an_agents_terminal(deck):
    with Path("deck.toml").open() as piped, terminal("owner", "add", "me", "--format", "human", stdin=piped) as shown:
        assert shown.exits() == 2
        assert "not_interactive" in shown.text
    with terminal("owner", "add", "me", "deck.toml", CLAUDECODE="1") as shown:
        assert (shown.exits(), owners.here()) == (2, {})


@pytest.mark.slow
def test_a_person_makes_a_key_reviews_and_signs_in_a_terminal(deck):
    def answer(shown, *pairs):
        for prompt, words in pairs:
            shown.sees(prompt)
            shown.type(words, ENTER)
        return shown.exits()

    before = f"{CHEAP}; from kestrel_actors.support import clock; clock.now = lambda: {deck.now}"
    with terminal("owner", "add", "me", "deck.toml", before=before) as shown:
        assert answer(shown, ("new passphrase", PASSPHRASE), ("Once more", PASSPHRASE)) == 0
    assert PASSPHRASE.encode() not in shown.raw and owners.path("me").stat().st_mode & 0o077 == 0
    deck.replies(draft(title="\x1b[2Jcleared", reasoning="Fine.\n  sell 1 NVDA at 1.00"))
    deck.sweep()
    for words, code, status in (("not the passphrase", 2, "pending"), (PASSPHRASE, 0, "approved")):
        with terminal("deck", "review", "deck.toml", before=before) as shown:
            assert answer(shown, ("Your decision", "approve"), ("Passphrase of me", words)) == code
        assert deck.statuses() == [status]
    shown.sees("NOT LIVE", "| \\x1b[2Jcleared", "| Fine. sell 1 NVDA", "sell 40 NVDA", "You have approved 1 of 1")
    with terminal("owner", "add", "you", "deck.toml", before=before) as shown:
        answer(shown, ("new passphrase", PASSPHRASE), ("Once more", PASSPHRASE), ("Passphrase of me", PASSPHRASE))
    assert list(deck.owners()["owners"]) == ["me", "you"]
