"""How each event changes the Pod. Nothing here decides anything, so a Bus alone rebuilds its Books."""

from collections import Counter

from kestrel_runtime.base.refusal import Refusal
from kestrel_runtime.base.units import Micro
from kestrel_runtime.bus import events as e
from kestrel_runtime.lang.print_triggers import show_term
from kestrel_runtime.lang.rescale_triggers import Rescaler
from kestrel_runtime.lang.rescaling import rescaled
from kestrel_runtime.lang.statements import PlanDef
from kestrel_runtime.lang.terms import DISTANCES, Measure
from kestrel_runtime.lang.triggers import Term, meaning
from kestrel_runtime.market import calendar
from kestrel_runtime.market.contracts import product
from kestrel_runtime.spec import Action, Limits, Tier
from kestrel_runtime.state.apply_account import ACCOUNT, apply_account
from kestrel_runtime.state.apply_regrouping import REGROUPING, apply_regrouping
from kestrel_runtime.state.apply_trading import LASTING_FLAGS, TRADING, apply_trading
from kestrel_runtime.state.finished import drop_finished
from kestrel_runtime.state.limits import binding
from kestrel_runtime.state.model import Book, Envelope, Plan, Pod, Round
from kestrel_runtime.state.postings import recount


def start(header: e.RunStarted) -> Pod:
    spec = header.pod
    pod = Pod(spec, header.tape, budget=spec.budget, coverage=spec.coverage)
    pod.mandates[Tier.OWNER] = Limits(day_loss=spec.day_loss)
    for number, book in enumerate(spec.books, 1):
        own = {Tier.OWNER: Limits(day_loss=book.day_loss)}
        pod.books[book.name] = Book(number, pod, book, budget=book.budget, coverage=book.coverage, mandates=own)
    _bind(pod)
    return pod


def _bind(envelope: Envelope) -> None:
    for each in (envelope, *(envelope.books.values() if isinstance(envelope, Pod) else ())):
        each.limits = binding(each)


def apply(pod: Pod, record: e.Record) -> None:
    event = record.event
    if isinstance(event, TRADING):
        apply_trading(pod, record)
    elif isinstance(event, REGROUPING):
        apply_regrouping(pod, record)
    elif isinstance(event, ACCOUNT):
        apply_account(pod, event, record.ts)
    elif isinstance(event, e.TurnLanded):
        pod.signed += event.signature is not None
    elif isinstance(event, e.PlanArmed):
        _arm(pod, record, event)
    elif isinstance(event, e.DayOpened):
        _open_day(pod)
    elif isinstance(event, e.DayClosed):
        for plan in (x for book in pod.books.values() for x in (*book.plans.values(), *book.latest.values()) if x.due):
            plan.due = plan.due if plan.due_on == event.day else {}
    elif isinstance(event, e.Refused) and event.order:
        pod.orders[event.order].refusal = event.code
    elif arming := getattr(event, "arming", None):
        _apply_to_plan(pod.plans[arming], record)
    else:
        _apply_to_envelope(pod.books[record.book] if record.book else pod, record)


def _arm(pod: Pod, record: e.Record, event: e.PlanArmed) -> None:
    book = pod.books[record.book or ""]
    terms = event.budget, event.signal, event.root, record.ts, event.deadline
    plan = Plan(event.arming, book, event.text, record.authored_by, *terms, name=record.plan or "")
    plan.leaders, plan.succeeds = event.leaders, event.succeeds
    if event.family:
        kin = (each.family_results for each in pod.plans.values() if each.family == event.family)
        plan.family, plan.family_results = event.family, next(kin, plan.family_results)
    if (old := book.latest.get(plan.name)) and None in old.due and old.definition == plan.definition:
        plan.due, plan.due_on = {None: old.due.pop(None)}, old.due_on  # the same Plan, armed again at that open
    pod.plans[plan.id] = book.plans[plan.id] = book.latest[plan.name] = plan
    pod.last_plan = plan.id
    book.revision += 1


def _open_day(pod: Pod) -> None:
    pod.days += 1
    drop_finished(pod)
    carried = Counter[str]()
    for position in pod.open_positions.values():
        position.plan.tally.start_day(position.plan.tally.now.cash)
        if not position.left_behind:
            carried[position.plan.book.name] += position.fair
            if position.closings:  # each day says again what holds its close back
                position.flags &= LASTING_FLAGS
    for book in pod.books.values():
        book.halted, book.inherited = False, book.inherited.overnight
        book.tally.start_day(-carried[book.name])
    pod.halted, pod.carried, pod.ordered = False, pod.carried | pod.ordered, set()
    pod.inherited, pod.departed = pod.inherited.overnight, {name: x.overnight for name, x in pod.departed.items()}
    pod.tally.start_day(-carried.total())


def _apply_to_plan(plan: Plan, record: e.Record) -> None:
    match record.event:
        case e.PlanDue(_, round, clauses):
            day = calendar.local(record.ts).date()
            plan.due, plan.due_on = plan.due if plan.due_on == day else {}, day
            plan.due[round] = (*plan.due.get(round, ()), *clauses)
        case e.PlanRescaled(_, action):
            _rescale(plan, action)
        case e.PlanFired(_, number, clause):
            plan.due.pop(number if number <= len(plan.rounds) else None, None)
            if number > len(plan.rounds):
                plan.rounds.append(Round(number, record.ts))
            plan.rounds[number - 1].clauses.add(clause)
            plan.book.revision += 1
        case e.PlanEnded():
            plan.ended_at = record.ts
            plan.book.realised += plan.realised
            del plan.book.plans[plan.id]
            plan.book.revision += 1
        case e.PlanDisarmed(_, cause, reason):
            plan.disarmed, plan.is_called_off = reason, cause not in ("ttl", "done")
        case e.PlanCued(_, cue):
            plan.cues.discard(cue)
        case e.RollEnded(_, position):
            del plan.rolled[position]
            recount(plan, record.ts)
            plan.book.revision += 1
        case e.Refused(code, reason, hint):
            plan.refusals.pop(code, None)  # so that the latest stands last
            plan.refusals[code] = Refusal(code, reason, hint)
        case e.PlanFunded(_, budget):
            plan.budget, plan.succeeds = budget, None
        case e.PlanStarted(_, deadline):
            plan.leaders, plan.armed_at, plan.deadline = (), record.ts, deadline
        case e.PlanSized(_, quantity):
            plan.sizes[record.authored_by.tier] = quantity
        case e.PlanInvalidated():
            plan.invalidated = True


def _rescale(plan: Plan, action: Action) -> None:
    def restated(each: PlanDef) -> PlanDef:
        signal, root = each.using.signal or plan.book.first_symbol, each.using.exec or plan.book.first_symbol
        signal, root = (plan.signal, plan.root) if each is plan.definition else (signal, root)
        return rescaled(each, signal, product(root).underlying, action.symbol, action.ratio)

    plan.definition, plan.to_come = restated(plan.definition), list(map(restated, plan.to_come))
    plan.source = plan.definition
    for each in plan.rounds if plan.signal == action.symbol else ():
        each.entry, each.peak, each.trough = (
            level and round(level / action.ratio) - action.dividend for level in (each.entry, each.peak, each.trough)
        )
    rescaler = Rescaler(plan.signal, action.symbol, action.ratio, plan.underlying)
    for term in plan.definition.entry_terms:
        for each in plan.rounds if rescaler.symbol_of(term) == action.symbol else ():
            if level := each.levels.get(text := show_term(term)):
                each.levels[text] = _restated(term, level, action)


def _restated(term: Term, level: Micro, action: Action) -> Micro:
    word = meaning(term)
    if word.measure == Measure.PRICE:
        return round(level / action.ratio) - action.dividend * (term.name not in DISTANCES)
    return round(level * action.ratio) if word.needs_volume else level


def _apply_to_envelope(envelope: Envelope, record: e.Record) -> None:
    match record.event:
        case e.Funded(amount):
            envelope.budget += amount
        case e.Allocated(budget):
            envelope.budget = budget
        case e.CoverageAssigned(symbols):
            envelope.coverage = symbols
        case e.LimitsSet(limits):
            envelope.mandates[record.authored_by.tier] = limits
        case e.Paused():
            envelope.paused = True
        case e.Resumed():
            envelope.paused = envelope.halted = False
            if envelope.inherited.today < 0:
                envelope.tally.shift(record.ts, -envelope.inherited.today)
                envelope.inherited = e.Used(envelope.inherited.lost)
        case e.Halted():
            envelope.halted = True
    if isinstance(record.event, e.Funded | e.Allocated | e.CoverageAssigned | e.LimitsSet):
        _bind(envelope)
