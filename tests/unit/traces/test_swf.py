import pytest

from kueuebench.api.errors import UserError
from kueuebench.traces.trace import Remark
from tests.unit.traces.views import MIB, counted, is_noted, shape, timing


def line(job, submit=0, wait=0, run=10, allocated=2, requested=-1, memory=-1, status=1, user=1, queue=-1):
    return (
        f"{job} {submit} {wait} {run} {allocated} -1 777 {requested} 60 {memory} {status} {user} 1 -1 {queue} 1 -1 -1\n"
    )


def test_times_count_from_the_logs_start_and_keep_their_fractions(read):
    log = "; Version: 2.2\n; UnixStartTime: 1000000000\n" + line(1, 5.25, 1.5, 88.51) + line(2, 3, -1, 0) + line(3, 3)
    trace = read(log)
    assert trace.format == "swf"
    assert timing(trace) == [("2", 1e9 + 3, 0, None), ("3", 1e9 + 3, 10, 0), ("1", 1e9 + 5.25, 88.51, 1.5)]


def test_each_processor_is_a_pod_with_the_memory_that_was_requested(read):
    trace = read(line(1, allocated=4, requested=8, memory=2048) + line(2, allocated=-1, requested=3))
    assert [shape(job) for job in trace.jobs] == [[(4, {"cpu": 1000, "memory": 2 * MIB})], [(3, {"cpu": 1000})]]


def test_rows_that_are_no_jobs_are_counted(read):
    log = line(1) + line(2, run=-1) + line(3, run=-1) + line(4, allocated=-1) + line(1, status=2) + line(5, submit=-1)
    trace = read(log + "6 0 0 1")
    assert [job.id for job in trace.jobs] == ["1"]
    assert trace.remarks[0] == Remark("dropped", 2, "the run time is unknown", "line 2")
    assert (trace.rows, counted(trace, "dropped"), len(trace.remarks)) == (7, 6, 5)


def test_a_log_with_epoch_times_more_fields_and_memory_in_bytes(read):
    trace = read("; UnixStartTime: 1356994800\n" + line(1, 1356994806, memory=2**30).replace("\n", " a b c\n"))
    assert timing(trace) == [("1", 1356994806, 10, 0)]
    assert shape(trace.jobs[0]) == [(2, {"cpu": 1000})] and is_noted(trace, "Memory is left out")


@pytest.mark.parametrize(
    "text",
    [
        "Jobs of last week\n\n" + line(7, 4) + "\n\n",
        "; job submit wait runtime processors cpu memory\n" + line(7, 4),
        line(7, 4).replace(" ", "\t"),
        line(7, 4).replace(" ", ","),
    ],
)
def test_a_log_as_people_save_it(read, text):
    trace = read(text)
    assert (trace.format, trace.rows, timing(trace)) == ("swf", 1, [("7", 4, 10, 0)])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (line(2, run="nan"), "line 2, column run time: 'nan' is not a finite number"),
        (line(2, run="1e15"), "limit of 10 years"),
        (line(2, run="1,234"), "has a comma"),
        (line(2, allocated=10**9), "limit of 1,000,000 pods"),
        (line(2, allocated=1.5), "not a whole number"),
        ("; UnixStartTime: 99\n" + line(2), "one log at a time"),
    ],
)
def test_a_bad_value_is_named(read, bad, message):
    with pytest.raises(UserError, match=message):
        read(line(1) + bad)


def test_queues_go_by_a_field(read):
    log = line(1, user=7) + line(2, user=8)
    trace = read(log, ["a/q", "b/q"], queue_by="user", queue_map={"7": "b/q"}, queue="a/q")
    assert [job.queue for job in trace.jobs] == ["b/q", "a/q"]
