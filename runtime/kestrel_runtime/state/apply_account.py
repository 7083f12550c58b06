"""How the events of a paper or live run change the Pod."""

from kestrel_runtime.base.units import Ns
from kestrel_runtime.bus import events as e
from kestrel_runtime.state.apply_trading import try_afresh
from kestrel_runtime.state.model import Envelope, Pod

ACCOUNT = (
    e.Started,
    e.Authorised,
    e.Blocked,
    e.Unblocked,
    e.AccountSeen,
    e.OrderSeen,
    e.HoldingsSeen,
    e.Compared,
    e.Carried,
)
STARTING, WARMING, FEED, MISMATCH, STOPPING = "starting", "warming", "feed", "mismatch", "stopping"
UNCANCELLED, CLOCK, UNREAD = "uncancelled", "clock", "account"


def apply_account(pod: Pod, event: e.Event, ts: Ns) -> None:
    match event:
        case e.Started():
            pod.started_at = ts
            for position in pod.open_positions.values():
                try_afresh(position)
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
        case e.Carried(whole, books, watched):
            pod.carried, pod.others = set(watched), {symbol: qty for symbol, qty in watched.items() if qty}
            _inherit(pod, whole, ts)
            pod.departed = {name: used for name, used in books.items() if name not in pod.books}
            for book in (each for name, each in pod.books.items() if name in books):
                _inherit(book, books[book.name], ts)
                book.realised -= book.inherited.lost
        case e.AccountSeen(buying_power, options_level):
            pod.buying_power, pod.options_level = buying_power, options_level
        case e.OrderSeen(order) if order in pod.orders:
            if event.is_forgotten and pod.orders[order].is_entry:
                pod.forgotten.append(pod.orders[order])
            pod.orders[order].seen = event
        case e.HoldingsSeen(_, liquidations):
            pod.liquidations.update(each.id for each in liquidations)
        case e.Compared(others, differences, confirmed, is_clean):
            pod.others, pod.differences = others, differences
            if is_clean:
                pod.carried, pod.expired, pod.forgotten = set(), [], []
            if confirmed:
                pod.mismatch = differences
                pod.blocks = {code: reason for code, reason in pod.blocks.items() if code not in (STARTING, MISMATCH)}
            if confirmed and differences:
                pod.blocks[MISMATCH] = mismatch(differences)


def _inherit(envelope: Envelope, used: e.Used, ts: Ns) -> None:
    envelope.inherited, envelope.halted, envelope.paused = used, used.halted, used.paused
    envelope.tally.shift(ts, used.today)


def mismatch(differences: dict[str, tuple[int, int]]) -> str:
    told = (f"{theirs} {symbol} and not {ours}" for symbol, (ours, theirs) in sorted(differences.items()))
    return f"the broker shows {', '.join(told)}"


def late_news(order: int) -> e.Alerted:
    reason = f"the broker has news of order {order}, which ended too long ago to be followed. No exit protects any fill"
    return e.Alerted("late_news", reason)
