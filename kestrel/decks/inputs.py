"""The files that a deck names, as they stand now."""

from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from attrs import frozen

from kestrel.decks.deck_file import DeckFile
from kestrel.decks.files.exports import Export, read_export
from kestrel.decks.files.quotes import read_quotes
from kestrel.user.text_files import read_text
from kestrel_actors.support import clock
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.base.units import Ns
from kestrel_runtime.deck import events as d
from kestrel_runtime.market import calendar

DEMO = Path(__file__).parents[1] / "examples" / "deck"


@frozen
class Inputs:
    file: DeckFile

    def export(self) -> d.HoldingsImported:
        path = self.file.holdings
        found, saved, as_of = self._read_export()
        if _is_the_demos(path, "holdings.csv"):  # which no account ever held, so any of today's trades may follow it
            as_of = calendar.at(calendar.local(clock.now()).date())
        digest = sha256(read_text(path).encode()).hexdigest()[:32]
        return d.HoldingsImported(found.holdings, found.left_out, as_of, bool(found.as_of), saved, digest)

    def prices(self) -> dict[str, d.Price]:
        """Those of `quotes.file`, and else the export's own. A file that cannot be read gives none."""
        prices = {}
        with suppress(KestrelError):
            found, _, stamp = self._read_export()
            prices = {name: d.Price(name, value, None, "placeholder", stamp) for name, value in found.prices.items()}
        with suppress(KestrelError):
            prices |= {} if self.has_made_up_prices() else self.quotes()
        return prices

    def _read_export(self) -> tuple[Export, Ns, Ns]:
        """With when it was saved, and its moment: the one that it states, or else that."""
        found, saved = read_export(self.file.holdings), self.file.holdings.stat().st_mtime_ns
        return found, saved, min(saved, found.as_of or saved)

    def quotes(self) -> dict[str, d.Price]:
        return read_quotes(self.file.quotes) if self.file.quotes else {}

    def has_made_up_prices(self) -> bool:
        """Whether the demo's prices have been left beside someone's own holdings."""
        quotes, holdings = self.file.quotes, self.file.holdings
        return bool(quotes and _is_the_demos(quotes, "quotes.csv")) and not _is_the_demos(holdings, "holdings.csv")


def _is_the_demos(path: Path, name: str) -> bool:
    return read_text(path).split() == read_text(DEMO / name).split()
