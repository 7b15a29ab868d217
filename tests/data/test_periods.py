import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from rankloom.config.loading import parse_config
from rankloom.data.periods import Calendar, Period
from rankloom.errors import InputError
from tests import logs

# Each with a day in 2026 on which its clock goes forward or back, if it ever does.
CLOCKS = [
    ("UTC", "03-08"),
    ("Asia/Kolkata", "03-08"),
    ("Asia/Kathmandu", "03-08"),
    ("America/New_York", "03-08"),
    ("America/New_York", "11-01"),
    ("Australia/Lord_Howe", "04-05"),  # By half an hour.
    ("Australia/Lord_Howe", "10-04"),
    ("America/Santiago", "04-05"),  # At midnight.
    ("America/Santiago", "09-06"),
]


def column(times):
    return pa.chunked_array([pa.array(pd.DatetimeIndex(times).as_unit("us"))])


def name_at(calendar, time):
    return str(calendar.numbered(calendar.numbers_at(column([time]))[0]))


@pytest.mark.parametrize("minutes", [10, 60, 360, 1440])
@pytest.mark.parametrize(("zone", "date"), CLOCKS)
def test_periods_follow_the_local_clock_and_tile_the_time(zone, date, minutes):
    calendar = Calendar(minutes, zone)
    times = pd.date_range(pd.Timestamp(f"2026-{date}") - pd.Timedelta("1D"), None, 800, "299s")
    numbers = calendar.numbers_at(column(times))
    for time, number in zip(times.to_pydatetime(), numbers, strict=True):
        local = time.replace(tzinfo=datetime.UTC).astimezone(ZoneInfo(zone))
        start = calendar.numbered(number).start
        is_inside = start <= local.replace(tzinfo=None) < start + pd.Timedelta(minutes=minutes)
        assert is_inside or local.fold
    assert (np.diff(numbers) >= 0).all()
    starts, ends = (calendar.starts_of(numbers + n).to_numpy() for n in (0, 1))
    assert ((starts <= times) & (times < ends)).all()
    for wait in (0, 7, 60, 1440):
        reach = [calendar.reach(number, wait) for number in numbers[::9]]
        assert (calendar.numbers_at(column(times[::9]), wait) <= reach).all()


@pytest.mark.parametrize(
    ("minutes", "zone", "time", "name"),
    [
        (1440, "Asia/Shanghai", "2026-01-05 15:59:59", "2026-01-05"),
        (1440, "Asia/Shanghai", "2026-01-05 16:00:00", "2026-01-06"),
        (60, "Asia/Kolkata", "2026-01-05 00:29:59", "2026-01-05T05:00"),
        (60, "Asia/Kolkata", "2026-01-05 00:30:00", "2026-01-05T06:00"),
        (60, "America/New_York", "2026-03-08 07:00", "2026-03-08T03:00"),
        (60, "America/New_York", "2026-11-01 06:10", "2026-11-01T01:00"),
        (30, "America/New_York", "2026-11-01 06:10", "2026-11-01T01:30"),
    ],
)
def test_a_time_falls_in_its_local_period(minutes, zone, time, name):
    assert name_at(Calendar(minutes, zone), time) == name


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Shanghai"])
def test_the_times_that_stand_for_never_fall_in_periods_too(zone):
    calendar = Calendar(60, zone)
    times = [datetime.datetime.min, datetime.datetime(2026, 1, 5), datetime.datetime.max]
    numbers = calendar.numbers_at(pa.chunked_array([times]))
    assert [calendar.numbered(number).start.year for number in numbers] == [1, 2026, 9999]
    assert (np.diff(calendar.start_minutes(numbers + 1)) > 0).all()


def test_dates_stand_for_the_local_day():
    calendar = Calendar(zone="America/New_York")
    dates, times = column(["2026-01-05", "2026-07-05"]), column(["2026-01-05 00:00:01"])
    assert calendar.instants(dates) == column(["2026-01-05 05:00", "2026-07-05 04:00"])
    assert calendar.instants(times) == times


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("2026-01-05", "2026-01-05T23:00"),
        (datetime.date(2026, 1, 5), "2026-01-05T23:00"),
        ("2026-01-05T00:00", "2026-01-05T00:00"),
        ("2026-01-05 07:59", "2026-01-05T07:00"),
        ("2026-01-05T20:00Z", "2026-01-06T01:00"),
        ("2026-01-05T20:00-01:00", "2026-01-06T02:00"),
    ],
)
def test_a_date_names_its_last_period_and_a_time_its_own(given, name):
    assert str(Calendar(60, "Asia/Kolkata").last_in(given)) == name


@pytest.mark.parametrize("given", ["05/01/2026", "2026-01-32", "2026-01-05T25:00", "today"])
def test_any_other_name_is_refused(given):
    with pytest.raises(InputError, match="expected YYYY-MM-DD"):
        Calendar(60).last_in(given)


@pytest.mark.parametrize("stored", ["2026-01-05", "2026-01-05T00:00/60", "1969-12-31T23:50/10"])
def test_a_stored_period_keeps_its_length(stored):
    assert Period.parse(stored).stored() == stored


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.period=5m", "must divide a day"),
        ("data.period=7h", "must divide a day"),
        ("data.period=2d", "must divide a day"),
        ("data.period=1 hour", "such as 30m or 2d"),
        ("data.period=60", "such as 30m or 2d"),
        ("data.timezone=Asia/Shangai", "Did you mean 'Asia/Shanghai'"),
        ("history.half_lives=[1d, 24h]", "must differ"),
    ],
)
def test_a_bad_setting_is_named(override, message):
    with pytest.raises(InputError, match=message):
        parse_config(logs.SETTINGS, [override])
