"""What `check` says of Plans that hold shares, sell against cover or follow one another."""

import pytest

from kestrel.check.plans import check
from tests.support.weeks import PUT, RICH, SHARES, big, friday

WRITE, CALL = "DO buy 100 shares, sell 1 505 C @ debit ask", "DO buy 1 505 C @ ask"
PUTS = big(PUT, "ON assigned THEN calls", name="puts")
CALLS = big("DO sell 1 505 C covered @ bid", "ON called THEN puts", name="calls")
CALL_SIDE = "sell 1 505 C, buy 1 510 C @ credit bid"
FLY = f"DO sell 1 500 P, buy 1 495 P, {CALL_SIDE}"
SIDES = "DO sell 1 500 P, buy 1 495 P @ credit bid", f"ALSO {CALL_SIDE}"
OTHER = big(CALL, name="other")


@pytest.fixture
def checked(sim):
    tape = friday(500, "505C 1 1.1 | 500P 2 2.1")
    return lambda text: check([sim.write(text, tape, book=RICH)], None, None, None).plans


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (big(PUT, "EXIT short.delta > 0.40"), "short.delta runs from 0 to 100. You may mean 40"),
        (big(PUT, "WHEN 0.3 > rsi(2, 1m)"), "You may mean 30"),
        (big(PUT, "WHEN iv-rank > 0.3"), "You may mean 30"),
        (big(CALL, "EXIT value <= entry * 0.7"), "entry is a price of the underlying, and value of the options"),
        (
            big("DO buy 100 shares, buy 1 500 P @ debit ask", "ROLL WHEN dte < 5 buy 1 495 P @ ask"),
            "To keep the shares",
        ),
        (big("DO buy 5 505 C @ ask", "ROLL WHEN dte < 5 buy 1 +1 C @ ask"), "closes up to 5 and enters 1"),
        (big(CALL, "EXIT spot < LOD - 0.20"), "write entry.LOD"),
        (big(CALL, "EXIT spot > HOD + 0.1%"), "write entry.HOD"),
        (big(CALL, "EXIT spot < entry - entry.atr(14, 1d)"), "`atr(14, 1d)` is never known"),
        (big(CALL, "REPEAT 3 after stop"), "only after a STOP, and the Plan has none"),
        (CALLS + PUTS, "Write puts first"),
        (big(PUT, "WHEN day mon", "REPEAT 52 every 5d"), "write every 1d"),
        (PUTS + CALLS.replace("55R", "49R"), "they cost $50,000.00 and its budget is $49,000.00"),
        *((big(CALL, f"ON {cue} THEN other") + OTHER, f"has no {cue.upper()}") for cue in ("stop", "tp", "exit")),
        (big(CALL, "ON assigned THEN other") + OTHER, "has no secured put"),
        (big("DO sell 1 505 C covered @ bid"), "buys no cover"),
        (big(CALL, "EXIT spot < short.strike"), "no ticket has a short option"),
        (big(PUT, "EXIT spot > short-call.strike"), "no ticket has a short call"),
        (big(WRITE, "TP +50%"), "can gain at most 6.00"),
        (big(WRITE, "STOP -100%"), "can lose at most 499.00"),
        (big(WRITE, "TP at 0.05"), "that entry is refused"),
    ],
)
def test_it_warns(checked, text, words):
    assert sum(words in each for plan in checked(text) for each in plan.warnings) == 1


@pytest.mark.parametrize(
    "text",
    [
        PUTS + CALLS,
        big(PUT, "EXIT short.delta > 40", "TP at 0.05", "STOP -200%", "ON stop THEN other") + OTHER,
        big(*SHARES, "TP at 0.05"),
        big(CALL, "EXIT spot < entry.LOD - 0.20 OR spot < HOD - 2"),
        big(FLY, f"ROLL WHEN short-put.delta > 30 {CALL_SIDE}"),
        big(*SIDES, f"ROLL WHEN short-call.delta > 30 {CALL_SIDE}"),
        big(CALL, "EXIT peak - entry > 2 * debit OR trough < entry - debit"),
        big(CALL, "STOP -50%", "REPEAT 3 after stop"),
        big(CALL, "EXIT value <= debit * 0.7 OR spot < entry - debit"),
        big(f"DO {CALL_SIDE}", f"ROLL WHEN short.delta > 30 {CALL_SIDE}"),
        big(WRITE, "TP +1%", "STOP -5%"),
    ],
)
def test_and_not_of_what_is_sound(checked, text):
    assert [each for plan in checked(text) for each in plan.warnings] == []


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ([CALL, "EXIT close(2, 1d) < close(12, 1d)"], "the 2nd last close on finished bars of 1 trading day is below"),
        ([CALL, "EXIT close(2, 1d) < close(12, 1d)"], "the 12th last close"),
        ([*SIDES, "STOP -100%"], "its exits are read for each one separately"),
        ([*SIDES, f"ROLL WHEN short.delta > 30 {CALL_SIDE}"], "it closes only the calls"),
        ([FLY, f"ROLL WHEN short.delta > 30 {CALL_SIDE}"], "the budget needs room for both"),
        ([CALL, "ROLL WHEN dte < 2 out 7dte"], "in the first expiry at least 7 days after the one held"),
        ([CALL, "EXIT spot < entry.LOD"], "the day's low as it stood at the first fill"),
        ([*SHARES, "EXIT dte <= 7"], "it closes only the options"),
        ([*SHARES, "EXIT spot < cost - 10%"], "it closes the options and their cover"),
        ([*SHARES, "STOP -100%"], "It closes only the options"),
        ([WRITE, "EXIT dte <= 7"], "shares and all"),
        ([WRITE, "STOP -5%", "ROLL WHEN dte <= 1 sell 1 +1 C covered @ bid"], "It closes the whole package"),
        (["DO buy 100 shares, buy 1 500 P @ debit ask"], "closes the whole package, and sells its shares"),
    ],
)
def test_it_says_what_is_closed(checked, lines, words):
    assert words in " ".join(checked(big(*lines))[0].explanation)


@pytest.mark.parametrize(("at", "waits"), [("10:00", False), ("10:02", True)])
def test_a_preview_between_snapshots_says_that_the_plan_would_wait(sim, at, waits):
    pod = sim.write(big(CALL), friday(500, "505C 1 1.1"), book=RICH)
    lines = check([pod], None, None, at).plans[0].tickets[0].lines
    assert ("last seen at 10:00:00, so the Plan itself would wait for the next snapshot" in lines[-1]) == waits


@pytest.mark.parametrize(("term", "hint"), [("short.delta", "plan(x).short.delta"), ("peak", "spot < 495")])
def test_a_wake_that_reads_a_position_is_told_what_works(sim, term, hint):
    found = sim("", friday(500, ""), [("10:00", "strategist", f"WAKE w\nWHEN {term} > 40")])
    assert hint in found.events("refused")[0].hint


@pytest.mark.parametrize(
    ("trigger", "said"),
    [
        ("spot > prev-close AND NOT shock", ["its trigger reads prev-close, shock, unknown at this moment"]),
        ("spot > 1 AND position < 1 AND NOT plan(p).done", []),
    ],
)
def test_a_priced_ticket_says_what_its_trigger_cannot_yet_read(sim, trigger, said):
    pod = sim.write(big(f"WHEN {trigger}", CALL), "10:00 SPY 500 | 505C 1 1.1\n10:01 SPY 500", book=RICH)
    ((ticket,),) = (each.tickets for each in check([pod], None, None, "10:00").plans)
    assert [each for each in ticket.lines if "unknown" in each] == said


@pytest.mark.parametrize(
    ("when", "words", "warning"),
    [
        (
            "at 14:40\n  COOLDOWN 5m",
            "It needs no price, so it comes on time. It fires at most 50 times a day, and a call within 5 minutes",
            None,
        ),
        ("plan(p).short.delta > 40", "the delta of the most tested short leg in what p still holds is above 40", None),
        ("short.delta > 40", "read at each new price", "Name the Plan, as in plan(x).short.delta"),
        ("plan(p).short.delta > 0.4", "is above 0.4", "You may mean 40"),
        ("plan(q).done", "q has ended", "there is no Plan called q"),
        ("spot > VWAP", "above VWAP", "the tape has none for SPY"),
    ],
)
def test_it_explains_a_wake_and_says_if_it_would_be_refused(sim, when, words, warning):
    pod = sim.write(f"WAKE w\n  WHEN {when}\n{big(PUT)}", friday(500, "500P 2 2.1"), book=RICH)
    (wake,) = check([pod], None, None, None).wakes
    assert words in " ".join(wake.explanation) and [warning in each for each in wake.warnings] == [True] * bool(warning)


@pytest.mark.parametrize(
    ("ttl", "using", "is_said"),
    [("15:55", "0dte", True), ("T-5", "0dte", True), ("15:45", "0dte", False), ("15:55", "7dte", False)],
)
def test_it_says_where_the_cut_off_comes_before_the_ttl(checked, ttl, using, is_said):
    assert ("expiry_cutoff" in checked(big(f"USING {using}", CALL, ttl=ttl))[0].explanation[-1]) == is_said
