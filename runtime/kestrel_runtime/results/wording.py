"""Each event in words for a person, shared by the result, the cockpit, reports and alerts.

Models read shorter words, from `frames/journal.py`. Those are on the Bus and are hashed, so they stand apart.
"""

from kestrel_runtime.base.units import dollars, premium
from kestrel_runtime.bus import events as e
from kestrel_runtime.results.ledger import Holding

_AFTER_A_NAME = {
    e.Halted: " is halted for the day: ",
    e.Split: " has split ",
    e.DividendPaid: " has a dividend: ",
    e.Unsettled: " is unsettled: ",
}


def words(record: e.Record, holding: Holding | None = None) -> str:
    """What happened, without saying to whom. With the event's `holding`, it can say how many."""
    match record.event:
        case e.Flagged(reason=reason) | e.PlanInvalidated(reason=reason) | e.Unsettled(reason=reason):
            return reason
        case e.Clamped(what, _, given, reason):
            return f"{what} cut to {dollars(given) if what == 'budget' else given}: {reason}"
        case e.Overran(_, amount):
            return f"the close paid {dollars(amount)} over its worst case, so as to leave no shares"
        case e.TurnFailed(_, reason):
            return f"the {record.authored_by.tier} gave no turn: {reason}"
        case e.WakeDropped(tier, _, _, reason):
            return f"the {tier} was not called: {reason}"
        case e.Notified(reason=reason):
            return reason
        case e.Escalated(cause, text, str(withheld)):
            return f"an escalation ({cause}) was withheld, as {withheld}: {text[:80]}"
        case e.Halted(result, limit):
            return f"the day's result of {dollars(result)} reached its limit of {dollars(limit)}"
        case e.Split(_, package, new, old):
            return f"{new} for {old}: it now holds {f'{holding.held} ' if holding else ''}{package}"
        case e.DividendPaid(_, each) if holding:
            total = each * holding.held * holding.package.shares
            return f"{dollars(abs(total))} is {'owed' if total < 0 else 'paid'}, at {premium(each)} a share"
        case e.Settled(_, how, against, _, value, qty):
            whose = f" {holding.package}" if holding else ""
            return f"{qty or 'all'}{whose} {how}{f' at {premium(against)}' if against else ''}, for {dollars(value)}"
        case e.Divided(parts=parts):
            return f"for a ROLL, {' and '.join(str(each.package) for each in parts)} go on with exits of their own"
        case e.Separated(_, _, parts, str(how)) if holding:
            return f"part of {holding.package} {how}, leaving {parts[0].qty} {parts[0].package}"
        case e.Joined(_, whole):
            return f"its budget has no room to buy the option back alone, so {whole.qty} {whole.package} closes as one"
        case e.Delivered(_, _, qty, price) if holding:
            return f"it was assigned {qty:,} {holding.package} at {premium(price)}"
        case e.Passed() if holding:
            return f"it takes over {holding.held:,} {holding.package}"
    return ""


def sentence(whose: str, record: e.Record, holding: Holding | None = None) -> str:
    return whose + _AFTER_A_NAME.get(type(record.event), ": ") + words(record, holding)
