"""Both fakes on loopback, for the real command, with every clock moved so that the market is open."""

import gc
import signal
import time
from pathlib import Path
from subprocess import PIPE

import pytest

from kestrel_actors.support import clock
from tests.support.harness import moment, stored_records
from tests.support.live.exchange import Exchange
from tests.support.live.fake_alpaca import ACCOUNTS, FakeAlpaca
from tests.support.live.fake_gateway import FakeGateway
from tests.support.live.shifted import launch


@pytest.fixture
def world(monkeypatch):
    shift = moment("10:00") - time.time_ns()
    exchange = Exchange(lambda: time.time_ns() + shift)
    exchange.quote(SPY=(499.99, 500.01), _500C=(0.9, 1.0))
    exchange.bars = [(symbol, moment("09:30") + n * 60 * 10**9, 500) for symbol in ("SPY", "QQQ") for n in range(30)]
    monkeypatch.setattr(clock, "now", exchange.now)
    with FakeAlpaca(exchange).serving() as exchange.alpaca, FakeGateway(exchange).serving() as exchange.gateway:
        for key, value in exchange.alpaca.environment.items():
            monkeypatch.setenv(key, value)
        started = []
        exchange.launch = lambda *words, skew=0: (
            started.append(launch(shift + skew, *words, stdout=PIPE, stderr=PIPE)) or started[-1]
        )
        exchange.before = f"import time, kestrel_actors.support.clock as c; c.now = lambda: time.time_ns() + {shift}"
        exchange.at = {
            "alpaca": {"broker": "alpaca", "account": ACCOUNTS["paper-api"]},
            "ibkr": {"broker": "ibkr", "account": "DU1234567", "gateway": {"port": exchange.gateway.port}},
        }
        yield exchange
        for process in started:
            with process:
                process.kill()
    gc.collect()


def until(condition):
    deadline = time.monotonic() + 45
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def kinds(run="runs/desk.paper.kestrel.db"):
    return [each.event.kind for each in stored_records(run)] if Path(run).exists() else []


def stopped(process):
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=45)
    assert process.returncode == 0, err
    return out + err
