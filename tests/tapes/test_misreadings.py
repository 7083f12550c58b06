"""Files that a careless reader would get wrong in silence."""

from pathlib import Path

import pytest

import kestrel
from kestrel.tapes.source import Days, FileSource
from kestrel.tapes.tape import open_tape
from tests.support.harness import clock


def rows_of(text, **settings):
    """Each symbol's rows as the core would see them, in New York time and dollars; and the notes."""
    Path("t.csv").write_text(text)
    with open_tape([FileSource(Path(), "t.csv", **settings)], Days()) as tape:
        tracks = [each for batch in tape.batches() for each in batch.tracks]
    return [
        (symbol, clock(int(track.ts[row])), *(getattr(track, name)[row] / 1e6 for name in names))
        for symbol, track in tracks
        for names in [("bid", "ask") if hasattr(track, "bid") else ("last",)]
        for row in range(len(track.ts))
    ], tape.notes()


AT, SIZED = "2025-03-14T13:30:00Z", "bid,ask,bid_size,ask_size"
MINUTES = {"stamp": "start", "bar": 60 * 10**9}
WEEKS = "".join(f"2025-03-{day:02},X,1,1,1,1\n" for day in (3, 10, 17, 24, 25))
MIXED = "".join(
    f"2025-03-14T14:{step * n:02}:00Z,{symbol},1,1,1,1\n"
    for symbol, step, last in (("X", 1, 9), ("Y", 5, 6))
    for n in range(last)
)


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        (
            f"ts,symbol,open,high,low,close,{SIZED}\n{AT},X,1,3,1,2,4,5,9,9",
            MINUTES,
            [("X", "09:31", 4, 5), ("X", "09:31", 2)],
        ),
        (f"ts,symbol,{SIZED}\n{AT},X,4,5,9,9", MINUTES, [("X", "09:31", 4, 5)]),
        (
            f"bar_start,open,high,low,close\n{AT},1,3,1,2",
            {**MINUTES, "symbol": "X", "columns": {"ts": "bar_start"}},
            [("X", "09:31", 2)],
        ),
        (
            f"ts;symbol;last\n{AT};X;5.600\n{AT};Y;5.600,25\n{AT};Z;1,125",
            {},
            [("X", "09:30", 5600), ("Y", "09:30", 5600.25), ("Z", "09:30", 1.125)],
        ),
        (
            f"ts;symbol;last\n{AT};X;5,600\n{AT};Y;5.25\n{AT};Z;1.125",
            {},
            [("X", "09:30", 5600), ("Y", "09:30", 5.25), ("Z", "09:30", 1.125)],
        ),
        (
            f"ts_recv,RTYPE,bid_px_00,ask_px_00,bid_sz_00,ask_sz_00,symbol\n{AT},1,499.99,500,5,5,X",
            {},
            [("X", "09:30", 499.99, 500)],
        ),
        (
            f"ts_recv,rtype,bid_px_00,ask_px_00,bid_sz_00,ask_sz_00,symbol\n{AT},1,10000000,20000000,5,5,X",
            {},
            [("X", "09:30", 0.01, 0.02)],
        ),
        ("ts,symbol,last\n25-03-14 13:30Z,X,2", {"dates": "year-first"}, [("X", "09:30", 2)]),
        ("\n" * 12 + f"ts,symbol,last\n , , \n{AT},X,2", {}, [("X", "09:30", 2)]),
        (
            f"Price;Close;High;Low;Open\nTicker;X;X;X;X\nDatetime;;;;\n{AT};2,5;3;1;1",
            {"bar": 60 * 10**9},
            [("X", "09:31", 2.5)],
        ),
        (
            f"ts,symbol,last\n2025-03-14T13:31Z,Y,4\n2025-03-14T13:31Z,Y,3\n{AT},Y,2\n2025-03-14T13:31Z,X,6\n{AT},X,5",
            {},
            [("X", "09:30", 5), ("X", "09:31", 6), ("Y", "09:30", 2), ("Y", "09:31", 4)],
        ),
    ],
)
def test_rows_are_read_as_they_were_meant(text, settings, expected):
    assert rows_of(text, **settings)[0] == expected


@pytest.mark.parametrize(
    ("text", "settings", "words"),
    [
        (f"ts;symbol;last\n{AT};X;5.600", {}, "may or may not be thousands"),
        (f"ts,symbol,expiry,type,Strike Px,{SIZED}\n{AT},X,2025-03-14,C,5,1,2,3,4", {}, "no column gives its strike"),
        (f"ts,symbol,open,high,low,close\n{WEEKS}", {}, "do not show how long"),
        (f"ts,symbol,open,high,low,close\n{MIXED}", {"stamp": "end"}, "one length for some symbols"),
        (f"ts,symbol,open,high,low,close\n{MIXED}", {"bar": 86400 * 10**9}, "several daily bars"),
        (
            "ts,symbol,open,high,low,close\n2025-03-10 20:00:00-04:00,X,1,1,1,1",
            {"bar": 86400 * 10**9},
            "midnight in UTC",
        ),
        ("ts,symbol,last\n25-03-14 13:30Z,X,2", {}, "the day or the year first"),
        (f"ts,symbol,bid_size,ask_size,bid,ask\n{AT},X,3,4,1", {}, "cut short"),
        (f"ts,symbol,{SIZED}\n{AT},X,4,5,9,9", {"stamp": "start"}, "how long after its stamp"),
    ],
)
def test_what_could_be_misread_is_refused(text, settings, words):
    with pytest.raises(kestrel.KestrelError, match=words):
        rows_of(text, **settings)


def test_rows_that_do_not_stand_are_counted():
    _, notes = rows_of(f"ts,symbol,{SIZED},last\n" + f"{AT},X,1,2,3,4,-5\n" * 3)
    assert [each.split()[:3] for each in notes] == [["t.csv:", "3", "last"], ["2", "quotes", "are"]]


def test_a_file_that_was_downloaded_twice_counts_once():
    for name in ("a.csv", "a (1).csv"):
        Path(name).write_text(f"ts,symbol,last,volume\n{AT},X,2,100\n")
    with open_tape([FileSource(Path(), "a*.csv")], Days()) as tape:
        assert (next(tape.batches()).trades["X"].volume.tolist(), len(tape.notes())) == ([100], 1)


def test_cboes_spot_may_have_thousands_and_its_file_any_case(real_data):
    text = (real_data / "cboe_delayed/rut_quotedata.csv").read_text().replace("1817.", "1,817.").upper()
    assert [each[2] for each in rows_of(text)[0] if each[0] == "RUT"] == [1817.4937]
