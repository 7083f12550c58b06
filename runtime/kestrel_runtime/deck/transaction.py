"""One dealing with a deck: who is asking, when, and the one way to change anything."""

from typing import NoReturn

from attrs import define, field

from kestrel_runtime.base.refusal import KestrelError, suggest
from kestrel_runtime.base.units import Ns
from kestrel_runtime.bus import events as e
from kestrel_runtime.deck.apply import Forged, apply
from kestrel_runtime.deck.state import Deck, DeckProposal, Settings, moment
from kestrel_runtime.spec import Author


@define
class DeckTransaction:
    deck: Deck
    settings: Settings
    now: Ns
    caller: Author
    outbox: list[e.Record] = field(factory=list)

    @property
    def moment(self) -> Ns:
        """That of its next event."""
        return moment(self.now, len(self.deck.records) + 1)

    def emit(self, event: e.Event, by: Author | None = None) -> None:
        record = e.Record(len(self.deck.records) + 1, self.now, None, None, by or self.caller, event)
        try:
            apply(self.deck, record)
        except Forged as error:
            self.refuse("not_authorised", str(error), "Only owners can, with their keys.", event.kind)
        self.outbox.append(record)

    def refuse(self, code: str, reason: str, hint: str, subject: str) -> NoReturn:
        """The refusal stays on the Bus."""
        self.emit(e.Refused(code, reason, hint, subject))
        raise KestrelError(code, reason, hint)

    def proposal(self, number: int) -> DeckProposal:
        if number not in self.deck.proposals:
            latest = list(map(str, self.deck.proposals))[-10:]
            raise KestrelError("unknown_proposal", f"there is no proposal {number}", suggest("", latest))
        return self.deck.proposals[number]
