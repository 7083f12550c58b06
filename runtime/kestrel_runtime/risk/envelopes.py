"""The arithmetic of bounded loss: plan ⊆ book ⊆ pod.

A worst case is the expiry payoff plus fees both ways. A stop is not a bound, so shares count at their full price.
"""

from kestrel_runtime.base.units import Usd
from kestrel_runtime.market.package import Package
from kestrel_runtime.state.model import Book, Order, Plan, Pod, Position


def _least_value(package: Package) -> Usd:
    if (least := package.payoff_range[0]) is None:
        raise ValueError(f"{package} has no worst case")
    return least


def worst_case(package: Package, limit: Usd, fee: Usd) -> Usd:
    """Of one unit that is bought at its limit."""
    return (limit - _least_value(package)) * package.multiplier + 2 * fee * package.contracts


def committed(position: Position) -> Usd:
    package, fee = position.package, position.plan.book.pod.spec.fills.fee
    if not position.held or position.left_behind:
        return 0
    at_worst = (_least_value(package) * package.multiplier - fee * package.contracts) * position.held
    return max(0, position.cost + position.entry_fees - at_worst)


def reserved(order: Order) -> Usd:
    fee = order.position.plan.book.pod.spec.fills.fee
    return max(terms.qty * worst_case(order.package, terms.limit, fee) for terms in order.exposures)


def plan_used(plan: Plan) -> Usd:
    """What it has lost, and may yet lose on its positions and working entries. Gains never enlarge a budget."""
    return max(0, -plan.realised) + sum(map(committed, plan.positions.values())) + sum(map(reserved, plan.entries))


def plan_holds(plan: Plan) -> Usd:
    """What a live Plan takes from its Book."""
    return plan_used(plan) if plan.disarmed else max(plan.budget, -plan.realised)


def book_used(book: Book) -> Usd:
    return max(0, -book.realised) + sum(map(plan_holds, book.plans.values()))


def book_free(book: Book) -> Usd:
    """Negative while a Book holds more than an envelope that has just been narrowed."""
    free = (book.limits.budget or 0) - book_used(book)
    pod = book.pod
    if (cap := min(pod.limits.budget or 0, pod.budget - pod.inherited.lost)) < pod.budget:
        return min(free, cap - sum(map(book_used, pod.books.values())))
    return free


def book_holds(book: Book) -> Usd:
    """What a Book takes from the Pod."""
    return max(book.budget, book_used(book))


def pod_free(pod: Pod) -> Usd:
    return pod.budget - pod.inherited.lost - sum(map(book_holds, pod.books.values()))
