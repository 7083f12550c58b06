import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from kestrel.cli import main
from tests.harness import Sim

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("KESTREL_EXAMPLES", 100)),
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sim(tmp_path):
    return Sim(tmp_path)


@pytest.fixture
def cli():
    return lambda *arguments: CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)


@pytest.fixture
def spy_days():
    folder = Path(os.environ.get("KESTREL_DATA", "")) / "spy_0dte_chain"
    if not folder.is_absolute() or not folder.is_dir():
        pytest.skip("set KESTREL_DATA to the absolute path of a folder that holds spy_0dte_chain/")
    return folder
