"""How the events of a paper or live run change the Pod."""

from kestrel_runtime import events as e
from kestrel_runtime.state.model import Pod

ACCOUNT = (e.Started, e.Authorised, e.Blocked, e.Unblocked, e.AccountSeen, e.OrderSeen, e.HoldingsSeen, e.Compared)
STARTING, WARMING, FEED, MISMATCH, STOPPING = "starting", "warming", "feed", "mismatch", "stopping"
UNCANCELLED = "uncancelled"


def apply_account(pod: Pod, event: e.Event) -> None:
    match event:
        case e.Started():
            pod.blocks = {code: reason for code, reason in pod.blocks.items() if code == MISMATCH}
            pod.blocks[WARMING] = "the feed has not yet given a price"
            if pod.spec.account:
                pod.blocks[STARTING] = "its positions have not yet been checked against the broker's"
        case e.Authorised(signature):
            pod.owner = signature.owner, signature.key
        case e.Blocked(code, reason):
            pod.blocks[code] = reason
        case e.Unblocked(code):
            pod.blocks.pop(code, None)
        case e.AccountSeen(buying_power):
            pod.buying_power = buying_power
        case e.OrderSeen(order):
            pod.orders[order].seen = event
        case e.HoldingsSeen(_, liquidations):
            pod.liquidations.update(each.id for each in liquidations)
        case e.Compared(others, differences, confirmed, is_clean):
            pod.others, pod.differences = others, differences
            if is_clean:
                pod.carried, pod.expired = set(), []
            if confirmed:
                pod.mismatch = differences
                pod.blocks = {code: reason for code, reason in pod.blocks.items() if code not in (STARTING, MISMATCH)}
            if confirmed and differences:
                pod.blocks[MISMATCH] = mismatch(differences)


def mismatch(differences: dict[str, tuple[int, int]]) -> str:
    told = (f"{theirs} {symbol} and not {ours}" for symbol, (ours, theirs) in sorted(differences.items()))
    return f"the broker shows {', '.join(told)}"
