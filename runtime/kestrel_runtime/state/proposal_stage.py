"""A proposal's life, in a Pod and on a supervised deck alike. A Pod carries out what is approved at once."""

from kestrel_runtime.bus.events import Stage

_TRADED = (Stage.EXECUTED, Stage.SETTLED, Stage.LAPSED)
FOLLOWS: dict[Stage, tuple[Stage, ...]] = {
    Stage.PENDING: (Stage.APPROVED, Stage.REJECTED, Stage.EXPIRED),
    Stage.APPROVED: (Stage.EXECUTED, Stage.REJECTED, Stage.LAPSED),
    # Late reports and corrected statements move it among these.
    **dict.fromkeys(_TRADED, _TRADED),
}


def moved(stage: Stage, to: Stage) -> Stage:
    if to not in FOLLOWS.get(stage, ()):
        raise ValueError(f"a proposal that is {stage} cannot become {to}")
    return to
