"""The cache may spare work, and must never change a day."""

import errno
import os
import pickle
import shutil
import subprocess
import sys
from contextlib import suppress
from datetime import date
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import kestrel
from kestrel.tapes import cache, files, sorted_file, stored
from kestrel.tapes.containers import delimited
from kestrel.tapes.source import Days, FileSource
from kestrel.tapes.tape import open_tape

HEADER = "ts,symbol,bid,ask,bid_size,ask_size,last,volume\n"
CALL = "SPY250321C00500000"
WEEK = [date(2025, 3, day) for day in range(10, 15)]


def day_of(day, bid=500):
    return "".join(f"{day} 14:0{n},SPY,{bid},501,1,1,500,7\n{day} 14:0{n},{CALL},1,2,3,4,,\n" for n in (0, 1))


def opened(path="a.csv", timezone="UTC", **days):
    return open_tape([FileSource(Path(), path, timezone=timezone)], Days(**days))


def rows(batch):
    return [(symbol, [each.tolist() for each in track]) for symbol, track in batch.tracks]


def read(*args, **settings):
    with opened(*args, **settings) as tape:
        return tape.manifest, list(map(rows, tape.batches())), tape.notes(named=False)


def entries():
    return [each for each in cache.folder().iterdir() if each.is_file()]


def taken():
    return sum(max(each.stat().st_size, cache.SMALLEST) for each in entries())


@pytest.fixture(autouse=True)
def parsed(monkeypatch):
    """The names of the files that had to be parsed."""
    names, read_rows = [], files.read_rows
    monkeypatch.setattr(files, "read_rows", lambda path, *rest: names.append(path.name) or read_rows(path, *rest))
    Path("a.csv").write_text(HEADER + day_of(WEEK[0]) + day_of(WEEK[1]))
    return names


@pytest.fixture
def settled(monkeypatch):
    """Every file is old enough for its stamp to be trusted. Gives the names of those that were hashed."""
    names, content = [], sorted_file._content
    monkeypatch.setattr(sorted_file, "time_ns", lambda: 2**63)
    monkeypatch.setattr(sorted_file, "_content", lambda path: names.append(path.name) or content(path))
    return names


@pytest.fixture
def week():
    for day in WEEK:
        later = (f"{day} 15:00:00.{n:03},{CALL},1,2,3,4,,\n" for n in range(600))
        Path(f"{day}.csv").write_text(HEADER + day_of(day) + "".join(later))
    return "2025-*.csv"


def test_it_goes_by_content_and_settings(parsed):
    first = read()
    shutil.copy("a.csv", "copy.csv")
    assert read() == read("copy.csv") == first
    assert parsed == ["a.csv"]
    assert read(timezone="America/Chicago") != first
    Path("a.csv").write_text(HEADER + day_of(WEEK[0], 499) + day_of(WEEK[1]))
    assert read() != first


def test_a_file_is_hashed_again_only_if_it_was_touched_even_by_one_who_puts_its_time_back(settled):
    first, was = read(), Path("a.csv").stat()
    assert (read(), settled) == (first, ["a.csv"])
    while Path("a.csv").stat().st_ctime_ns == was.st_ctime_ns:
        Path("a.csv").write_text(HEADER + day_of(WEEK[0], 499) + day_of(WEEK[1]))
        os.utime("a.csv", ns=(was.st_atime_ns, was.st_mtime_ns))
    assert read() != first


def test_a_change_within_one_tick_of_the_file_systems_clock_is_noticed(monkeypatch):
    stamp = sorted_file._Stamp.of(Path("a.csv"))
    monkeypatch.setattr(sorted_file._Stamp, "of", lambda path: stamp)
    monkeypatch.setattr(sorted_file, "time_ns", lambda: stamp.changed + 1000)
    first = read()
    Path("a.csv").write_text(HEADER + day_of(WEEK[0], 499) + day_of(WEEK[1]))
    assert read() != first


def test_files_that_differ_only_in_the_name_that_gives_their_symbol_are_kept_apart():
    for symbol in ("VIX", "RUT", "VIX"):
        Path(f"{symbol}_History.csv").write_text("DATE,OPEN,HIGH,LOW,CLOSE\n03/13/2025,2,3,1,2\n03/14/2025,2,3,1,2\n")
        assert read(f"{symbol}_History.csv")[0].underlyings == (symbol,)


def test_damage_anywhere_changes_nothing(settled):
    first = read()
    whole = {each: each.read_bytes() for each in entries()}
    for entry, sound in whole.items():
        for at in range(0, len(sound), 53):
            for damaged in (sound[:at], sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :], None):
                for each, content in whole.items():
                    each.write_bytes(content)
                entry.unlink() if damaged is None else entry.write_bytes(damaged)
                assert read() == first


def test_the_least_recently_used_go_when_it_is_full(parsed, settled, monkeypatch):
    read()
    monkeypatch.setattr(cache, "MAX_BYTES", 2 * taken())
    for zone in ("Etc/GMT+1", "UTC", "Etc/GMT+2", "UTC", "Etc/GMT+2"):
        read(timezone=zone)
    assert (len(parsed), taken()) == (3, cache.MAX_BYTES)


def test_one_day_of_many_files_needs_only_its_own_rows_and_the_shares_before_it(parsed, week):
    first = read(week, start=WEEK[2], end=WEEK[2])
    assert [len(each) for each in first[1]] == [2, 2, 3]
    large = sorted((each for each in entries() if each.stat().st_size > 20_000), key=lambda x: x.stat().st_mtime_ns)
    assert len(large) == len(WEEK)
    for each in large[:-1]:
        each.unlink()
    assert read(week, start=WEEK[2], end=WEEK[2]) == first
    assert len(parsed) == len(WEEK)


def test_a_tape_larger_than_the_cache_runs_and_finds_some_of_its_days_again(parsed, week, monkeypatch):
    first = read(week)
    shutil.rmtree(cache.folder())
    monkeypatch.setattr(cache, "MAX_BYTES", 30 * cache.SMALLEST)
    assert read(week, end=WEEK[0])[1] == first[1][:1]
    assert read(week) == first
    parsed.clear()
    assert read(week) == first
    assert len(parsed) < len(WEEK)
    assert taken() <= cache.MAX_BYTES


def test_another_run_cannot_take_an_open_tapes_days(monkeypatch):
    first = read()
    with opened() as tape:
        monkeypatch.setattr(cache, "MAX_BYTES", 0)
        os.utime(next(cache.folder().glob("open-*")), (0, 0))
        read(timezone="Etc/GMT+1")
        assert not entries()
        assert list(map(rows, tape.batches())) == first[1]
    assert not list(cache.folder().iterdir())


def test_what_a_killed_run_left_is_cleared():
    (left := cache.folder() / "open-left").mkdir(parents=True)
    (left / "some.rows").touch()
    os.utime(left, (0, 0))
    read()
    assert not left.exists()


def test_deleting_it_under_a_run_is_a_clear_error():
    with opened() as tape:
        shutil.rmtree(cache.folder())
        with pytest.raises(kestrel.KestrelError, match="could not be read back"):
            next(tape.batches())


def test_one_that_cannot_be_written_stops_nothing(monkeypatch):
    first = read()
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("a.csv").resolve()))
    assert read() == first


@pytest.mark.parametrize("writes", range(5))
def test_a_disk_that_fills_up_stops_nothing(monkeypatch, writes):
    first, allowed, write = read(), [None] * writes, os.pwritev
    shutil.rmtree(cache.folder())

    def until_full(*args):
        with suppress(IndexError):
            return allowed.pop() or write(*args)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "pwritev", until_full)
    assert read() == read() == first
    with opened() as tape:
        assert [rows(pickle.loads(pickle.dumps(each))()) for each in tape.days.values()] == first[1]


def test_another_process_can_fetch_a_day(week):
    with opened(week) as tape:
        sent = pickle.dumps(tape.days[WEEK[1]])
        script = "import pickle, sys; print(pickle.load(sys.stdin.buffer)().rows)"
        done = subprocess.run([sys.executable, "-c", script], input=sent, capture_output=True, check=True, cwd="/")
    assert len(sent) < 1000
    assert int(done.stdout) == tape.manifest.days[1].rows


ROW = st.tuples(
    st.sampled_from(WEEK[:3]),
    st.sampled_from(["14:00", "14:01", "20:00", "21:00"]),
    st.sampled_from(["SPY", "F", CALL, "SPY1250321P00005000", "SPY250321P00500000"]),
    st.integers(1, 9),
    st.sampled_from(["", "3", "4"]),
)


@given(st.lists(ROW, min_size=4, max_size=40), st.integers(1, 3))
@settings(max_examples=25, suppress_health_check=list(HealthCheck), deadline=None)
def test_how_rows_are_divided_among_files_parts_and_pieces_changes_nothing(table, cut):
    lines = [f"{day} {time},{name},{bid},10,1,1,{last},{last}\n" for day, time, name, bid, last in sorted(table)]
    Path("whole.csv").write_text(HEADER + "".join(lines))
    Path("part1.csv").write_text(HEADER + "".join(lines[:cut]))
    Path("part2.csv").write_text(HEADER + "".join(lines[cut:]) + "\n" * 200)
    start = max(table)[0]
    whole = read("whole.csv", start=start)
    shutil.rmtree(cache.folder())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK", 200)
        patch.setattr(sorted_file, "SORTED_AT_ONCE", 2)
        patch.setattr(sorted_file, "MOST_WAITING", 3)
        patch.setattr(stored, "PIECE", 2)
        assert read("part*.csv", start=start) == read("part*.csv", start=start) == whole
