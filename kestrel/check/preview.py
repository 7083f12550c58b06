"""Check Plans against a pod, and ask a scratch core what their tickets would get at a given moment."""

import re
from collections.abc import Iterable, Iterator
from datetime import date
from pathlib import Path

from attrs import evolve

from kestrel.check.result import Checked, CheckedPlan, TicketPreview
from kestrel.check.wakes import check_wakes
from kestrel.check.warnings import warnings
from kestrel.live import series_files
from kestrel.live.warm_up import expected
from kestrel.pods.plan_faults import vet_pod
from kestrel.pods.pod_file import PodFile, load_pod
from kestrel.tapes.news.days import read_all
from kestrel.tapes.tape import Tape, open_tape
from kestrel_actors.support import clock
from kestrel_runtime import ENGINE
from kestrel_runtime.base.refusal import KestrelError, Refusal, suggest
from kestrel_runtime.base.units import ONE, SECOND, Ns, Usd, decimal, dollars, premium
from kestrel_runtime.bus import events as e
from kestrel_runtime.core.core import Core
from kestrel_runtime.core.replay import idle_core_at
from kestrel_runtime.lang import statements as s
from kestrel_runtime.lang.explain import explain
from kestrel_runtime.lang.print_triggers import show_term
from kestrel_runtime.lang.printer import show, show_clause
from kestrel_runtime.market import calendar
from kestrel_runtime.market.package import Package
from kestrel_runtime.plans import tickets, triggers
from kestrel_runtime.plans.trigger_terms import Scope
from kestrel_runtime.risk.envelopes import worst_case
from kestrel_runtime.spec import OWNER, Author
from kestrel_runtime.state.apply import start
from kestrel_runtime.state.model import Plan


def check_in_pod(path: Path, files: list[list[s.Statement]], book: str | None, at: str | None) -> Checked:
    pod = _chosen(load_pod(path), [each for statements in files for each in statements] if files else None, book)
    moment = core = None
    found: dict[tuple[str, str], list[str]] = {}
    if pod.live and not (pod.tapes or at):
        today = expected(pod.spec, pod.live.feed, clock.now())
        vet_pod(pod, manifest := series_files.named_in(today, series_files.opened(pod.series)))
    else:
        with open_tape(pod.sources, pod.days) as tape:
            vet_pod(pod, manifest := tape.manifest)
            moment = moment_on(tape, at) if at else None
            core = idle_core_at(pod.spec, manifest, tape.batches(), moment) if moment else None
            found = warnings(pod, tape)
    plans = []
    for name, statements in pod.statements.items():
        previews = previews_of(core, name, statements) if core else {}
        for plan in pod.plans_of(name):
            priced, warned = previews.get(plan.name, []), found.get((name, plan.name), [])
            plans.append(CheckedPlan(name, plan.name, explain(plan, pod.spec.r), priced, warned))
    news = read_all(pod.news)
    read = news.summary() + ([] if manifest.is_streamed else news.notes([each.day for each in manifest.days]))
    books = start(e.RunStarted(ENGINE, pod.spec, manifest)).books
    wakes = [x for name, own in pod.statements.items() for x in check_wakes(own, books[name], on_tape=found)]
    when = f"{calendar.local(moment):%Y-%m-%d %H:%M:%S}" if moment else None
    return Checked(plans, when, manifest.synthetic, read, wakes)


def _chosen(pod: PodFile, given: list[s.Statement] | None, book: str | None) -> PodFile:
    """The pod with only the statements to be checked."""
    if book is not None and book not in pod.statements:
        raise KestrelError("unknown_book", f"there is no Book called {book}", suggest(book, pod.statements))
    if given is not None:
        holders = (name for name, own in pod.statements.items() if own == given)
        book = book or next(holders, next(iter(pod.statements)))
    if book is None:
        return pod
    chosen = pod.statements[book] if given is None else given
    return evolve(pod, statements={name: chosen if name == book else [] for name in pod.statements})


def moment_on(tape: Tape, text: str) -> Ns:
    hint = 'Write --at 10:00, or --at "2026-07-30 10:00", in New York time.'
    parts = re.fullmatch(r"(?:(\d{4}-\d\d-\d\d)[ T])?(\d\d?):([0-5]\d)(?::([0-5]\d))?", text.strip())
    if not parts:
        raise KestrelError("bad_value", f"{text} is not a time", hint)
    days: dict[str, date] = {str(each.day): each.day for each in tape.manifest.days}
    if (name := parts[1] or min(days)) not in days:
        raise KestrelError("bad_value", f"{name} is not on the tape", suggest(name, days))
    today = calendar.session_by(days[name])
    moment = today.open + ((int(parts[2]) - 9) * 3600 + (int(parts[3]) - 30) * 60 + int(parts[4] or 0)) * 10**9
    if not today.open <= moment < today.close + bool(tape.manifest.on(today.day).daily):
        raise KestrelError("bad_value", f"the market is closed at {text}", hint)
    return moment


def previews_of(
    core: Core, book: str, statements: Iterable[s.Statement], author: Author = OWNER
) -> dict[str, list[TicketPreview]]:
    """By Plan. It spoils the core."""
    core.take()
    before = {each.id for each in core.pod.books[book].plans.values()}
    core.act(author, book, "\n".join(map(show, statements)))
    found: dict[str, list[TicketPreview]] = {}
    for record in core.take():
        if isinstance(event := record.event, e.Refused) and record.plan:
            found[record.plan] = [_refused(event.subject, event)]
    for plan in [each for each in core.pod.books[book].plans.values() if each.id not in before]:
        found[plan.name] = list(_tickets(core, plan))
    return found


def _tickets(core: Core, plan: Plan) -> Iterator[TicketPreview]:
    for index in plan.definition.opening:
        clause = show_clause(plan.definition.entries[index])
        if plan.definition.tickets[index].covered:
            yield _once_covered(core, plan, index, clause)
            continue
        refusal = core.fire(plan, index)
        events = [record.event for record in core.take()]
        refused = (each for each in events if isinstance(each, e.Refused))
        if first := refusal or next(refused, None):
            yield _refused(clause, first)
        for order in (each for each in events if isinstance(each, e.OrderSent)):
            yield _priced(core, clause, order, [each for each in events if isinstance(each, e.Clamped)])


def _once_covered(core: Core, plan: Plan, index: int, clause: str) -> TicketPreview:
    """The Gate cannot be asked until there is cover, but the contracts and the price can be told."""
    ticket, lines = plan.definition.tickets[index], ["is sent once the Plan holds its cover"]
    if ticket.reads_cost:
        return TicketPreview(clause, lines)
    if isinstance(priced := tickets.price(ticket, plan, None, core.market, core.now), Refusal):
        return _refused(clause, priced)
    lines.append(f"would now get {priced.package} at {_net(priced.package, priced.limit)}")
    return TicketPreview(clause, lines, price=abs(priced.limit) / ONE)


def _between_snapshots(core: Core, plan: Plan) -> Iterator[str]:
    """A preview fires at once, where a Plan fires only at an instant. On ticks the difference is not worth a line."""
    stamps = core.market.signal(plan.signal).rows.ts
    seen = stamps[: stamps.searchsorted(core.now, "right")]
    if len(seen) and core.now - seen[-1] >= SECOND:
        last = f"{plan.signal} was last seen at {calendar.clock(int(seen[-1]))}"
        yield f"{last}, so the Plan itself would wait for the next snapshot, and get its prices"


def _net(package: Package, limit: Usd) -> str:
    return premium(abs(limit)) + ("" if len(package.legs) == 1 else " credit" if limit < 0 else " debit")


def _refused(clause: str, refusal: Refusal | e.Refused) -> TicketPreview:
    fields = {"code": refusal.code, "reason": refusal.reason, "hint": refusal.hint}
    return TicketPreview(clause, [f"is refused [{refusal.code}]: {refusal.reason}. {refusal.hint}"], refusal=fields)


def _priced(core: Core, clause: str, order: e.OrderSent, clamps: list[e.Clamped]) -> TicketPreview:
    spec, package = core.pod.spec, order.package
    worst = order.qty * worst_case(package, order.limit, spec.fills.fee)
    lines = [f"gets {order.qty} {package} at {_net(package, order.limit)}"]
    legs: list[dict[str, object]] = []
    for leg in package.legs:
        side, qty = "buy" if leg.ratio > 0 else "sell", abs(leg.ratio) * order.qty
        legs.append({"symbol": leg.symbol, "side": side, "qty": qty})
        if quote := core.market.ticker(leg.symbol).quote(core.now):
            sides = f"{premium(quote.bid)}/{premium(quote.ask)}"
            lines.append(f"{side} {qty} {leg.symbol}, quoted {sides} at {calendar.clock(quote.ts)}")
    lines += [f"the quantity is cut to {clamp.given}: {clamp.reason}" for clamp in clamps]
    lines.append(f"worst case {dollars(worst)} ({decimal(round(worst * 1000 / spec.r) * 1000)}R), with fees both ways")
    lines += _between_snapshots(core, plan := core.pod.plans[order.arming])
    if unknown := triggers.unknown_terms(plan.definition.trigger, Scope.of(core.market, plan), core.now):
        lines.append(f"its trigger reads {', '.join(map(show_term, unknown))}, unknown at this moment")
    return TicketPreview(clause, lines, legs, abs(order.limit) / ONE, order.qty, worst / ONE)
