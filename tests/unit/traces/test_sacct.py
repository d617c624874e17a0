import csv
import io

import pytest

from kueuebench.api.errors import UserError
from tests.unit.traces.views import GIB, GPU, MIB, counted, is_noted, shape, timing, totals, utc

JOB = {
    "JobID": "53",
    "JobName": "train",
    "Account": "physics",
    "QOS": "normal",
    "Submit": "2024-01-15T03:00:00",
    "Eligible": "2024-01-15T03:01:00",
    "Start": "2024-01-15T03:03:00",
    "End": "2024-01-15T04:03:00",
    "Elapsed": "01:00:00",
    "State": "COMPLETED",
    "NNodes": "2",
    "ReqTRES": "cpu=1,node=1",
    "AllocTRES": "billing=64,cpu=64,gres/gpu:a100=4,gres/gpu=4,gres/gpumem=80G,mem=62.50G,node=2",
}
ELIGIBLE = utc(2024, 1, 15, 3, 1)
SHAPE = [(2, {"cpu": 32_000, "memory": 32_000 * MIB, GPU: 2})]


def output(*changes, delimiter="|", end="", without=()):
    rows = [{name: cell for name, cell in (JOB | change).items() if name not in without} for change in changes]
    return "".join(delimiter.join(cells) + end + "\n" for cells in [rows[0], *(row.values() for row in rows)])


def resaved(delimiter, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([JOB, JOB.values()])
    return text.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        output({}),
        output({}, end="|"),
        output({"JobName": "a | b || c"}, delimiter="|#"),
        output({}, delimiter=";"),
        output({}).lower(),
        output({}).upper(),
        "$ sacct -P -o JobID,Submit,Start\n\n" + output({}),
        output({"JobName": 'a|"b\n\n|c\nd'}),
        output({"SubmitLine": "sbatch x | tee\n  --more"}),
        output({"JobName": "caf\xe9"}).encode("latin-1"),
        output({}, without=["Elapsed"]),
        output({"Elapsed": "59:60", "ElapsedRaw": "3600"}),
        resaved(",", csv.QUOTE_MINIMAL),
        resaved("|", csv.QUOTE_ALL),
    ],
)
def test_a_job_however_it_was_printed(read, content):
    trace = read(content)
    assert (trace.format, trace.rows, trace.remarks) == ("sacct", 1, [])
    assert timing(trace) == [("53", ELIGIBLE, 3600, 120)] and shape(trace.jobs[0]) == SHAPE


def test_what_never_ran_is_dropped(read):
    trace = read(
        output(
            {"State": "FAILED", "Elapsed": "02:03"},
            *({"JobID": step} for step in ("53.batch", "53.0", "54_7.extern", "55+1.0")),
            {"JobID": "56_[1-9]", "State": "PENDING", "Start": "Unknown", "End": "Unknown", "NNodes": "2-4"},
            {"JobID": "57", "State": "CANCELLED by 1", "Start": "None", "Elapsed": "00:00:00"},
            {"JobID": "58", "State": "CANCELLED by 1", "End": JOB["Start"], "Elapsed": "00:00:00", "AllocTRES": ""},
        )
    )
    assert timing(trace) == [("53", ELIGIBLE, 123, 120)]
    assert [remark.rows for remark in trace.remarks] == [4, 2, 1] and trace.rows == 8


def test_a_running_job_has_a_lower_bound(read):
    running = {"JobID": "54", "State": "RUNNING", "End": "Unknown", "Start": "2024-01-15T04:00:00", "Elapsed": "05:00"}
    assert [(job.run_time, job.is_run_time_guessed) for job in read(output(running)).jobs] == [(300_000_000, True)]
    assert timing(read(output({}, running, without=["Elapsed"])))[1][2] == 180


def test_each_attempt_is_a_job_and_a_repeated_row_is_not(read):
    again = {"Eligible": "2024-01-15T05:00:00", "Start": "2024-01-15T05:00:00"}
    trace = read(output(again, {"State": "REQUEUED"}, again))
    assert timing(trace) == [("53", ELIGIBLE, 3600, 120), ("53#2", utc(2024, 1, 15, 5), 3600, 0)]
    assert counted(trace, "dropped", "repeats") == counted(trace, "guessed", "has its id") == 1


@pytest.mark.parametrize(
    ("written", "ids", "guess"),
    [
        ("53_[9-11,20]", ["53_9", "53_10", "53_11", "53_20"], "range of array tasks"),
        ("53_[1-5:2%2]", ["53_1", "53_3", "53_5"], "range of array tasks"),
        ("53_[1,3,10-1...]", ["53_1", "53_3"], "cut short"),
        ("53_[1,3,1", ["53_1", "53_3"], "cut short"),
        ("53+1", ["53+1"], "heterogeneous"),
    ],
)
def test_arrays_and_heterogeneous_jobs(read, written, ids, guess):
    trace = read(output({"JobID": written}))
    assert [job.id for job in trace.jobs] == ids and counted(trace, "guessed", guess) == 1


@pytest.mark.parametrize(
    ("tres", "expected"),
    [
        ("cpu=10,gres/gpu:a=1,gres/gpu:b=2,mem=1T,node=4", {"cpu": 10_000, "memory": 1024 * GIB, GPU: 3}),
        ("cpu=2K,energy=-5,mem=100,node=3", {"cpu": 2_048_000, "memory": 100 * MIB}),
        ("cpu=4,mem=0,node=1", {"cpu": 4000}),
        ("", {"cpu": 1000}),
    ],
)
def test_totals_are_those_of_the_tres(read, tres, expected):
    assert totals(read(output({"AllocTRES": tres})).jobs[0].pod_sets) == expected


@pytest.mark.parametrize(
    ("written", "mebibytes"), [("64G", 65_536), ("64Gn", 131_072), ("2800Mc", 22_400), ("2147486648Mn", 24_000)]
)
def test_memory_without_tres(read, written, mebibytes):
    change = {"NCPUS": "8", "ReqMem": written, "TotalCPU": "07:00:00"}
    trace = read(output(change, without=["ReqTRES", "AllocTRES"]))
    assert totals(trace.jobs[0].pod_sets) == {"cpu": 8000, "memory": mebibytes * MIB} and is_noted(
        trace, "no job has GPUs"
    )


def test_a_row_that_is_cut_short_does_not_spoil_the_next(read):
    header, first, second = output({}, {"JobID": "54"}).splitlines()
    trace = read(f"{header}\n{first[:40]}\n{second}\n")
    assert timing(trace) == [("54", ELIGIBLE, 3600, 120)] and (trace.rows, counted(trace, "dropped")) == (2, 1)


def test_a_score_is_no_priority(read):
    text = output({"Priority": "1028282"}, {"JobID": "54", "QOS": "urgent", "Priority": "7"})
    assert [job.priority for job in read(text).jobs] == [0, 0]
    assert [job.priority for job in read(text, priority_map={"urgent": "100"}).jobs] == [0, 100]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("JobID|State|Start|End\n", "has no Submit and no AllocTRES; ask for them with: TZ=UTC sacct"),
        (output({}, delimiter="   "), "without -P"),
        ('{"meta": {}, "jobs": []}', "sacct --json is not read; use: TZ=UTC sacct"),
        (output({"AllocTRES": "cpu=nan"}), "line 2: an amount in 'cpu=nan'.*not a finite number"),
        (output({"JobID": "1_[1-999999999]"}), "line 2: the array has more than the limit"),
        (output({"Account": "a|b"}, without=["JobName"]), "line 2 has 13 cells, and the header has 12"),
        (output({"Start": "Ystday 12:00"}), "line 2, column Start"),
    ],
)
def test_a_mistake_is_named(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)
