"""What every change to a position entails for its Plan, its Book and the Pod."""

from kestrel_runtime.base.units import Ns
from kestrel_runtime.results.ledger import Posting
from kestrel_runtime.state.model import Plan, Pod, Position


def file(pod: Pod, position: Position, ts: Ns) -> None:
    """Keep a position in the open lists for exactly as long as it holds something or has an order."""
    plan, position.changed_on = position.plan, pod.days
    if plan.ended_at is not None and position.held and not position.left_behind:  # an entry proved to have filled
        plan.ended_at, plan.disarmed = None, plan.disarmed or "it had ended"
        plan.book.plans[plan.id] = plan
        plan.book.realised -= plan.realised
    lists = [pod.open_positions] if position.left_behind else [pod.open_positions, plan.positions]
    for listed in [*lists, position.cover.covering] if position.cover else lists:
        if position.held or position.orders:
            listed[position.id] = position
        else:
            listed.pop(position.id, None)
    if not position.held and not position.orders:
        position.closings = {}
        if not position.left_behind:
            plan.emptied_at = ts
    recount(plan, ts)


def recount(plan: Plan, ts: Ns) -> None:
    """For `plan(x).open`. A ROLL keeps its place between its close and its entry, so that no REPEAT takes it."""
    count = len(plan.positions) + sum(each not in plan.positions for each in plan.rolled)
    if count != plan.tally.now.positions:
        plan.tally.count(ts, count)
        plan.book.revision += 1


def post(position: Position, ts: Ns, posting: Posting) -> None:
    plan, book = position.plan, position.plan.book
    plan.realised += posting.realised
    if plan.family:
        plan.family_results[plan.name] += posting.realised
    if plan.ended_at is not None:
        book.realised += posting.realised
    for tally in (plan.tally, book.tally, book.pod.tally):
        tally.add(ts, posting.cash, position.package, posting.units, posting.realised)
    book.revision += 1


def note_expiry(position: Position, ts: Ns, has_delivered: bool) -> None:
    pod, package = position.plan.book.pod, position.package
    if pod.spec.account and package.contract and ts >= package.contract.last_session.close:
        pod.carried.add(package.underlying)
        pod.expired += [
            (position, leg.symbol, leg.ratio * position.held) for leg in package.expiring if not has_delivered
        ]


def note_outcome(position: Position, how: str | None) -> None:
    """Of an expiry or an assignment."""
    if position.left_behind:
        return
    if cue := {"lapsed": "expired", "settled": "expired", "called away": "called"}.get(how or ""):
        position.plan.cues.add(cue)
    if position.cover and how == "lapsed":
        position.cover.is_released = True
