"""The Kernel: positions, orders, Plans and budget. It leads every Frame, and no View can drop it."""

from collections import Counter
from collections.abc import Iterator

from kestrel_runtime.base.units import ONE, Ns, Usd, premium, span
from kestrel_runtime.engine.context import Context
from kestrel_runtime.frames.model import Row, Section, calculated, from_bus, number, observed, said
from kestrel_runtime.frames.past_days import day_name
from kestrel_runtime.frames.short_names import instrument, money, one_line, price
from kestrel_runtime.lang import clauses as c
from kestrel_runtime.lang.parse import first_statement
from kestrel_runtime.lang.print_values import show_clock
from kestrel_runtime.lang.printer import quoted, show_clause, show_head
from kestrel_runtime.market import calendar
from kestrel_runtime.results import valuation
from kestrel_runtime.risk import envelopes
from kestrel_runtime.spec import Tier
from kestrel_runtime.state.guidance import BRIEF_LENGTH, StandingWake, Voice
from kestrel_runtime.state.model import Book, Envelope, Plan, Position


def book_kernel(ctx: Context, book: Book, tier: Tier | None, kept_calls: int = 0) -> list[Section]:
    positions = [each for plan in book.plans.values() for each in plan.positions.values()]
    counts = Counter(each.plan.name for each in positions if each.held)
    return [
        Section("POSITIONS", [_position(ctx, each, counts[each.plan.name] > 1) for each in positions if each.held]),
        Section("ORDERS", [row for each in positions for row in _orders(ctx, each)]),
        Section("PLANS", [row for plan in book.plans.values() for row in _plan(plan)]),
        Section("BUDGET", _budget(ctx, book, envelopes.book_free(book)), inline=True),
        Section("BRIEF", _guidance(ctx, book)),
        *([Section("WAKES", list(_wakes(ctx, book, tier, kept_calls)))] if book.spec.tiers else []),
        Section("TERMS", _terms(ctx, book, tier), inline=True),
    ]


def pod_kernel(ctx: Context) -> list[Section]:
    books = [row for book in ctx.pod.books.values() for row in _book(ctx, book)]
    return [Section("BUDGET", _budget(ctx, ctx.pod, envelopes.pod_free(ctx.pod)), inline=True), Section("BOOKS", books)]


def _position(ctx: Context, position: Position, is_one_of_several: bool) -> Row:
    sign, (fair, pnl) = position.sign, valuation.fair_and_gain(position, ctx.market, ctx.now)
    name, state = instrument(position.package, ctx.market.session.day), " closing" if position.closings else ""
    mark = f"fair {price(sign * fair)} {money(pnl, True)}" if fair == fair else "fair missing"
    entry = f"{'credit' if sign < 0 else 'at'} {price(sign * position.basis)}"
    values = from_bus(plan=position.plan.name, qty=position.held, instrument=name, entry=number(sign * position.basis))
    values |= {"fair": calculated(number(sign * fair)), "pnl": calculated(number(pnl))}
    whose = position.plan.name
    if is_one_of_several:  # as a CLOSE would name it
        whose, values = f"{whose} position {position.id}:", values | from_bus(position=position.id)
    text = f"{whose} {position.held} {name} {entry} {mark}{state}"
    alone = len(position.plan.book.plans) == len(position.plan.positions) == 1
    short = f"{position.plan.name} {mark}{state}" if alone else text.replace(f" {entry}", "")
    return Row(f"{position.id} {position.held} {entry}", text, values, short=short)


def _orders(ctx: Context, position: Position) -> Iterator[Row]:
    for order in position.orders.values():
        limit, name = abs(order.latest_limit), instrument(position.package, ctx.market.session.day)
        values = from_bus(plan=position.plan.name, purpose=order.purpose.value, qty=order.unfilled, limit=number(limit))
        what = f"{order.unfilled} {name}" if order.is_entry else order.unfilled
        text = f"{position.plan.name} {order.purpose} {what} at {price(limit)}"
        yield Row(str(order.id), text, values)


def plan_state(plan: Plan) -> str:
    if any(each.held for each in plan.positions.values()):
        return "holding, disarmed" if plan.disarmed else "holding"
    return "disarmed" if plan.disarmed else "entering" if plan.positions else "dormant" if plan.leaders else "waiting"


def _plan(plan: Plan) -> Iterator[Row]:
    state, voice = plan_state(plan), Voice(plan.author)
    yield Row(str(plan.id), f"{plan.name} {state}", from_bus(plan=plan.name, state=state))
    head = show_head(plan.definition).removeprefix(f"PLAN {plan.name} ")
    text = "; ".join([head, *map(show_clause, plan.definition.clauses)])
    yield Row(f"{plan.id} text", f"  {text}", {"text": said(text, voice)}, shed=0.01 / plan.id)


def result_today(ctx: Context, envelope: Envelope) -> Usd | None:
    return valuation.result(envelope.tally.now, ctx.market).at(ctx.now)


def _budget(ctx: Context, envelope: Envelope, free: int) -> list[Row]:
    limits, result = envelope.limits, result_today(ctx, envelope)
    rows = [
        Row("R", f"R is {money(ctx.spec.r)}", from_bus(R=ctx.spec.r / ONE)),
        Row("envelope", f"envelope {money(limits.budget)}", from_bus(envelope=number(limits.budget))),
        Row("free", f"free {money(max(0, free))}", {"free": calculated(max(0, free) / ONE)}),
        Row("today", f"today {money(result, True)}", {"today": calculated(number(result))}),
    ]
    words = {
        "covers": " ".join(limits.coverage or ["nothing"]),
        "day-loss": limits.day_loss and money(limits.day_loss),
        "max-qty": limits.max_qty,
        "max-dte": limits.max_dte,
        "allow": None if limits.allow is None else " ".join(limits.allow) or "nothing",
        "hours": limits.hours and "-".join(map(show_clock, limits.hours)),
        "entries": entries_state(ctx, envelope),
    }
    given = {key: str(word) for key, word in words.items() if word is not None}
    return rows + [Row(key, f"{key} {word}", {key: observed(word, "bus")}) for key, word in given.items()]


def entries_state(ctx: Context, envelope: Envelope) -> str:
    both = (envelope, ctx.pod)
    if ctx.pod.blocks:
        return "blocked"
    return "halted" if any(each.halted for each in both) else "paused" if any(each.paused for each in both) else "open"


def _guidance(ctx: Context, book: Book) -> list[Row]:
    notes, rows = ctx.guidance.of(book.name), []
    for tier, (brief, voice) in notes.briefs.items():
        text, flags = one_line(brief.text, BRIEF_LENGTH), f" flags {' '.join(brief.flags)}" if brief.flags else ""
        when = f" on {day_name(ctx, voice.day)}" if 0 < voice.day < ctx.pod.days and tier != Tier.OWNER else ""
        rows.append(Row(tier, f"{tier}{when}: {quoted(text)}{flags}", {"brief": said(text, voice)}))
    for axis, value in notes.regime.items():
        rows.append(Row(f"regime {axis}", f"regime {axis}: {value}", {"regime": said(value, notes.regime_by[axis])}))
    for proposal, waiting in ctx.guidance.proposals.items():
        if waiting.book == book.name:
            name = one_line(show_head(first_statement(waiting.text)), 60)
            rows.append(Row(f"proposal {proposal}", f"{name} awaits the owner's approval", from_bus(proposal=name)))
    return rows


def _wakes(ctx: Context, book: Book, reader: Tier | None, kept_calls: int) -> Iterator[Row]:
    notes, strategist = ctx.guidance.of(book.name), ctx.spec.seats.get((book.name, Tier.STRATEGIST))
    if strategist and reader != Tier.WATCHER and not book.spec.strategist_only:
        left = notes.wakes_left(strategist.wakes_per_day)
        kept = (
            f"; {min(left, kept_calls)} of those are kept for set times or a high PRIORITY"
            if left and kept_calls
            else ""
        )
        yield Row("own", f"WAKEs may call the strategist {left} more times today{kept}", from_bus(wakes_left=left))
    if strategist and (book.name, Tier.WATCHER) in ctx.spec.seats:
        left = max(0, book.spec.escalations.per_day - len(notes.escalations))
        yield Row("escalations", f"escalations left {left}", from_bus(escalations_left=left))
    for (tier, name), standing in notes.wakes.items():
        wake = standing.definition
        parts = [f"{tier}'s WAKE {name} FOR {book.spec.called(tier, wake.calls) or 'nobody'}"]
        parts += map(show_clause, (*wake.every(c.When), *wake.every(c.Deliver), *wake.every(c.Attention)))
        text = " ".join(parts) + (f"; fired {standing.fired} today" if standing.fired else "")
        yield Row(f"wake {tier} {name}", text + _cooling(standing, ctx.now), from_bus(wake=name), shed=0.02)


def _cooling(standing: StandingWake, now: Ns) -> str:
    cooldown = standing.cooldown or 0
    if not standing.called_at or standing.called_at + cooldown <= now:
        return ""
    if standing.called_at > now:
        return f"; a call is put off until {calendar.clock(standing.called_at)[:5]}"
    return f"; a call would be put off until {calendar.clock(standing.called_at + cooldown)[:5]}"


def _terms(ctx: Context, book: Book, reader: Tier | None) -> list[Row]:
    """What a trader would know of the venue before trading."""
    spec, market, symbol = ctx.spec, ctx.market, book.first_symbol
    step = market.interval(symbol).known(ctx.now) or market.signal(symbol).rows.bar[:1].sum()
    words = {
        "cut-off": f"{calendar.clock(market.session.close - spec.expiry_cutoff)[:5]} closes what expires into shares",
        "fee": f"${premium(spec.fills.fee)} a contract",
        "latency": f"{span(spec.fills.latency)} for an order" if not spec.account else None,
        "interval": "one price a day" if market.is_daily(symbol) else span(int(step)) if step else None,
    }
    wanted = ("cut-off",) if reader == Tier.WATCHER else words
    return [Row(key, f"{key} {word}", {key: observed(word, "bus")}) for key in wanted if (word := words[key])]


def _book(ctx: Context, book: Book) -> Iterator[Row]:
    used, result, stopped = envelopes.book_used(book), result_today(ctx, book), entries_state(ctx, book)
    plans = ", ".join(f"{plan.name} {plan_state(plan)}" for plan in list(book.plans.values())[:5]) or "no Plans"
    covers = " ".join(book.limits.coverage or ())
    values = from_bus(book=book.name, allocated=book.budget / ONE, plans=plans, covers=covers)
    values |= {"used": calculated(used / ONE), "today": calculated(number(result))}
    sums = f"allocated {money(book.budget)} used {money(used)} today {money(result, True)}"
    text = f"{book.name} {sums} covers {covers}; {plans}"
    yield Row(book.name, text + (f"; {stopped}" if stopped != "open" else ""), values)
    for tier, (brief, voice) in ctx.guidance.of(book.name).briefs.items():
        words = one_line(brief.text, 160)
        yield Row(f"{book.name} {tier}", f"  {tier}: {quoted(words)}", {"brief": said(words, voice)}, shed=0.5)
