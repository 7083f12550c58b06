"""A confidence interval for the mean day that allows for a day which has not happened yet.

Selling premium wins small nearly every day, so a short record may hold no loss at all, and an ordinary bootstrap then
finds an edge in a fair game. This is Gaffke's bound: a Bayesian bootstrap of the days and one more at the extreme.
"""

from collections.abc import Sequence

import numpy as np

DRAWS_AT_A_TIME, DRAWS_IN_A_TAIL, MOST_DRAWS = 4000, 100, 400_000


def interval(days: Sequence[float], worst: float, best: float, level: float, seed: int) -> tuple[float, float]:
    """`worst` and `best` are what an unseen day might bring, and `level` is the chance of missing the mean."""
    values, chance = np.array(days, float), np.random.RandomState(seed)
    lows, highs = [], []
    for _ in range(0, min(round(2 * DRAWS_IN_A_TAIL / level), MOST_DRAWS), DRAWS_AT_A_TIME):
        weights = chance.dirichlet(np.ones(len(values) + 1), DRAWS_AT_A_TIME)
        seen = (weights[:, 1:] * values).sum(axis=1)
        lows.append(seen + weights[:, 0] * min(worst, values.min()))
        highs.append(seen + weights[:, 0] * max(best, values.max()))
    return float(np.quantile(lows, level / 2)), float(np.quantile(highs, 1 - level / 2))
