"""How positions come apart, join, arise from an assignment and pass between Plans, all with no order."""

from attrs import evolve

from kestrel_runtime.base.units import Ns
from kestrel_runtime.bus import events as e
from kestrel_runtime.lang.tickets import LOT
from kestrel_runtime.market.package import Package
from kestrel_runtime.results.ledger import Posting, Trade
from kestrel_runtime.state.model import Pod, Position, Round
from kestrel_runtime.state.postings import file, note_expiry, note_outcome, post, recount

REGROUPING = (e.Separated, e.Joined, e.Delivered, e.Passed)


def apply_regrouping(pod: Pod, record: e.Record) -> None:
    match record.event:
        case e.Divided() as event:
            changed = _divide(pod.positions[event.position], event, record.ts)
        case e.Separated() as event:
            changed = _separate(pod.positions[event.position], event, record.ts)
        case e.Joined() as event:
            changed = _join(pod.positions[event.position], event, record.ts)
        case e.Delivered() as event:
            changed = [_deliver(pod.positions[event.origin], event, record.ts)]
        case e.Passed() as event:
            changed = [_pass(pod, pod.positions[event.position], event, record.ts)]
    for position in changed:
        file(pod, position, record.ts)


def _part(origin: Position, part: e.Part, ts: Ns) -> Position:
    pod = origin.plan.book.pod
    position = Position(part.position, origin.plan, origin.round, trade=origin.trade, package=part.package)
    position.is_heir = position.is_part = True
    position.opened_at = origin.opened_at
    position.receive(part.qty, 0)
    pod.positions[position.id], pod.last_position = position, position.id
    post(position, ts, Posting(0, part.qty))
    return position


def _carry_on(origin: Position, heir: Position, qty: int, cash: int, ts: Ns) -> None:
    fair = origin.fair * qty // origin.held
    origin.fair, heir.fair = origin.fair - fair, heir.fair + fair - cash
    origin.carry_on_as(heir, qty, cash)
    post(origin, ts, Posting(cash, -qty))


def _separate(origin: Position, event: e.Separated, ts: Ns) -> list[Position]:
    first, *others = parts = [_part(origin, each, ts) for each in event.parts]
    for part in parts:
        if part.package.bare:
            part.cover = first if others and first.is_cover and not origin.package.bare else origin.cover
        part.clause = origin.clause if part.cover is first else None
        part.time_values = origin.time_values
    cash = event.net * event.qty * origin.package.multiplier
    if event.how:
        note_expiry(origin, ts, has_delivered=event.how != "lapsed")
        note_outcome(origin, event.how)
        first.is_released = event.how == "lapsed"
    origin.note(cash, event.how)
    _carry_on(origin, first, event.qty, cash, ts)
    return [origin, *parts]


def _divide(origin: Position, event: e.Divided, ts: Ns) -> list[Position]:
    first, second = parts = [_part(origin, each, ts) for each in event.parts]
    for part in parts:
        part.is_part, part.clause, part.cover = False, origin.clause, origin.cover_for(part.package)
        part.fired = {each for each in origin.fired if each[0] == e.Purpose.EXIT}  # its TPs and STOPs start afresh
        part.added_at, part.time_values = ts, origin.time_values
    fees = origin.fees_of(second.package.contracts * second.held)
    _carry_on(origin, first, event.qty, 0, ts)
    first.share_with(second, event.cost, fees)
    return [origin, *parts]


def _join(short: Position, event: e.Joined, ts: Ns) -> list[Position]:
    if not (cover := short.cover):
        raise ValueError(f"{short.package} has no cover")
    whole, taken = _part(cover, event.whole, ts), short.held * cover.needed_as_cover
    _carry_on(cover, whole, taken, 0, ts)
    whole.fair += short.fair
    post(short, ts, Posting(0, -short.held))
    short.close_into(whole, ts, event.net, "closed with its cover")
    left = {n: evolve(x, remaining=x.remaining and x.remaining - taken) for n, x in cover.closings.items()}
    cover.closings = {number: each for number, each in left.items() if each.remaining is None or each.remaining > 0}
    return [short, cover, whole]


def _deliver(origin: Position, event: e.Delivered, ts: Ns) -> Position:
    plan, package = origin.plan, Package.of(origin.package.underlying)
    pod, trade = plan.book.pod, Trade(event.position, plan.book.name, plan.name, package)
    shares = Position(event.position, plan, origin.round, trade=trade, package=package, opened_at=ts, is_released=True)
    pod.positions[shares.id], pod.last_position = shares, shares.id
    pod.expired = [each for each in pod.expired if each[0] is not origin]
    plan.trades.append(trade)
    plan.cues.add("assigned")
    post(shares, ts, shares.enter(ts, event.qty, event.price, 0))
    puts = event.qty // LOT
    shares.fair = shares.cost + origin.fair * puts // (origin.held or puts)  # that loss was the day before's
    return shares


def _pass(pod: Pod, position: Position, event: e.Passed, ts: Ns) -> Position:
    """At its cost, so that neither Plan makes or loses anything by it."""
    old, new, trade = position.plan, pod.plans[event.arming], position.trade
    cost = position.cost + position.entry_fees
    old.tally.add(ts, cost, position.package, -position.held)
    new.tally.add(ts, -cost, position.package, position.held)
    del old.positions[position.id]
    recount(old, ts)
    old.trades = [each for each in old.trades if each is not trade]
    new.trades.append(trade)
    new.has_taken_over = True
    if new.definition.is_keeper:  # this is the only entry that it will have
        new.filled_at = new.filled_at or ts
    position.plan, trade.plan, new.book.revision = new, new.name, new.book.revision + 1
    position.round = Round(0, ts, filled_at=ts, entry=event.spot, peak=event.spot, trough=event.spot)
    position.clause, position.is_part, position.is_released = None, False, False
    position.fired, position.taken, position.enabled_stops, position.best = set(), {}, {}, None
    return position
