"""The short form of `make calibration`."""

from collections import Counter

import numpy as np
import pytest

from kestrel.grading.intervals import interval
from tests.evidence.calibration import CHASE, DAILY, PEEK, PLANS, claims, write_daily_pod, write_pod

pytestmark = pytest.mark.slow

FAIR_GAMES = {
    "normal": (lambda chance, days: chance.normal(0, 1, days), -2),
    "selling premium": (lambda chance, days: np.where(chance.random(days) < 0.1, -9, 1), -9),
    "buying premium": (lambda chance, days: np.where(chance.random(days) < 0.1, 9, -1), -1),
    "seldom trading": (lambda chance, days: chance.choice([-1, 0, 1], days, p=[0.1, 0.8, 0.1]), -1),
}


@pytest.mark.parametrize("game", FAIR_GAMES)
def test_a_fair_game_seldom_shows_a_profit(game):
    draw, worst = FAIR_GAMES[game]
    chance = np.random.default_rng(1)
    assert sum(interval(draw(chance, 12), worst, -worst, 0.05, seed)[0] > 0 for seed in range(200)) <= 10


def test_a_record_with_no_loss_gets_the_exact_binomial_bound():
    low, _ = interval([1] * 20, -9, 1, 0.05, 0)
    assert low == pytest.approx(1 - 10 * (1 - 0.025 ** (1 / 20)), abs=0.06)


def test_tapes_with_no_edge_show_none(tmp_path):
    total = Counter()
    for seed in range(6):
        total.update(claims(write_pod(tmp_path, seed, 12), list(PLANS)))
    assert max(total.values()) <= 1
    assert sum(total[name, "an edge"] for name in PLANS) <= 1


def test_a_planted_edge_is_found(tmp_path):
    assert claims(write_pod(tmp_path, 0, 40, drift=0.15), ["breakout"])["breakout", "an edge"] == 1


@pytest.mark.parametrize("changes_only", [None, True])
def test_chasing_spot_shows_an_edge_only_if_sampled_quotes_are_said_to_stand(tmp_path, changes_only):
    pod = write_pod(tmp_path, 0, 40, plans=CHASE, every=3, changes_only=changes_only)
    assert claims(pod, ["chase"])["chase", "an edge"] == bool(changes_only)


def test_a_planted_look_ahead_is_found(tmp_path):
    assert claims(write_pod(tmp_path, 0, 40, plans=PEEK, peek=12), ["peek"])["peek", "an edge"] == 1


def test_daily_data_with_no_edge_shows_none(tmp_path):
    assert not +claims(write_daily_pod(tmp_path, 0, 40), list(DAILY))
