"""What a person must hear of at once, when the market is today's. None of it is in a model's words."""

from kestrel_runtime import events as e
from kestrel_runtime.state.account import STOPPING, mismatch
from kestrel_runtime.units import dollars, premium

QUIET_FLAGS = ("floor",)


def alert(record: e.Record) -> str | None:
    whose = "/".join(filter(None, (record.book, record.plan))) or "the Pod"
    match record.event:
        case e.Blocked(code, reason) if code != STOPPING:
            return f"entries are blocked: {reason}"
        case e.Compared(_, differences, True) if differences:
            return f"entries are blocked: {mismatch(differences)}. What it lacks has no exits. RESUME accepts its list"
        case e.Alerted(_, reason):
            return reason
        case e.OrderSeen(order, reason=reason) if reason:
            return f"{whose}, order {order}: {reason}"
        case e.Halted(result):
            return f"{whose} is halted for the day at {dollars(result)}"
        case e.Settled(_, "liquidated" | "assigned" | "exercised" | "written off" as how, against, qty=qty):
            return f"{whose}: {qty or 'all'} {how}{f' at {premium(against)}' if against else ''}"
        case e.Unsettled(reason=reason):
            return f"{whose} is unsettled: {reason}. Check the account"
        case e.Flagged(_, code, reason) if code not in QUIET_FLAGS:
            return f"{whose}: {reason}"
    return None
