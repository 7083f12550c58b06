"""A ROLL whose ticket has only puts or only calls, in a Plan that opens both."""

from attrs import evolve, frozen

from kestrel_runtime.base.refusal import Refusal
from kestrel_runtime.base.units import Usd, dollars
from kestrel_runtime.bus import events as e
from kestrel_runtime.engine.context import FACTS, Context
from kestrel_runtime.lang.clauses import Roll
from kestrel_runtime.market.package import Package
from kestrel_runtime.plans import regroup
from kestrel_runtime.plans.trigger_terms import Scope
from kestrel_runtime.risk import envelopes
from kestrel_runtime.state.model import Position


@frozen
class Division:
    """What would come of taking the side that rolls out of its package."""

    event: e.Divided
    side: Position
    more: Usd
    """Only one side of a whole package can lose. Apart, each reserves its own worst case."""


def _rights(position: Position) -> set[str]:
    return {contract.right for contract, _ in position.package.options}


def scope(ctx: Context, position: Position, roll: Roll) -> Scope | None:
    """Its trigger may read the other side, so that one can roll when the other is tested.

    None where the ROLL is about another position.
    """
    plan, own = position.plan, Scope.of(ctx.market, position.plan, position.round, position)
    if not roll.side:
        return own
    beside = [x for x in plan.positions.values() if x.round is position.round and x.held and x is not position]
    if roll.side not in _rights(position):
        is_anothers = plan.definition.has_two_sides or any(roll.side in _rights(each) for each in beside)
        return None if is_anothers else own
    other_sides = tuple(each for each in beside if _rights(each) - {roll.side})
    if plan.definition.has_two_sides or plan.definition.reloads:
        ctx.agenda.follow((FACTS, plan.book.name))
    return own._replace(beside=other_sides)


def division(ctx: Context, position: Position, roll: Roll) -> Division | None:
    """Each side's cost is what its own legs were filled at."""
    package, held = position.package, position.held
    if not (position.plan.definition.divides and len(_rights(position)) > 1 and position.leg_prices) or package.shares:
        return None
    legs = [(*option, paid) for option, paid in zip(package.options, position.leg_prices, strict=True)]
    going = [(contract, ratio, paid) for contract, ratio, paid in legs if contract.right == roll.side]
    cost = sum(ratio * paid for _, ratio, paid in going) * package.multiplier * held // position.bought
    side = Package.in_order((contract.symbol, ratio) for contract, ratio, _ in going)
    rest = Package.in_order((contract.symbol, ratio) for contract, ratio, _ in legs if contract.right != roll.side)
    parts, fees = regroup.parts_of(ctx, held, [rest, side]), position.fees_of(side.contracts * held)
    shares = (position.cost - cost, position.entry_fees - fees), (cost, fees)
    halves = [_as_held(position, part, *share) for part, share in zip(parts, shares, strict=True)]
    more = sum(map(envelopes.committed, halves)) - envelopes.committed(position)
    return Division(e.Divided(position.id, held, parts, cost=cost), halves[1], more)


def _as_held(whole: Position, part: e.Part, cost: Usd, fees: Usd) -> Position:
    cover = whole.cover_for(part.package)
    return evolve(whole, package=part.package, held=part.qty, cost=cost, entry_fees=fees, cover=cover)


def no_room(division: Division) -> Refusal | None:
    if (lacking := division.more - envelopes.plan_free(division.side.plan)) <= 0:
        return None
    reason = f"to roll {division.side.package} alone, each side must reserve its own worst case"
    return Refusal("over_budget", f"{reason}, which takes {dollars(lacking)} more than is free", "Double the budget.")
