"""Watchers whose every turn is known."""

import kestrel

CALL = 'ESCALATE flagged "Look."'


def turn(prompt, calling, closing):
    return {calling: CALL, closing: "CLOSE p"}.get(prompt.causes == ("look",) and prompt.time[:5], "PASS")


def teacher(prompt):
    return turn(prompt, "09:35", "09:45")


def quiet(prompt):
    return turn(prompt, None, "09:45")


def nervous(prompt):
    return turn(prompt, "09:40", None)


def misnaming(prompt):
    return teacher(prompt).replace("CLOSE p", "CLOSE q")


def unsure(prompt):
    return teacher(prompt).replace("PASS", "PASS\nCONFIDENCE 0.1")


def paid(prompt):
    return kestrel.Answer(teacher(prompt), kestrel.Usage(1000, 0))
