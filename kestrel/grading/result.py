"""What a grade came to. Its fields are those of `kestrel grade --json`, and amounts are in R unless they say."""

from attrs import asdict, frozen

from kestrel.user.aliases import Json

TOO_FEW = "too few to tell"
UNSURE = "no edge shown, once its incomplete days are counted"
MEANINGS = {
    "synthetic": "made-up prices, which prove no edge",
    "incomplete": "the tape has holes, a position was left open, or a model was not heard",
    "remembered": "a model may have been trained on these days, and may remember how they ended",
}


@frozen
class Estimate:
    """Of the mean day. With too few days it has no interval."""

    mean: float
    low: float | None
    high: float | None


@frozen
class Versus:
    baseline: str
    r: float
    """What the counterfactual made, after fees."""
    difference: Estimate
    verdict: str
    """`better`, `worse`, `no clear difference`, `the same` or `too few to tell`."""


@frozen
class Cell:
    key: dict[str, str]
    trades: int
    r: float
    hit_rate: float


@frozen
class Cohort:
    """Days that have the same marks."""

    marks: list[str]
    days: list[str]
    verdict: str
    r: float
    r_after_models: float
    a_day: Estimate
    """After fees and model costs."""
    fees: float
    drawdown: float
    trades: int
    hit_rate: float | None
    exposure: float
    peak_risk: float
    slippage: float
    fills: int
    fills_without_fair: int
    versus: list[Versus]
    cells: list[Cell]
    daily: list[float]
    daily_after_models: list[float]
    nulls: list[list[float]]
    """Each null's days."""


@frozen
class TierShare:
    tier: str
    model: str
    calls: int
    input_tokens: int
    output_tokens: int
    dollars: float
    seconds: float
    valid: float
    refused: float
    failed: float
    escalated: float


@frozen
class LeaderboardRow:
    """One variant, on the days that chose the winner."""

    choices: list[str]
    r: float
    r_after_models: float
    trades: int
    lineages: dict[str, float]
    tiers: list[TierShare]


@frozen
class Lineage:
    name: str
    versions: int
    best: list[str]
    best_r: float
    median_r: float


@frozen
class Sweep:
    days: list[str]
    marks: list[str]
    leaderboard: list[LeaderboardRow]
    lineages: list[Lineage]
    winner: list[str]


@frozen
class Grade:
    """After a sweep, all but `sweep` is of the winner, on days that did not choose it."""

    subject: str
    statement: str
    fill_model: str
    r_usd: float
    seed: int
    verdict: str
    """That of the days with no mark."""
    confidence: float
    variants_tried: int
    variants_judged: int
    cohorts: list[Cohort]
    failed: dict[str, str]
    """Days that could not be played, and why."""
    tiers: list[TierShare]
    cost_share: float | None
    """The cascade's cost, as a share of strategist-only's."""
    spent: float
    """Dollars newly paid to models."""
    sweep: Sweep | None
    notes: list[str]

    def as_json(self) -> Json:
        return asdict(self)
