"""Taking in a broker's files: when each is as of, and whether it is news."""

from collections.abc import Sequence
from datetime import date, timedelta
from hashlib import sha256

from attrs import astuple, evolve

from kestrel_runtime.base.units import Ns
from kestrel_runtime.deck import events as d
from kestrel_runtime.deck import reported_fills
from kestrel_runtime.deck.holdings import PAID_WITHIN
from kestrel_runtime.deck.transaction import DeckTransaction
from kestrel_runtime.market import calendar
from kestrel_runtime.spec import RUNTIME

LAST_TRADES = 20 * 60
"""The minute at which extended hours end."""


def take_export(transaction: DeckTransaction, found: d.HoldingsImported) -> None:
    """The same file is the same export when it is copied or saved again, unless the holdings are in doubt."""
    accounts, as_of = transaction.deck.accounts, min(found.as_of, transaction.moment)
    for last in accounts.exports[-1:]:
        if last.digest == found.digest or (not last.digest and last.holdings == found.holdings):
            if found.saved <= (last.saved or last.as_of):
                return
            as_of = as_of if accounts.unknown else last.as_of
    transaction.emit(evolve(found, as_of=as_of), RUNTIME)


def take_statement(
    transaction: DeckTransaction,
    rows: Sequence[d.Activity],
    cancelled: Sequence[d.Activity],
    period: tuple[date, date] | None,
    saved: Ns,
    corrects: bool | None,
) -> list[d.Reconciled]:
    """`corrects` is a person's word on whether it replaces what earlier statements have of its days."""
    deck, days = transaction.deck, [each.last_day for each in (*rows, *cancelled)]
    is_credible = not days or saved >= calendar.at(max(days))
    made = min(saved, transaction.moment) if is_credible else transaction.moment
    today = calendar.local(made).date()
    days += period or ([] if days else [today])
    first, last = min(days), max(days)
    whole = last if corrects else last - timedelta(1)
    if period and not corrects:
        whole = min(last, today - timedelta(made < calendar.at(today, LAST_TRADES)))
    opened = calendar.local(deck.records[0].ts).date()
    since = min([opened, *(calendar.local(each.as_of).date() for each in deck.accounts.exports)])
    kept = tuple(each for each in rows if each.last_day >= since - PAID_WITHIN)
    content = sorted(map(repr, map(astuple, kept))), cancelled, first, last, period
    digest = sha256(repr(content).encode()).hexdigest()[:32]
    told = 0 if corrects is None else transaction.moment
    statement = d.StatementTaken(
        digest, kept, first, last, whole, bool(period), made, told, bool(corrects), tuple(cancelled)
    )
    if last >= since - PAID_WITHIN and _is_news(statement, deck.accounts.statements):
        transaction.emit(statement)
    reported_fills.settle(transaction)
    found = reported_fills.findings(deck.accounts, first, last)
    found = [each for each in found if each.claims or each.rows[0].day >= opened]
    for each in found:
        if not each.claims and each.rows[0] not in deck.unclaimed:
            transaction.emit(each, RUNTIME)
    return found


def _is_news(new: d.StatementTaken, known: Sequence[d.StatementTaken]) -> bool:
    if new.told:
        return not any(x.told and (x.digest, x.corrects) == (new.digest, new.corrects) for x in known[-1:])
    return not any(x.digest == new.digest and (x.told or x.whole_through >= new.whole_through) for x in known)
