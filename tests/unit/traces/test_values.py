"""Dates, lengths of time, numbers and sizes."""

from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kueuebench.api.errors import UserError
from kueuebench.api.log import SECOND
from kueuebench.traces import dates, durations, sizes
from tests.unit.traces.views import GPU, is_noted, totals, utc


def table(*times):
    return "submit;duration;cpus\n" + "".join(f"{time};1;1\n" for time in times)


def arrivals(trace):
    return [job.submitted_at / SECOND for job in trace.jobs]


@pytest.mark.parametrize(
    "text",
    [
        *("2024-01-31T21:30:05", "2024-01-31t21:30:05z", "2024-02-01 05:30:05+08:00", "2024/1/31 21:30:05"),
        *("2024-01-31 21:30:05 UTC", "2024-01-31 22:30:05 +0100 CET", "31/01/2024 21:30:05", "1/31/24 9:30:05 PM"),
        *("31.01.2024, 21:30:05", "31-Jan-24 21:30:05", "January 31st, 2024 9:30:05 pm", "Wed Jan 31 21:30:05 2024"),
        *("Wed, 31 Jan 2024 16:30:05 -0500", "20240131213005", "1706736605", "1706736605000", "1706736605000000000"),
    ],
)
def test_forms_of_one_time(read, text):
    assert arrivals(read(table(text))) == [utc(2024, 1, 31, 21, 30, 5)]


@given(
    st.datetimes(datetime.fromisoformat("1971-01-01"), datetime.fromisoformat("2068-01-01")),
    st.sampled_from(
        [("%d/%m/%Y %H:%M:%S.%f", "dmy"), ("%m/%d/%y %I:%M:%S.%f %p", "mdy"), ("%a %d %B %Y %H:%M:%S,%f", None)]
    ),
)
def test_any_date_is_read_back(moment, form):
    pattern, order = form
    assert dates.date(moment.strftime(pattern), order) == moment


def test_the_order_of_day_and_month_comes_from_other_rows_or_a_flag(read):
    assert arrivals(read(table("01/02/2024", "13/02/2024")))[0] == utc(2024, 2, 1)
    assert arrivals(read(table("01/02/2024", "02/13/2024")))[0] == utc(2024, 1, 2)
    assert arrivals(read(table("01/02/2024"), date_order="mdy")) == [utc(2024, 1, 2)]


def test_a_zone_is_for_times_that_have_none(read):
    trace = read(table("2024-07-01 12:00", "2024-07-01 12:00Z", "2024-10-27 02:30"), time_zone="Europe/Berlin")
    assert arrivals(trace) == [utc(2024, 7, 1, 10), utc(2024, 7, 1, 12), utc(2024, 10, 27, 0, 30)]
    assert is_noted(trace, "clocks changed at 1 of the times")


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2024 10:00"], "line 2.*--date-order dmy or --date-order mdy"),
        (["13/02/2024", "02/13/2024"], "line 3.*another order"),
        (["2024-02-30"], "not a date"),
        (["2024-01-31 10:00 EST"], "not a date"),
        (["2024-01-31", "2024-01-30", "17"], "line 4.*not a date"),
        (["9999-01-01"], "between 1970 and 2200"),
        (["45322,8958"], "spreadsheet's date"),
        (["20240131"], "spreadsheet's date"),
        (["1,70674E+09"], "lost its last digits"),
        (["1.234"], "--decimal-mark"),
        (["1,234"], "--decimal-mark"),
        (["1,5", "2.5"], "decimal comma, but '2.5' has a point"),
    ],
)
def test_a_time_in_doubt_is_refused(read, times, message):
    with pytest.raises(UserError, match=message):
        read(table(*times))


def test_the_decimal_mark_comes_from_other_rows_or_a_flag(read):
    assert arrivals(read(table("1.234", "0.5"))) == [0.5, 1.234]
    assert arrivals(read(table("1.234", "0,5"))) == [0.5, 1234]
    assert arrivals(read(table("1,234"), decimal_mark=".")) == [1234]
    trace = read("submit,duration,cpus\n1.234,1,1\n2.000,1,1\n")
    assert arrivals(trace) == [1.234, 2] and is_noted(trace, "1.234 is taken as a fraction")


@pytest.mark.parametrize(
    "text", ["93784", "1-02:03:04", "26:03:04", "1 day, 2:03:04", "26h3m4s", "1d 2h 3min 4s", "P1DT2H3M4S", "93784 s"]
)
def test_forms_of_one_length(text):
    assert durations.duration(text) == 93784 * SECOND


def test_two_parts_of_a_clock_need_a_unit():
    assert durations.duration("01:30", durations.MINUTE) == 90 * SECOND
    assert durations.duration("01:30", durations.HOUR) == 5400 * SECOND
    with pytest.raises(ValueError, match="hours and minutes, or minutes and seconds"):
        durations.duration("01:30")


@given(st.integers(1, 500), st.integers(1, 10**7), st.integers(1, 2**45), st.integers(1, 4000))
def test_pods_share_the_totals_exactly(pods, cpu, memory, gpus):
    asked = {"cpu": cpu, "memory": memory, GPU: gpus}
    pod_sets = sizes.pod_sets(pods, tuple(asked.items()))
    assert totals(pod_sets) == asked and sum(each.pods for each in pod_sets) == pods and len(pod_sets) <= 3
    gpus_of_a_pod = [dict(each.requests).get(GPU, 0) for each in pod_sets]
    assert max(gpus_of_a_pod) - min(gpus_of_a_pod) <= 1
    assert all(each.pods and all(amount for _, amount in each.requests) for each in pod_sets)
