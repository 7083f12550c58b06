from tests.evidence.cascade_cost import WATCHERS, day
from tests.support.servers import KEY


def test_no_watcher_can_take_the_bill_past_30_percent_of_strategist_only(sim, count_tokens, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    baseline = day(sim, count_tokens)
    assert len(baseline.wakes("strategist")) == 40
    for name, turn in WATCHERS.items():
        run = day(sim, count_tokens, turn)
        assert len(run.wakes("strategist")) == (1 if name == "disciplined" else 4)
        assert 0 < run.result.model_dollars <= 0.3 * baseline.result.model_dollars
