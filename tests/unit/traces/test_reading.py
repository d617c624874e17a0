"""What is the same for every format: files, limits, ids, queues, priorities and flags."""

import gzip
import json
import random

import pytest

from kueuebench.api.errors import UserError
from kueuebench.cli import trace_options
from kueuebench.traces import limits, reading
from tests.unit.traces import test_csv, test_sacct, test_swf, test_workloads
from tests.unit.traces.views import counted, is_noted

TEAMS = (
    "id,submit,duration,cpus,partition,account,qos\n1,0,1,1,gpu,Physics,High\n2,0,1,1,gpu,bio,low\n3,0,1,1,gpu,bio,\n"
)
QUEUES = ["science/physics", "bio/main", "spare/main"]


def queues(trace):
    return [job.queue for job in trace.jobs]


def priorities(trace):
    return [(job.priority, job.priority_class) for job in trace.jobs]


def test_a_value_stands_for_the_queue_with_its_name_or_namespace(read):
    trace = read(TEAMS, QUEUES)
    assert queues(trace) == ["science/physics", "bio/main", "bio/main"]
    assert is_noted(trace, "by account: bio/main (2), science/physics (1)")


def test_a_namespace_and_a_queue_make_one_name(read):
    assert queues(read("submit,duration,cpus,queue,namespace\n0,1,1,main,spare\n", QUEUES)) == ["spare/main"]


def test_a_mapping_comes_before_queue_and_that_before_the_traces_own(read):
    trace = read(TEAMS, QUEUES, queue="spare/main", queue_map={"PHYSICS": "bio/main", "maths": "physics"})
    assert queues(trace) == ["bio/main", "spare/main", "spare/main"]
    assert is_noted(trace, "--map-queue names maths, which no row has in account")


def test_priorities(read):
    assert priorities(read(TEAMS)) == [(0, None)] * 3
    assert priorities(read(TEAMS, priority_by="QOS")) == [(0, "high"), (0, "low"), (0, None)]
    trace = read(TEAMS, priority_map={"high": "urgent", "low": "-10", "top": "1"})
    assert priorities(trace) == [(0, "urgent"), (-10, None), (0, None)]
    assert counted(trace, "guessed", "priority is 0") == 1 and is_noted(trace, "--map-priority names top")


def test_a_column_of_priorities_needs_no_flag(read):
    text = "submit,duration,cpus,priority\n0,1,1,100.0\n0,1,1,\u22125\n0,1,1,2 000\n0,1,1,batch\n"
    assert priorities(read(text)) == [(100, None), (-5, None), (2000, None), (0, "batch")]
    assert priorities(read(text, columns={"priority": ""})) == [(0, None)] * 4


@pytest.mark.parametrize("value", ["0.5", "(5)", "5-", "2.000", "1e12", "nan"])
def test_a_priority_in_doubt_is_refused(read, value):
    with pytest.raises(UserError, match=r"line 2, column priority: .*--map-priority"):
        read(f"submit,duration,cpus,priority\n0,1,1,{value}\n")


def test_repeated_ids_become_unique(read):
    trace = read("id,submit,duration,cpus\n" + "".join(f"{name},0,1,1\n" for name in ("a", "a", "a#2", "", "a")))
    assert [job.id for job in trace.jobs] == ["a", "a#3", "a#2", "4", "a#4"] and counted(trace, "guessed") == 2


def test_first_takes_the_earliest_and_counts_only_their_guesses(read):
    trace = read("submit,duration,gpus\n9,1,0.5\n1,1,0.5\n5,1,1\n", first=2)
    assert [job.id for job in trace.jobs] == ["2", "3"]
    assert (counted(trace, "dropped", "the first 2 jobs (--first)"), counted(trace, "guessed")) == (1, 1)


def test_a_flag_that_does_nothing_is_said(read):
    assert is_noted(read(test_swf.line(1), time_zone="Asia/Tokyo"), "--time-zone has no effect")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"queues": ["a/q", "b/q"], "queue_by": "account"}, r"bio \(2\), Physics \(1\).*--map-queue bio=a/q"),
        ({"queues": []}, "the set-up has no LocalQueue"),
        ({"queue": "team/mian"}, "--queue: the set-up has no LocalQueue 'team/mian'; did you mean team/main"),
        ({"queues": QUEUES, "queue_map": {"bio": "main"}}, "--map-queue: several LocalQueues are named main"),
        ({"queue_by": "vc"}, "--queue-by: there is no column 'vc'; use one of id, submit"),
        ({"priority_map": {"low": "very low"}}, "neither a number nor the name"),
        ({"format": "xlsx"}, "--format: 'xlsx' is unknown"),
        ({"format": "swf"}, "no job is left"),
        ({"time_zone": "Europe"}, "--time-zone"),
        ({"gpu_resource": "cpu"}, "--gpu-resource"),
        ({"first": 0}, "--first"),
    ],
)
def test_a_bad_flag_is_named(read, flags, message):
    with pytest.raises(UserError, match=message):
        read(TEAMS, **flags)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \n", "trace: it is empty"),
        (b"submit,duration,cpus\n", "it has no jobs"),
        (b"submit,duration,cpus\n0,-1,1\n", r"no job is left to replay; 1 dropped: the run time is unknown \(line 2\)"),
        (b"PK\x03\x04\x00", "save a spreadsheet as CSV"),
        (gzip.compress(TEAMS.encode())[:-9], "damaged or cut short"),
        (b"\n" * limits.LINES + b"x", "limit of 1,000,000 lines"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_gives_no_jobs(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_a_small_file_that_unpacks_past_the_limit(read):
    with pytest.raises(UserError, match="limit of 256 MiB, unpacked"):
        read(gzip.compress(b"0" * 2**20) * 2000)


def test_a_file_that_is_not_there(tmp_path):
    with pytest.raises(UserError, match="absent: cannot read it: No such file"):
        reading.read(tmp_path / "absent", reading.Flags(), QUEUES)


def test_options_become_flags():
    flags = trace_options.flags(
        trace_format="CSV", column=["CPU = a=b:milli"], header="a|b", map_queue=["k=v=a/q"], map_priority=["=low"]
    )
    assert flags == reading.Flags(
        "csv", {"cpu": "a=b:milli"}, ("a", "b"), queue_map={"k=v": "a/q"}, priority_map={"": "low"}
    )
    with pytest.raises(UserError, match="--map-queue gpu: write it as VALUE=NAMESPACE/NAME"):
        trace_options.flags(map_queue=["gpu"])
    with pytest.raises(UserError, match="a is given as 1 and as 2"):
        trace_options.flags(map_priority=["a=1", "a=2"])


DAMAGE = [*'",;|\n\t -.:[]{}=%#_/0\u00b2\u0663', "", "nan", "1e99", "9" * 30, "9" * 5000, "null", "-1", "\\ud800"]
SOUND = {
    "csv": "id,submit,start,end,duration,nodes,cpu,mem_gb,gpus,priority\na,31/1/24 9:00,31/1/24 9:01,,1h,2,3,4,5,6\n",
    "counts": "submit,wait,duration,pods,cpu,memory\n1.5,2,0:03:00,4,500m,6Gi\n7,8,9,1,1,1M\n",
    "sacct": test_sacct.output({}, {"JobID": "54_[1-3]", "AllocTRES": ""}),
    "swf": "; UnixStartTime: 5\n" + test_swf.line(1) + test_swf.line(2, memory=4),
    "json": json.dumps(test_workloads.NEW),
    "title": "Report\n" + test_csv.CLEAN,
}


@pytest.mark.parametrize("name", SOUND)
def test_a_damaged_file_gives_sound_jobs_or_a_message(read, name):
    chance = random.Random(17)
    traces = 0
    for _ in range(300):
        text = SOUND[name]
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(text))
            text = text[:at] + chance.choice(DAMAGE) + text[at + chance.randint(0, 3) :]
        try:
            trace = read(text)
        except UserError:
            continue
        traces += 1
        assert len({job.id for job in trace.jobs}) == len(trace.jobs) >= trace.rows - counted(trace, "dropped")
        for job in trace.jobs:
            assert min(job.submitted_at, job.run_time, job.real_wait or 0) >= 0
            assert all(each.pods > 0 and all(amount > 0 for _, amount in each.requests) for each in job.pod_sets)
    assert traces > 10
