"""A Plan's life: waiting, firing, repeating and ending."""

from datetime import date

from kestrel_runtime import events as e
from kestrel_runtime import gate
from kestrel_runtime.desk import FACTS, LIMITS, Desk
from kestrel_runtime.lang import clauses as c
from kestrel_runtime.lang.printer import show_clause, show_trigger, show_ttl
from kestrel_runtime.lang.statements import AtExpiry
from kestrel_runtime.market import calendar
from kestrel_runtime.market.contracts import product
from kestrel_runtime.plans import tickets, triggers, why, working
from kestrel_runtime.plans.terms import Scope
from kestrel_runtime.refusal import Refusal
from kestrel_runtime.risk import envelopes, hours
from kestrel_runtime.spec import RUNTIME, Author
from kestrel_runtime.state.model import Plan, Round, Terms
from kestrel_runtime.units import Usd, dollars


def tend(desk: Desk, plan: Plan) -> None:
    if plan.ended_at is not None:
        return
    if not plan.disarmed and _out_of_time(desk, plan):
        disarm(desk, plan, "ttl", f"its ttl ({show_ttl(plan.definition.ttl)}) ran out at {calendar.clock(desk.now)}")
    if not plan.disarmed and not (_is_funded(desk, plan) and _is_started(desk, plan)):
        return
    open_now = desk.in_session(plan.signal, *plan.traded)
    if open_now and not plan.invalidated and (plan.positions or not plan.disarmed):
        _test_thesis(desk, plan)
    for order in plan.entries:
        working.tend(desk, order)
    if open_now and not plan.disarmed:
        _fire_when_due(desk, plan)
    if not plan.positions and not _may_enter_again(plan):
        end(desk, plan)


def disarm(desk: Desk, plan: Plan, cause: str, reason: str, by: Author | None = None) -> None:
    if not plan.disarmed:
        desk.emit(e.PlanDisarmed(plan.id, cause, reason), plan, by)
    for order in plan.entries:
        gate.cancel(desk, order, reason, by)


def end(desk: Desk, plan: Plan) -> None:
    desk.emit(e.PlanEnded(plan.id, "it is flat" if plan.filled_at else why.no_fill(desk, plan)), plan)


def add(desk: Desk, plan: Plan, by: Author) -> Refusal | None:
    """Fire the next RELOAD that has no WHEN."""
    if not (rounds := _open_rounds(plan)):
        return Refusal(
            "nothing_to_add_to", f"{plan.name} holds nothing that can be added to", "Wait for its first fill."
        )
    left = [index for index, reload in _unfired_reloads(plan, rounds[-1]) if not reload.trigger]
    if not left:
        return Refusal("no_reload", f"{plan.name} has no RELOAD left for ADD", "Only the Strategist can write more.")
    return working.held_back(desk, plan, rounds[-1]) or fire(desk, plan, left[:1], rounds[-1], by)


def note_budget(desk: Desk, plan: Plan) -> None:
    if plan.budget < (asked := desk.spec.usd(plan.definition.budget)):
        reason = f"it asked for {dollars(asked)}, and {plan.book.name} had {dollars(plan.budget)} free"
        desk.emit(e.Clamped("budget", asked, plan.budget, reason), plan, RUNTIME)


def nothing_free(book: str, asked: Usd) -> Refusal:
    reason = f"it asks for {dollars(asked)}, and {book} has nothing free"
    return Refusal("over_budget", reason, "Disarm another Plan, or allocate more to the Book.")


def _out_of_time(desk: Desk, plan: Plan) -> bool:
    if plan.leaders or not isinstance(plan.definition.ttl, AtExpiry):
        return desk.agenda.reached(plan.deadline)
    if (every := plan.definition.repeat.every) and every.in_days:
        return False  # a ladder's rungs each have an expiry of their own
    # `ttl expiry` may enter until the cut-off of the expiry that it would have traded when it was armed.
    today, first = desk.market.session, hours.session_from(plan.armed_at).day
    last_entry = today.close - (0 if product(plan.root).cash_settled else desk.spec.expiry_cutoff)
    if any(map(desk.market.is_daily, plan.traded)):
        last_entry = desk.market.daily_close
    return today.day >= first and desk.agenda.reached(last_entry) and _last_day(desk, plan, first) <= today.day


def _last_day(desk: Desk, plan: Plan, armed: date) -> date:
    chain = desk.market.chain(plan.root, plan.definition.using.dte, desk.now, armed)
    return chain.option("C", 0).last_session.day if chain else armed


def _is_funded(desk: Desk, plan: Plan) -> bool:
    if plan.succeeds is None:
        return True
    if desk.pod.plans[plan.succeeds].entries:
        desk.agenda.follow((FACTS, plan.book.name))
        return False
    asked = desk.spec.usd(plan.definition.budget)
    desk.emit(e.PlanFunded(plan.id, min(asked, plan.budget + max(0, envelopes.book_free(plan.book)))), plan, RUNTIME)
    if plan.budget:
        note_budget(desk, plan)
    else:
        desk.refuse(nothing_free(plan.book.name, asked), f"PLAN {plan.name}", plan)
        disarm(desk, plan, "refused", "it has no budget", RUNTIME)
    return False


def _is_started(desk: Desk, plan: Plan) -> bool:
    if not plan.leaders:
        return True
    leaders = [desk.pod.plans[each] for each in plan.leaders]
    if any(leader.filled_at for leader in leaders):
        desk.emit(e.PlanStarted(plan.id, hours.deadline(plan.definition.ttl, desk.now)), plan)
    elif all(leader.ended_at for leader in leaders):
        disarm(desk, plan, "orphaned", f"{' and '.join(leader.name for leader in leaders)} ended without a fill")
    else:
        desk.agenda.follow((FACTS, plan.book.name))
    return False


def _test_thesis(desk: Desk, plan: Plan) -> None:
    for index, clause in enumerate(plan.definition.every(c.Invalidate)):
        if triggers.holds(desk, ("invalidate", index), clause.trigger, Scope.of(desk.market, plan)):
            reason = f"it was invalidated at {calendar.clock(desk.now)} by `{show_trigger(clause.trigger)}`"
            desk.emit(e.PlanInvalidated(plan.id, reason), plan)
            disarm(desk, plan, "invalidated", reason)
            return


def _may_enter_again(plan: Plan) -> bool:
    repeat = plan.definition.repeat
    if plan.disarmed or len(plan.rounds) >= repeat.entries:
        return False
    return not plan.rounds or not repeat.after_stop or plan.rounds[-1].stopped


def _fire_when_due(desk: Desk, plan: Plan) -> None:
    book, definition = plan.book, plan.definition
    if desk.market.today.skipped:
        return
    if book.paused or book.pod.paused or book.pod.blocks or working.wrong_regime(desk, plan):
        desk.agenda.follow((LIMITS, book.name))
        return
    _fire_what_waited(desk, plan)
    if _may_enter_again(plan) and _is_rested(desk, plan):
        scope = Scope.of(desk.market, plan)
        if triggers.holds(desk, "when", definition.trigger, scope) and not working.pulled(desk, plan, None):
            opening = [index for index, entry in enumerate(definition.entries) if not isinstance(entry, c.Reload)]
            _go(desk, plan, opening, None)
    for round in _open_rounds(plan):
        for index, reload in _unfired_reloads(plan, round):
            key, scope = ("reload", round.number, index), Scope.of(desk.market, plan, round)
            if (
                reload.trigger
                and triggers.holds(desk, key, reload.trigger, scope)
                and not working.pulled(desk, plan, round)
            ):
                _go(desk, plan, [index], round)


def _go(desk: Desk, plan: Plan, clauses: list[int], round: Round | None) -> None:
    """At a daily close, what has no snapshot to trade at waits for the next open."""
    number, today = round.number if round else None, desk.market.session.day
    later = tuple(each for each in clauses if desk.now >= desk.market.stops_entering(plan.traded[each]))
    if now := [each for each in clauses if each not in later]:
        if refusal := fire(desk, plan, now, round, plan.author):
            _wait_if(refusal, desk, plan, now[0])
            return
        number = number or len(plan.rounds)
    if later and (plan.due_on != today or later[0] not in plan.due.get(number, ())):
        desk.emit(e.PlanDue(plan.id, number, later), plan)


def _fire_what_waited(desk: Desk, plan: Plan) -> None:
    """As soon as there is a price."""
    if not plan.due or plan.due_on == desk.market.session.day or desk.now >= desk.market.session.close:
        return
    if desk.holds("due", [desk.market.ticker(plan.underlying).spot], lambda _, spot: spot > 0):
        rounds: dict[int | None, Round | None] = {None: None, **{each.number: each for each in _open_rounds(plan)}}
        for number, clauses in [each for each in plan.due.items() if each[0] in rounds]:
            _wait_if(fire(desk, plan, list(clauses), rounds[number], plan.author), desk, plan, clauses[0])


def _is_rested(desk: Desk, plan: Plan) -> bool:
    """Whether a REPEAT's turn has come. It never comes in the instant that ended the entry before."""
    if not plan.rounds:
        return True
    last, repeat = plan.rounds[-1], plan.definition.repeat
    flat = not repeat.every or repeat.after_stop
    if flat and (plan.positions or not desk.agenda.reached(last.changed_at + 1)):
        return False
    if not repeat.every:
        return True
    if repeat.every.in_days and desk.market.is_daily(plan.signal):
        day = calendar.session_for(last.fired_at)
        days = repeat.every.count - (last.fired_at == day.open)  # its trigger was true the evening before
        return desk.agenda.reached(calendar.sessions_later(day.day, days).open)
    due = hours.later(last.fired_at, repeat.every)
    interval = desk.market.interval(plan.signal).known(last.fired_at) or 0
    return desk.agenda.reached(due - min((due - last.fired_at) // 10, interval // 2))


def _open_rounds(plan: Plan) -> list[Round]:
    closing = {each.round.number for each in plan.positions.values() if each.closings}
    held = {each.round.number: each.round for each in plan.positions.values() if each.held}
    return [held[number] for number in sorted(held) if not held[number].sealed and number not in closing]


def _unfired_reloads(plan: Plan, round: Round) -> list[tuple[int, c.Reload]]:
    numbered = enumerate(plan.definition.entries)
    return [(index, each) for index, each in numbered if isinstance(each, c.Reload) and index not in round.clauses]


def _wait_if(refusal: Refusal | None, desk: Desk, plan: Plan, clause: int) -> None:
    """A ticket that cannot be priced tries again at every instant, and gives each kind of reason once."""
    if refusal and refusal.code not in plan.refusals:
        desk.refuse(refusal, show_clause(plan.definition.entries[clause]), plan)


def fire(desk: Desk, plan: Plan, clauses: list[int], round: Round | None, by: Author) -> Refusal | None:
    """Send these tickets together, or none of them if one cannot be priced yet."""
    orders = {}
    for clause in clauses:
        priced = tickets.price(plan.definition.entries[clause].ticket, plan, round, desk.market, desk.now)
        if isinstance(priced, Refusal):
            return priced
        orders[clause] = priced
    number, spot = round.number if round else len(plan.rounds) + 1, desk.market.ticker(plan.signal).spot.known(desk.now)
    for clause, priced in orders.items():
        desk.emit(e.PlanFired(plan.id, number, clause, spot), plan, by)
        entry = plan.definition.entries[clause]
        qty = tickets.quantity(entry.ticket, plan, priced.package, priced.limit)
        if isinstance(qty, Refusal):
            desk.refuse(qty, show_clause(entry), plan, by)
        else:
            request = gate.entry(desk, plan, clause, priced.package, Terms(qty, priced.limit))
            gate.enter(desk, request, plan.rounds[number - 1], clause, by, priced.receipts)
    if not plan.positions and _may_enter_again(plan) and not plan.definition.repeat.every:
        disarm(desk, plan, "refused", "its entry was refused", RUNTIME)
    return None
