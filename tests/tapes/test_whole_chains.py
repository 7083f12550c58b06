"""A day is one set of columns with an index. It must read, hash and trade as its symbols would one by one."""

import struct
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import kestrel
from kestrel.pods.pod_file import load_pod
from kestrel.tapes import stored
from kestrel.tapes.tape import open_tape
from kestrel_runtime.market.chain import Chains
from tests.support.harness import DAY, moment, occ, plan

TIMES = ["10:00", "10:01", "11:30"]
ROOTS = ["SPY", "SPY1", "SPXW", "F"]
CHAINS = st.tuples(st.sampled_from(ROOTS), st.sampled_from(["2025-03-14", "2012-06-15"]), st.sampled_from("CP"))
STRIKES = st.sampled_from([[5], [0.5, 12.5, 500, 99_999], list(range(490, 502))])


@given(st.dictionaries(CHAINS, st.tuples(STRIKES, st.integers(1, 3)), min_size=1, max_size=5), st.randoms())
@settings(max_examples=25, suppress_health_check=list(HealthCheck))
def test_each_symbol_has_its_own_rows_and_the_digest_is_of_them_in_order(sim, chains, random):
    rows = {name: [(moment("10:00"), 7 * 10**6, 8 * 10**6, 1, 2)] for name in ("F", "SPY", "SPYG")}
    for (root, expiry, right), (strikes, count) in chains.items():
        for strike in strikes:
            prices = (random.randint(1, 900) * 10**4 for _ in range(count))
            own = [(moment(time), bid, bid + 10**4, 3, 4) for time, bid in zip(TIMES, prices, strict=False)]
            rows[occ(f"{root}:{strike}{right}@{expiry}")] = own
    lines = [f"{ts},{name},{bid / 1e6},{ask / 1e6},{a},{b}" for name in rows for ts, bid, ask, a, b in rows[name]]
    random.shuffle(lines)
    pod = load_pod(sim.write("", "\n".join(["ts,symbol,bid,ask,bid_size,ask_size", *lines])))
    with open_tape(pod.sources, pod.days) as tape:
        (batch,) = tape.batches()
        assert {name: list(zip(*own, strict=True)) for name, own in batch.quotes.items()} == rows
        every = [chain for root in ROOTS for chain in Chains(batch.quotes).in_order(root)]
        listed = {(x.root, str(x.expiry), right): x.strikes(right, moment("16:00")) for x in every for right in "CP"}
        assert {key: own for key, own in listed.items() if own} == {
            key: [round(each * 1e6) for each in strikes] for key, (strikes, _) in chains.items()
        }
        assert tape.manifest.underlyings == ("F", "SPY", "SPYG")
        assert "SPY2" not in batch.quotes
        expected = sha256()
        for name, own in sorted(rows.items()):
            expected.update(f"quotes {name} {len(own)}\n".encode())
            expected.update(b"".join(struct.pack("<q", cell) for column in zip(*own, strict=True) for cell in column))
        assert (str(batch.day), tape.manifest.days[0].digest) == (DAY, expected.hexdigest())


def weeks_with_a_split():
    prices = dict(zip((3, 4, 5, 6, 7, 10, 11, 12, 13, 14), (100, 103, 99, 104, 51, 53, 50, 54, 52, 55), strict=True))
    rows = (
        f"day 2025-03-{day:02}\n" + "\n".join(f"{time} SPY {price} {price}" for time in ("09:30", "10:00", "16:00"))
        for day, price in prices.items()
    )
    return "\n".join(rows)


@pytest.fixture
def holding(sim):
    def write(days, **top):
        text = plan("WHEN time >= 10:00 AND spot > prev-close", "DO buy 4 shares @ ask", ttl=f"+{days}d")
        return sim.write(text, weeks_with_a_split(), source={"splits": {"2025-03-07": 2}}, **top)

    return write


def test_rows_that_are_mapped_give_the_same_run(holding, monkeypatch):
    read = kestrel.run(holding(2))
    monkeypatch.setattr(stored, "MAPPED_FROM", 1)
    assert len(read.fills) > 3
    assert kestrel.run(holding(2)).hash == read.hash


def test_small_days_from_disk_hold_no_file_open(holding):
    pod = load_pod(holding(2))
    with open_tape(pod.sources, pod.days) as tape:
        before, days = len(list(Path("/dev/fd").iterdir())), list(tape.batches())
        assert len(days) == 10
        assert len(list(Path("/dev/fd").iterdir())) <= before


def test_variants_that_share_their_days_each_make_what_they_would_alone(holding):
    sweep = kestrel.grade(holding(1), vary=["ttl +{1,2,3}d"], holdout=0.1, workers=1)[0].sweep
    alone = [kestrel.run(holding(days, end=sweep.days[-1])).r for days in (1, 2, 3)]
    assert sorted(each.r for each in sweep.leaderboard) == sorted(alone)
    assert len(set(alone)) > 1
