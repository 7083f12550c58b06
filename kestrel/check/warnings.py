"""Where a Plan will not do what it seems to say, on its pod's tape."""

from collections.abc import Iterator

import numpy as np
from attrs import define

from kestrel.check.as_written import as_written
from kestrel.pods.pod_file import PodFile
from kestrel.tapes.tape import Tape
from kestrel_runtime import ENGINE
from kestrel_runtime.base.refusal import Refusal
from kestrel_runtime.base.units import MINUTE, Ns, dollars, premium, span
from kestrel_runtime.bus.events import RunStarted
from kestrel_runtime.lang import clauses as c
from kestrel_runtime.lang import statements as s
from kestrel_runtime.lang import triggers as t
from kestrel_runtime.lang.print_triggers import show_term, show_trigger
from kestrel_runtime.lang.printer import show_clause, show_ttl
from kestrel_runtime.lang.terms import USUAL_RANK_DAYS
from kestrel_runtime.lang.tickets import LOT
from kestrel_runtime.market import calendar
from kestrel_runtime.market.calendar import Session
from kestrel_runtime.market.contracts import options_of
from kestrel_runtime.market.market import Market
from kestrel_runtime.market.studies import bars_needed
from kestrel_runtime.plans import tickets, trigger_terms, triggers
from kestrel_runtime.plans.no_fill_reason import in_its_hours
from kestrel_runtime.plans.overnight_terms import is_remembered
from kestrel_runtime.risk import hours
from kestrel_runtime.risk.arming import Arming
from kestrel_runtime.risk.entry import MAX_UNITS
from kestrel_runtime.risk.envelopes import in_dollars, worst_case
from kestrel_runtime.risk.stop_levels import is_no_gain, is_out_of_reach, stop_level, target_level
from kestrel_runtime.spec import OWNER
from kestrel_runtime.state.apply import start
from kestrel_runtime.state.model import Book, Plan

PRICED_WITHIN, TRIES_A_DAY = 5, 3
WITHIN_THE_DAY = (t.TimeIs, t.At, t.BeforeClose, t.Phase, t.Held, t.Within)


@define
class _Case:
    plan: Plan
    """A WAKE is read as the trigger of a Plan with no ticket."""
    unknown: dict[t.Term, None]
    unpriced: list[c.Do | c.Also]
    siblings: list[s.PlanDef]
    too_early: dict[t.Term, None]
    """Terms of its WHEN that have been unknown at each time that the WHEN allows."""
    said: list[str]


def warnings(pod: PodFile, tape: Tape) -> dict[tuple[str, str], list[str]]:
    """By Book, and by a Plan's name or `WAKE name`. The tape is read only until each term is known."""
    books, manifest = start(RunStarted(ENGINE, pod.spec, tape.manifest)).books, tape.manifest
    plans = {name: pod.plans_of(name) for name in books}
    cases = [_case(x, books[name], own, as_written(x, own)) for name, own in plans.items() for x in own]
    cases += [
        _wake_case(x, books[name]) for name, own in pod.statements.items() for x in own if isinstance(x, s.WakeDef)
    ]
    market, days, step, undecided = None, 0, dict[str, float](), cases
    for batch in tape.batches():
        today = calendar.session_by(batch.day)
        market = Market(today, pod.spec.fills, manifest, market.leave(today) if market else None)
        market.add(batch)
        if batch.day < manifest.days[0].day or market.today.skipped:
            continue
        days += 1
        for case in undecided:
            case.said += _on_daily_data(case.plan, market) if days == 1 else ()
            _look(case, market, days >= PRICED_WITHIN or batch.day == manifest.days[-1].day)
            step[case.plan.signal] = market.interval(case.plan.signal).at(today.close)
        if not (undecided := [each for each in undecided if each.unknown or each.too_early or each.unpriced]):
            break
    for case in cases:
        case.said += [_never_known(each, step.get(case.plan.signal, 0)) for each in case.unknown]
        early = (each for each in case.too_early if each not in case.unknown)
        case.said += [f"`{show_term(each)}` is never known yet at the times that its WHEN allows" for each in early]
    return {(each.plan.book.name, each.plan.name): list(dict.fromkeys(each.said)) for each in cases}


def _case(definition: s.PlanDef, book: Book, siblings: list[s.PlanDef], said: list[str]) -> _Case:
    arming, budget = Arming(definition, book, ()), min(in_dollars(definition.budget, book), book.budget)
    plan = Plan(0, book, definition, OWNER, budget, arming.signal, arming.root, 0, None)
    read = (t.moving(term) for _, term in definition.terms)
    read = (term for term in read if t.meaning(term).source not in (t.Source.POSITION, t.Source.BOOK))
    opening = [each for each in definition.entries if isinstance(each, c.Do | c.Also) and not each.ticket.covered]
    unknown, of_when = dict.fromkeys(read), {term for line, term in definition.terms if isinstance(line, c.When)}
    too_early = dict.fromkeys(each for each in unknown if each in of_when)
    return _Case(plan, unknown, opening, siblings, too_early, said)


def _wake_case(wake: s.WakeDef, book: Book) -> _Case:
    stand_in = s.PlanDef(f"WAKE {wake.name}", t.Amount(0, "R"), s.AtExpiry(), clauses=wake.every(c.When))
    return _case(stand_in, book, [], [])


def _look(case: _Case, market: Market, is_last: bool) -> None:
    """A ticket is priced where its trigger is first true, or else on the last day that is tried."""
    plan, scope = case.plan, trigger_terms.Scope.of(market, case.plan)
    if count := len(instants := scope.signal.rows.ts):
        case.unknown = {x: None for x in case.unknown if np.isnan(trigger_terms.series(scope, x)(0, count)).all()}
        if case.too_early:
            hours_of = in_its_hours(plan.definition.trigger, scope, 0, count)
            unread = (x for x in case.too_early if np.isnan(trigger_terms.series(scope, x)(0, count)[hours_of]).all())
            case.too_early = dict.fromkeys(unread)
        if not case.unpriced:
            return
        firing = instants[triggers.truth(plan.definition.trigger, scope)(0, count) == triggers.TRUE]
        instants = firing if len(firing) or not is_last else instants
    for now in instants[:: len(instants) // TRIES_A_DAY + 1].tolist():
        for entry in list(case.unpriced):
            if not isinstance(priced := tickets.price(entry.ticket, plan, None, market, now), Refusal):
                case.unpriced.remove(entry)
                case.said += [*_cut_by_the_budget(plan, entry, priced, now), *_cut_off(plan, priced, market)]
                case.said += _far_from_its_expiry(plan, entry, priced, market)
                case.said += [*_out_of_reach(plan, entry, priced), *_too_much_to_take(case, entry, priced)]
    case.unpriced = [] if is_last else case.unpriced


def _cut_by_the_budget(plan: Plan, entry: c.Do | c.Also, priced: tickets.Priced, now: Ns) -> Iterator[str]:
    wanted, least = tickets.quantity(entry.ticket, plan, priced.package, priced.limit), priced.package.payoff_range[0]
    if isinstance(wanted, Refusal) or least is None or priced.limit <= least:
        return
    each = worst_case(priced.package, priced.limit, plan.book.pod.spec.fills.fee)
    if (room := plan.budget // each) < (wanted if wanted <= MAX_UNITS else 1):
        asked = (f" of the {wanted:,}" if wanted <= MAX_UNITS else "") + (" shares" if entry.ticket.is_shares else "")
        yield (
            f"its budget of {dollars(plan.budget)} buys {room or 'none'}{asked} in `{show_clause(entry)}`, since each "
            f"risks {dollars(each)} at the prices of {calendar.local(now):%Y-%m-%d %H:%M}"
        )


def _far_from_its_expiry(plan: Plan, entry: c.Do | c.Also, priced: tickets.Priced, market: Market) -> Iterator[str]:
    found = {(contract.expiry_day - market.session.day).days for contract, _ in priced.package.options}
    for wanted in {each.days for each in entry.ticket.expiries(plan.definition.using.dte) if each and each.is_nearest}:
        if found and abs((days := min(found, key=lambda each: abs(each - wanted))) - wanted) > max(3, wanted / 2):
            yield f"`~{wanted}dte` gets options with {days} days to run, since the tape has no nearer expiry"


def _out_of_reach(plan: Plan, entry: c.Do | c.Also, priced: tickets.Priced) -> Iterator[str]:
    if plan.definition.buys_cover(entry.ticket):
        return
    package, paid = priced.package, priced.limit
    (least, most), net = package.payoff_range, "credit" if paid < 0 else "debit"
    whose = f"{package} at a {net} of {premium(abs(paid))}"
    for target in (each for each in plan.definition.every(c.TakeProfit) if each.on in (None, net)):
        if is_no_gain(target, paid):
            yield f"`{show_clause(target)}` is no gain on {whose}, so that entry is refused"
        elif most is not None and target_level(target, paid) > most:
            yield f"`{show_clause(target)}` is out of reach, since {whose} can gain at most {premium(most - paid)}"
    for stop in (each for each in plan.definition.every(c.Stop) if each.on in (None, net) and not each.trail):
        if least is not None and is_out_of_reach(stop_level(stop, paid), package):
            yield f"`{show_clause(stop)}` stops nothing, since {whose} can lose at most {premium(paid - least)}"


def _too_much_to_take(case: _Case, entry: c.Do | c.Also, priced: tickets.Priced) -> Iterator[str]:
    plan, package = case.plan, priced.package
    names = [on.plan for on in plan.definition.every(c.On) if on.cue == "assigned"]
    each = sum(LOT * count * put.strike for put, count in package.bare.items())
    if not each or isinstance(wanted := tickets.quantity(entry.ticket, plan, package, priced.limit), Refusal):
        return
    shares = each * min(wanted, plan.budget // each)
    for sequel in (x for x in case.siblings if x.name in names):
        if (budget := in_dollars(sequel.budget, plan.book)) < shares:
            yield (
                f"{sequel.name} cannot take the shares of {package}, since they cost {dollars(shares)} and its budget "
                f"is {dollars(budget)}. They would be sold at the next open"
            )


def _cut_off(plan: Plan, priced: tickets.Priced, market: Market) -> Iterator[str]:
    definition, today, cutoff = plan.definition, market.session, hours.cutoff(priced.package, plan.book.pod.spec)
    if cutoff is None or cutoff > today.close:
        return
    first = f"the expiry cut-off at {calendar.clock(cutoff)[:5]}"
    if _earliest(definition.trigger, today) >= cutoff:
        yield f"`WHEN {show_trigger(definition.trigger)}` can never enter, since {first} comes first"
        return
    if (hours.deadline(definition.ttl, today.open) or 0) > cutoff:
        yield f"{first} comes first, and closes it before `ttl {show_ttl(definition.ttl)}`"
    for each in (each for each in definition.every(c.Exit) if _earliest(each.trigger, today) > cutoff):
        yield f"{first} comes first, and closes it before `{show_clause(each)}`"


def _earliest(trigger: t.Trigger, today: Session) -> Ns:
    """When the clock first allows it to be true."""
    match trigger:
        case t.TimeIs(">" | ">=", minute):
            return calendar.at(today.day, minute)
        case t.At(times):
            return calendar.at(today.day, times[0])
        case t.BeforeClose(minutes):
            return today.close - minutes * MINUTE
        case t.Phase("close"):
            return today.close - triggers.PHASE
        case t.And(parts) | t.Or(parts):
            return (max if isinstance(trigger, t.And) else min)(_earliest(each, today) for each in parts)
    return today.open


def _on_daily_data(plan: Plan, market: Market) -> Iterator[str]:
    definition, today = plan.definition, market.session
    if not (daily := next(filter(market.is_daily, (plan.signal, *plan.traded)), None)):
        return
    why = f"the tape has {daily} only at each close"
    if (hours.deadline(definition.ttl, today.open) or today.end) < today.close:
        yield f"`ttl {show_ttl(definition.ttl)}` runs out before it can enter, since {why}. Give it days, as in ttl +5d"
    options, priced = options_of(plan.underlying), market.ticker(plan.underlying).priced_at(today.close)
    is_early = options in plan.traded and any(x.since < priced for x in market.chains.in_order(plan.root))
    if is_early and market.is_daily(options):
        yield f"its options are quoted only before {plan.underlying}'s close, so none can fill. Give their tape a spot"
    for trigger in filter(None, (getattr(each, "trigger", None) for each in definition.clauses)):
        for part in t.walk(trigger):
            if daily == plan.signal and isinstance(part, WITHIN_THE_DAY):
                yield f"`{show_trigger(part)}` cannot mean anything, since {why}"
            if daily == plan.signal and isinstance(part, t.Compare) and _cannot_cross(part):
                yield f"`{show_trigger(part)}` is never true, since {why}, and its left side starts afresh each day"


def _cannot_cross(compare: t.Compare) -> bool:
    return compare.op.startswith("crosses") and not all(map(is_remembered, t.operand_terms(compare.left)))


def _never_known(term: t.Term, step: float) -> str:
    why = "the tape does not have what it needs"
    if term.part:
        why = "its file has nothing for these days"
    elif term.ago and not term.ago.in_days and term.ago.ns < step:
        why = f"the tape has a price only every {span(int(step))}"
    elif term.name == "iv-rank":
        days = term.window.count if term.window else USUAL_RANK_DAYS
        why = f"it needs {days} days of the run with options 7 to 90 days out. Give it fewer, as in iv-rank(20d)"
    elif term.window and term.window.in_days:
        why = f"it needs {bars_needed(term) * term.window.count} earlier days, which the tape never has"
    elif term.window and term.window.ns < step:
        why = f"the tape has a price only every {span(int(step))}"
    return f"`{show_term(term)}` is never known, since {why}"
