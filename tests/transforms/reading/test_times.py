from datetime import datetime

import numpy as np
import pytest

from configs.errors import UserError
from transforms import reading


def micros(iso):
    return round(datetime.fromisoformat(f"{iso}Z").timestamp() * 1e6)


@pytest.fixture
def times(read, save):
    def times(*cells, **settings):
        path = save("user,item,time\n" + "".join(f'a,1,"{cell}"\n' for cell in cells))
        return read(path, time="time", **settings).rows["time"].to_pylist()

    return times


@pytest.mark.parametrize(
    "cell",
    [
        "1706706300",
        "1.7067063e9",
        "1706706300000000999",
        "2024-01-31T13:05",
        "2024-01-31 13:05:00 UTC",
        "2024-01-31T15:05:00+02",
        "2024-01-31 07:35:00 -0530",
        "2024-01-31 01:05:00 PM",
        "2024-01-31 13:05:00,000",
        "2024/1/31 13:05",
        "202401311305",
        "20240131T130500Z",
        "31.01.2024 13:05",
        "1/31/2024 1:05 PM",
        "1/31/2024, 1:05:00\u202fpm",
        "31-Jan-2024 13:05",
        "January 31st, 2024 1:05pm",
        "Wed, 31 Jan 2024 13:05:00 GMT",
    ],
)
def test_spellings_of_one_instant(times, cell):
    assert times(cell) == times(cell, "never") == [micros("2024-01-31T13:05")]


@pytest.mark.parametrize(
    "cell", ["2024-01-31", "20240131", "20240131.0", "31/01/2024", "31 Jan 2024"]
)
def test_a_date_starts_at_local_midnight(times, cell):
    assert times(cell, timezone="Asia/Tokyo") == [micros("2024-01-30T15:00")]


@pytest.mark.parametrize(
    "cell", ["", "NA", "soon", "2024-02-30", "31/01/24", "13:05", "2024-01-31 13:05 EST", "9e99"]
)
def test_what_is_no_time_is_set_aside(times, cell):
    assert times("2024-01-01", cell) == [micros("2024-01-01T00:00")]


def test_a_column_may_mix_spellings(times):
    cells = ["1706706300", "1706706300000", "2024-01-31T13:05Z", "2024-01-31 22:05"]
    assert times(*cells, timezone="Asia/Tokyo") == [micros("2024-01-31T13:05")] * 4
    assert times("2024-01-31", "1/1/05 13:05:00") == [micros("2024-01-31T00:00")]


def test_day_and_month_are_never_guessed(times, monkeypatch):
    with pytest.raises(UserError, match=r'01/02/2024 09:00.*time_format: "%d/%m/%Y %H:%M"'):
        times("01/02/2024 09:00", "03/02/2024 09:00")
    with pytest.raises(UserError, match="time_format"):
        times("13/02/2024", "02/13/2024")
    february = micros("2024-02-01T00:00")
    assert times("01/02/2024", time_format="%d/%m/%Y") == [february]
    assert times("01/02/24", time_format="%d/%m/%y") == [february]
    assert times("01/02/24", time_format="%d/%m/%Y") == []
    monkeypatch.setattr(reading.formats.lines, "BLOCK", 10)
    assert times("01/02/2024", "01/02/2024", "13/02/2024")[0] == february
    assert times("02/01/2024", "02/01/2024", "02/13/2024")[0] == february


def test_spreadsheet_numbers_ask_for_a_format(times):
    with pytest.raises(UserError, match="time_format: spreadsheet"):
        times("45322.5")
    assert times("45322.5", time_format="spreadsheet") == [micros("2024-01-31T12:00")]
    assert times("45322.5", time_format="seconds") == [45_322_500_000]
    assert times("1", "2", "20240131") == [10**6, 2 * 10**6, 20_240_131 * 10**6]


def test_the_setting_and_not_the_machine_decides_the_zone(times, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Kolkata")
    found = times(
        "2024-07-01 23:30", "2024-07-01T23:30Z", "2024-03-10 02:30", timezone="America/New_York"
    )
    assert found == [
        micros(t) for t in ("2024-07-02T03:30", "2024-07-01T23:30", "2024-03-10T07:00")
    ]
    for zone, day in [("America/New_York", "2024-07-01"), ("UTC", "2024-07-02")]:
        assert str(reading.day_of(np.array(found), zone).astype("datetime64[D]")[0]) == day


def test_a_pattern_may_hold_an_offset(times):
    settings = {"time_format": "%d/%b/%Y:%H:%M:%S %z", "timezone": "Asia/Tokyo"}
    assert times("31/Jan/2024:14:05:00 +0100", **settings) == [micros("2024-01-31T13:05")]
    with pytest.raises(UserError, match="no strptime pattern"):
        times("2024", time_format="%Y %Q")


@pytest.mark.parametrize(
    ("days", "stray"),
    [
        ({0: 1, 19_000: 5, 19_001: 5, 47_481: 1}, {0, 47_481}),
        ({0: 900, 19_000: 100}, {0}),
        ({19_000: 1000, 20_000: 3}, {20_000}),
        ({18_000: 500, 19_000: 1, 20_000: 500}, set()),
        ({0: 5, 1: 5}, set()),
        ({0: 1, 1: 1, 2: 1}, set()),
        ({}, set()),
    ],
)
def test_stray_days(days, stray):
    assert reading.stray_days(days, 366) == stray
