"""Whether a statement can add risk. What cannot is never asked about, and never waits for approval."""

from attrs import evolve

from kestrel_runtime.lang import statements as s
from kestrel_runtime.spec import Limits, Tier
from kestrel_runtime.state.limits import FIELDS, narrowest
from kestrel_runtime.state.model import Book, Envelope, Pod

# A regime can release a Plan that was waiting for it.
ALWAYS = (s.PlanDef, s.Arm, s.Add, s.Approve, s.Fund, s.Resume, s.Regime)
SWAYS = (s.Brief, s.WakeDef, s.ViewDef)
"""With real money, what reaches a model in its owner's name counts too."""


def as_limits(mandate: s.Mandate, pod: Pod) -> Limits:
    usd, budget, loss = pod.spec.usd, mandate.budget, mandate.day_loss
    in_usd = budget and usd(budget), loss and usd(loss)
    return Limits(*in_usd, mandate.max_qty, mandate.max_dte, mandate.allow, mandate.hours)


def adds_risk(statement: s.Statement, tier: Tier, envelope: Envelope, pod: Pod) -> bool:
    match statement:
        case s.Allocate(_, risk):
            return pod.spec.usd(risk) > envelope.budget
        case s.Coverage(symbols):
            return not set(symbols) <= set(envelope.limits.coverage or ())
        case s.Size(name, quantity) if isinstance(envelope, Book):
            named = (each for each in envelope.plans.values() if each.name == name)
            return any(quantity > each.sizes.get(tier, quantity) for each in named)
        case s.Mandate():
            asked, own = as_limits(statement, pod), evolve(envelope.mandates.get(tier, Limits()), coverage=None)
            return any(getattr(asked, name) not in (None, narrowest(name, (asked, own))) for name in FIELDS)
    is_live_owner = pod.spec.mode == "live" and tier == Tier.OWNER
    return isinstance(statement, ALWAYS) or (is_live_owner and isinstance(statement, SWAYS))
