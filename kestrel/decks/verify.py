"""Check an approval with nothing but the proposal and its owners' public keys."""

import json
from collections.abc import Sequence

from cattrs import BaseValidationError

from kestrel.decks import views
from kestrel.user.aliases import Json
from kestrel_actors.runfile.bus_file import Failure
from kestrel_actors.support import clock
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.bus.signing import is_good, message
from kestrel_runtime.deck.state import DeckProposal
from kestrel_runtime.deck.terms import read_terms
from kestrel_runtime.market.calendar import iso
from kestrel_runtime.spec import Signature


def verify(text: bytes, keys: Sequence[str]) -> Json:
    """Every key must have signed. What comes back is read from the signed text, and from nothing beside it."""
    try:
        shown = json.loads(text)
        signed, values = shown["signed_text"], [str(each["value"]) for each in shown["signatures"]]
        terms = read_terms(signed.partition("\n")[2])
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, BaseValidationError):
        raise KestrelError("bad_value", "that is not a proposal", "Give it the JSON of `read_proposal`.") from None
    if shown.get("status") not in ("approved", "executed"):
        raise Failure("not_approved", "the proposal does not say that it is approved", "Do not trade it.")
    if len({key.lower() for key in keys}) < terms.approvers:
        raise Failure("not_signed", f"it needs {terms.approvers} owners", "Give each one's --key.")
    for key in keys:
        if not any(is_good(Signature("", key, value), message("approve", terms.text)) for value in values):
            raise Failure("not_signed", f"the key {key[:16]} has not approved these terms", "Do not trade them.")
    if clock.now() >= terms.execute_by:
        raise Failure("too_late", f"it was signed for trading by {iso(terms.execute_by)}", "Do not trade it now.")
    summary = views.summary(DeckProposal(terms, terms.text, 0))
    found = {"deck": terms.deck, "id": terms.proposal, "trades": summary["trades"], "execute_by": iso(terms.execute_by)}
    return views.marked([summary["live"]], verified=True, **found)
