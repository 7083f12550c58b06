"""Each scenario's Bus is pinned. Move a hash only for a change that was meant, and raise ENGINE with it."""

import json
from pathlib import Path

import pytest

import kestrel

SCENARIOS = Path(__file__).parents[2] / "scenarios"
PINNED = json.loads(Path(__file__).with_name("scenario_hashes.json").read_text())
NEEDS_MODELS = {"cascade/models.toml"}


def test_every_scenario_is_pinned():
    assert {each.relative_to(SCENARIOS).as_posix() for each in SCENARIOS.glob("*/*.toml")} == {*PINNED, *NEEDS_MODELS}


@pytest.mark.parametrize("pod", [pytest.param(x, marks=[pytest.mark.slow] if "distil" in x else []) for x in PINNED])
def test_a_scenario_gives_its_pinned_bus(pod):
    assert kestrel.run(SCENARIOS / pod).hash == PINNED[pod]
