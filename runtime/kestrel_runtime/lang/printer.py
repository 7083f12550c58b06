"""Tree to text. Parsing what this prints gives the same tree, comments included."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from kestrel_runtime.base.units import Micro, decimal, premium
from kestrel_runtime.lang import clauses as c
from kestrel_runtime.lang import statements as s
from kestrel_runtime.lang import tickets as k
from kestrel_runtime.lang import triggers as t
from kestrel_runtime.lang.print_triggers import show_operand, show_trigger
from kestrel_runtime.lang.print_values import risk, show_amount, show_clock, show_duration, show_expiry

KEYWORDS: dict[type, str] = {
    c.TakeProfit: "TP",
    c.CancelIf: "CANCEL-IF",
    c.Versus: "VS",
    c.Pane: "tape",
    s.StandDown: "STAND DOWN",
}


def keyword(kind: type) -> str:
    return KEYWORDS.get(kind) or kind.__name__.removesuffix("Def").upper()


def show_program(program: s.Program) -> str:
    blocks = ["\n".join(_commented(program.using, show_clause(program.using)))] if program.using else []
    spaced = True
    for statement in program.statements:
        text = show(statement)
        if spaced or "\n" in text:
            blocks.append(text)
        else:
            blocks[-1] += f"\n{text}"
        spaced = isinstance(statement, s.Definition)
    if program.below:
        blocks.append("\n".join(f"#{comment}" for comment in program.below))
    return "\n\n".join(blocks) + "\n" if blocks else ""


def show(statement: s.Statement) -> str:
    lines = list(_commented(statement, show_head(statement)))
    for clause in statement.clauses if isinstance(statement, s.Definition) else ():
        lines += (f"  {line}" for line in _commented(clause, show_clause(clause)))
    return "\n".join(lines)


def show_head(statement: s.Statement) -> str:
    prefix = statement.book and f"{statement.book}:"
    return _words(prefix, keyword(type(statement)), *_arguments(statement))


def _arguments(statement: s.Statement) -> Iterable[object]:
    match statement:
        case s.PlanDef(name, budget, ttl, regime, priority):
            head = (name, "budget", show_risk(budget), "ttl", show_ttl(ttl))
            return *head, regime and f"regime {show_regime(regime)}", priority and f"priority {priority}"
        case s.ViewDef(name, tokens):
            return name, tokens and f"budget {tokens}"
        case s.GradeDef(name, subject, over, fill):
            return subject, name, over and f"OVER {over.first}..{over.last}", fill and f"FILL {fill}"
        case s.Import(names, path):
            plain = path and not any(char.isspace() or char in '"#()' for char in path)
            return ", ".join(names), "FROM", path if plain else quoted(path)
        case s.Close(plan, position, frac, price):
            return plan, position and f"position {position}", *_portion(frac, price)
        case s.Size(plan, quantity):
            return plan, quantity
        case s.Note(text) | s.Remember(text):
            return [quoted(text)]
        case s.Escalate(cause, text):
            return cause, quoted(text)
        case s.Brief(text, flags):
            return quoted(text), flags and f"FLAG {', '.join(flags)}"
        case s.Confidence(value):
            return [decimal(value)]
        case s.Next(delay):
            return [show_duration(delay)]
        case s.Regime(values):
            return [show_regime(values)]
        case s.Mandate():
            return _limits(statement)
        case s.Coverage(symbols):
            return symbols
        case s.Allocate(target, amount):
            return target, risk(amount)
        case s.Fund(amount) | s.Withdraw(amount):
            return [risk(amount)]
        case s.WakeDef(name, calls):
            return name, calls and f"FOR {calls}"
        case s.Unwake(name) | s.Show(name) | s.Disarm(name) | s.Add(name) | s.Arm(name):
            return [name]
        case s.Pause(book) | s.Resume(book) | s.Flatten(book):
            return [book]
        case s.Approve(number) | s.Veto(number) | s.Forget(number):
            return [number]
    return ()


def _limits(mandate: s.Mandate) -> Iterable[object]:
    return (
        mandate.budget is not None and f"budget {risk(mandate.budget)}",
        mandate.day_loss and f"day-loss {risk(mandate.day_loss)}",
        mandate.max_qty is not None and f"max-qty {mandate.max_qty}",
        mandate.max_dte is not None and f"max-dte {mandate.max_dte}",
        mandate.allow and f"allow {', '.join(mandate.allow)}",
        mandate.hours and f"hours {'-'.join(map(show_clock, mandate.hours))}",
    )


@lru_cache(maxsize=1024)  # Books mostly share their clauses
def show_clause(clause: c.Clause) -> str:
    word = keyword(type(clause))
    match clause:
        case c.Using(signal, traded, dte):
            return _words(word, signal and f"signal {signal}", traded and f"exec {traded}", dte and show_expiry(dte))
        case c.When(trigger) | c.Invalidate(trigger) | c.CancelIf(trigger):
            return _words(word, show_trigger(trigger))
        case c.Do(ticket) | c.Also(ticket):
            return _words(word, show_ticket(ticket))
        case c.Reload(condition, ticket):
            return _words(word, condition and f"WHEN {show_trigger(condition)}", show_ticket(ticket))
        case c.TakeProfit(gain, frac, on, price):
            target = ("+" if gain.unit == "%" else "") + show_amount(gain) if gain.unit else f"at {premium(gain.value)}"
            part, named = _portion(frac, price)
            return _words(word, target, part, on and f"on {on}", named)
        case c.Stop(percent, trail, gain, after_tp, held, at, on):
            size = (
                f"at {premium(at)}" if at else f"{'trail ' if trail else '+' if percent > 0 else ''}{decimal(percent)}%"
            )
            after = "after tp" if after_tp else gain and f"after +{decimal(gain)}%"
            return _words(word, size, after, held and f"held {show_duration(held)}", on and f"on {on}")
        case c.Roll(trigger, new, out, for_credit, most):
            expiry = f"out {out}dte" if out else out == 0 and "same expiry"
            terms = expiry, for_credit and "for credit", most > 1 and f"max {most}"
            return _words(word, "WHEN", show_trigger(trigger), new and show_ticket(new), *terms)
        case c.On(cue, name):
            return _words(word, cue, "THEN", name)
        case c.Exit(trigger, frac, price):
            return _words(word, show_trigger(trigger), *_portion(frac, price))
        case c.Repeat(entries, after_stop, every, wait):
            pace = every and f"every {show_duration(every)}", wait and f"wait {show_duration(wait)}"
            return _words(word, entries, after_stop and "after stop", *pace)
        case c.Pane(name, bar, last, dte, width, series):
            bars = bar and show_duration(bar), last and f"last {last}"
            return _words(name, series, *bars, dte is not None and f"{dte}dte", width and f"width {width}")
        case c.Deliver(view, keyframe):
            return _words(word, view, keyframe and "KEYFRAME")
        case c.Attention(priority, per_day, cooldown):
            first = priority is not None and f"PRIORITY {priority}"
            rest = cooldown and f"COOLDOWN {show_duration(cooldown)}"
            return _words(first, per_day and f"BUDGET {per_day} wakes/day", rest)
        case c.By(dimensions):
            return _words(word, ", ".join(dimensions))
        case c.Then(name) | c.Versus(name):
            return _words(word, name)
    raise TypeError(clause)


def show_ticket(ticket: k.Ticket) -> str:
    return _words(
        ", ".join(map(_leg, ticket.legs)),
        "@",
        ticket.net,
        show_price(ticket.price),
        ticket.peg and "peg",
        *(f"esc {show_price(step.price)} {show_duration(step.after)}" for step in ticket.escalations),
        ticket.step and f"step {show_amount(ticket.step.size)} {show_duration(ticket.step.every)}",
        ticket.cap and f"cap {show_price(ticket.cap)}",
        ticket.floor and f"floor {show_price(ticket.floor)}",
        ticket.worst is not None and f"{'most' if ticket.worst > 0 else 'least'} {premium(abs(ticket.worst))}",
        ticket.spread and f"spread {show_amount(ticket.spread)}",
        ticket.within and f"within {show_duration(ticket.within)}",
    )


def _leg(leg: k.TicketLeg) -> str:
    size = leg.quantity if isinstance(leg.quantity, int) else show_risk(x) if (x := leg.quantity.risk) else "max"
    what = show_strike(leg.strike) if leg.strike else "shares"
    return _words(leg.side, size, what, leg.right, leg.expiry and show_expiry(leg.expiry), leg.backing)


def show_risk(amount: t.Amount) -> str:
    return f"{decimal(amount.value)}{amount.unit}"


def show_strike(strike: k.Strike) -> str:
    size, level = decimal(strike.value), strike.level
    chosen = {
        "steps": f"{strike.value:+}" if strike.value else "atm",
        "percent": f"{size}%" if strike.value < 0 else f"+{size}%",
        "premium": f"~{premium(strike.value)}",
        "price": size,
        "delta": f"{size}d",
        "wing": f"wing {size}",
        "same": "same",
    }
    return _words(chosen.get(strike.by), level and f"{level.side}({show_operand(level.operand)})")


def show_price(price: k.Price) -> str:
    match price:
        case k.Anchor(name):
            return name
        case k.Fixed(value):
            return premium(value)
        case k.Lean(start, end, weight):
            return f"lean({show_price(start)}, {show_price(end)}, {decimal(weight)})"
        case k.Extreme(pick, prices):
            return f"{pick}({', '.join(map(show_price, prices))})"
        case k.Shifted(inner, offsets):
            return show_price(inner) + "".join(("" if each.value < 0 else "+") + show_amount(each) for each in offsets)


def show_ttl(ttl: s.Ttl) -> str:
    match ttl:
        case s.AtClock(minute):
            return show_clock(minute)
        case t.Duration():
            return f"+{show_duration(ttl)}"
        case t.BeforeClose():
            return show_trigger(ttl)
        case s.AtExpiry():
            return "expiry"


def show_regime(values: tuple[tuple[str, str], ...]) -> str:
    return "{" + ", ".join(f"{axis}: {value}" for axis, value in values) + "}"


def quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _portion(frac: Micro | None, price: k.Price | None) -> tuple[object, object]:
    return frac and f"frac {decimal(frac)}", price and f"@ {show_price(price)}"


def _words(*words: object) -> str:
    return " ".join(str(word) for word in words if word)


def _commented(line: c.Line, text: str) -> Iterator[str]:
    yield from (f"#{comment}" for comment in line.above)
    yield text if line.beside is None else f"{text}  #{line.beside}"
