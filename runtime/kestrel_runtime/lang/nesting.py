"""Which clauses belong under which definition, and the rules that span several lines."""

from collections import Counter
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from kestrel_runtime.base.units import ONE
from kestrel_runtime.lang import clauses as c
from kestrel_runtime.lang import statements as s
from kestrel_runtime.lang.errors import LanguageError
from kestrel_runtime.lang.exit_reach import is_ambiguous
from kestrel_runtime.lang.print_triggers import show_term
from kestrel_runtime.lang.printer import keyword
from kestrel_runtime.lang.tickets import anchors
from kestrel_runtime.lang.triggers import Term, meaning, operand_terms, terms
from kestrel_runtime.lang.usage import EXAMPLES, USAGE

MAX_CLAUSES = 64

REQUIRED, OPTIONAL, ANY = (1, 1), (0, 1), (0, MAX_CLAUSES)
BODIES: dict[type[s.Statement], dict[type[c.Clause], tuple[int, int]]] = {
    s.PlanDef: {
        **{c.When: REQUIRED, c.Do: REQUIRED, c.Using: OPTIONAL, c.Repeat: OPTIONAL},
        **dict.fromkeys([c.Also, c.Reload, c.TakeProfit, c.Stop, c.Exit, c.Invalidate, c.CancelIf, c.Then], ANY),
        **dict.fromkeys([c.Roll, c.On], ANY),
    },
    s.ViewDef: {c.Pane: (1, MAX_CLAUSES)},
    s.WakeDef: {c.When: REQUIRED, c.Deliver: OPTIONAL, c.Attention: ANY},
    s.GradeDef: {c.Versus: ANY, c.By: OPTIONAL},
}
KEEPER_LINES = (c.Using, c.TakeProfit, c.Stop, c.Exit, c.Invalidate, c.On)
"""Any other line of a Plan is about entering, and so needs a WHEN and a DO."""


def check_fits(clause: c.Clause, head: s.Statement | None, siblings: list[c.Clause]) -> None:
    """Refuse a clause that cannot stand under `head`, after the clauses already there."""
    kind = type(clause)
    if kind not in BODIES.get(type(head or s.Pass()), {}):
        homes = " or ".join(keyword(home) for home, body in BODIES.items() if kind in body)
        hint = f"Put it directly under the {homes} and its other lines."
        raise LanguageError("misplaced", f"this line belongs under a {homes}", hint, clause.place)
    # A file's USING may be written into its Plans later, so a USING is not counted.
    if len(siblings) < MAX_CLAUSES:
        return
    if sum(not isinstance(each, c.Using) for each in (*siblings, clause)) > MAX_CLAUSES or len(siblings) > MAX_CLAUSES:
        raise LanguageError("too_large", f"a definition has at most {MAX_CLAUSES} lines", "Split it.", clause.place)


def check_definition(definition: s.Definition) -> None:
    counts = Counter(map(type, definition.clauses))
    is_keeper = isinstance(definition, s.PlanDef) and all(kind in KEEPER_LINES for kind in counts)
    for kind, (least, most) in BODIES[type(definition)].items():
        if (count := counts.get(kind, 0)) < least and not is_keeper:
            usage = USAGE[keyword(kind)]
            for slot, example in EXAMPLES.items():
                usage = usage.replace(slot, example)
            reason = f"{definition.name} has no {'pane' if kind is c.Pane else keyword(kind)}"
            hint = f"Add a line such as: {usage}"
            if isinstance(definition, s.PlanDef) and definition.is_keeper:
                entering = ", ".join(keyword(each) for each in counts if each not in KEEPER_LINES)
                hint += f". If it is only to manage shares that an ON passes it, leave out {entering}."
            raise LanguageError("incomplete", reason, hint, definition.place)
        if count > most:
            hints = {c.When: "Join the two with AND or OR.", c.Do: "Write ALSO for a second ticket."}
            reason = f"{definition.name} has more than one {keyword(kind)}"
            raise LanguageError("repeated", reason, hints.get(kind, "Keep one."), definition.every(kind)[most].place)
    if isinstance(definition, s.PlanDef):
        _check_plan(definition)


def _check_plan(plan: s.PlanDef) -> None:
    # A call that lacks `covered` is refused as naked, which says what to write.
    sells_against_them = plan.covers or any(each.bare("C") for each in plan.tickets if not each.is_shares)
    holds_shares = plan.is_keeper or any(each.is_shares for each in plan.tickets)
    if holds_shares and isinstance(plan.ttl, s.AtExpiry) and not sells_against_them:
        raise LanguageError("mismatch", "shares have no expiry", "Write ttl T-10 or ttl +3d.", plan.place)
    if plan.is_keeper and plan.regime:
        raise LanguageError("mismatch", f"{plan.name} has no entry for a regime to hold back", "Remove it.", plan.place)
    for entry, ticket in zip(plan.entries, plan.tickets, strict=True):
        if ticket.as_held and isinstance(entry, c.Do | c.Also):
            hint = "Put the other leg first. Only a RELOAD or a ROLL has a strike that is held."
            raise LanguageError("bad_ticket", "same is the strike of the leg before it", hint, entry.place)
        if "basis" in anchors(*ticket.prices) and not isinstance(entry, c.Reload):
            reason = "there is no basis before the first fill"
            raise LanguageError("mismatch", reason, "Price this from fair or the book.", entry.place)
        for target in (
            plan.every(c.TakeProfit) if ticket.net == "credit" or (ticket.sign < 0 and ticket.legs[0].backing) else ()
        ):
            is_too_much = target.gain.unit == "x" or (target.gain.unit == "%" and target.gain.value >= 100 * ONE)
            if is_too_much and target.on != "debit":
                hint = "Write TP +50% to buy it back at half."
                raise LanguageError("mismatch", "a credit cannot gain that much", hint, target.place)
    before_a_fill: list[tuple[c.Clause, Iterable[Term]]] = [(x, terms(x.trigger)) for x in plan.every(c.When)]
    before_a_fill += [(plan.entries[x], operand_terms(level)) for x in plan.opening for level in plan.tickets[x].levels]
    for clause, read in before_a_fill:
        if term := next((each for each in read if meaning(each).needs_a_fill), None):
            reason = f"{show_term(term)} is unknown until the first fill, so this would never fire"
            raise LanguageError("mismatch", reason, "Read it in EXIT, RELOAD or INVALIDATE.", clause.place)
    for clause, term in plan.terms if plan.every(c.Reload) else ():
        if term.name == "best-gain" and not term.part:
            reason = "a RELOAD changes the entry price that best-gain goes by"
            raise LanguageError("mismatch", reason, "Write STOP trail 25%, or read peak.", clause.place)
    for roll in plan.every(c.Roll):
        if all(each.is_shares for each in plan.tickets):
            raise LanguageError("mismatch", "shares cannot be rolled", "Write EXIT, with REPEAT.", roll.place)
        if not roll.ticket and any(not leg.right for x in plan.tickets if not x.is_shares for leg in x.legs):
            hint = "To keep them, give it a ticket such as: sell 1 30d C covered @ bid."
            raise LanguageError("mismatch", "this would sell the shares only to buy them again", hint, roll.place)
        if plan.divides and not roll.side:
            reason = "another ROLL may make two positions of this order, and this would enter it whole for each"
            hint = "Give each ROLL a ticket of only puts or only calls."
            raise LanguageError("mismatch", reason, hint, roll.place)
    for exit in plan.every(c.Exit):
        if is_ambiguous(plan, exit.trigger):
            reason = "one side of this OR would close only the options, and another their cover too"
            raise LanguageError("mismatch", reason, "Give each an EXIT of its own.", exit.place)
    cues = [on.cue for on in plan.every(c.On)]
    for on in plan.every(c.On):
        if cues.count(on.cue) > 1:
            raise LanguageError("repeated", f"{plan.name} has more than one ON {on.cue}", "Keep one.", on.place)


def arming_order(plans: list[s.PlanDef]) -> list[s.PlanDef]:
    """Refuse a name used twice and a cycle of THENs, and put each Plan after those that name it."""
    named: dict[tuple[str | None, str], s.PlanDef] = {}
    for plan in plans:
        if (plan.book, plan.name) in named:
            raise LanguageError("repeated", f"{plan.name} is defined twice", "Rename one of them.", plan.place)
        named[plan.book, plan.name] = plan
    sorter: TopologicalSorter[tuple[str | None, str]] = TopologicalSorter(dict.fromkeys(named, ()))
    for key, plan in named.items():
        for follower in plan.followers:
            sorter.add((plan.book, follower), key)
    try:
        return [named[key] for key in sorter.static_order() if key in named]
    except CycleError as error:
        cycle = error.args[1]
        reason = f"THEN runs in a circle: {' -> '.join(name for _, name in cycle[:8])}"
        raise LanguageError("cycle", reason, "Use REPEAT to enter again.", named[cycle[0]].place) from None
