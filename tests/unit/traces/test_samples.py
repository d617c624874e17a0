"""Public traces, kept outside the repository."""

from pathlib import Path

import pytest

from kueuebench.api.errors import UserError
from kueuebench.traces import reading
from tests.unit.traces.views import GPU, MIB, counted, shape, timing, totals, utc

SAMPLES = Path(__file__).parents[4] / "shared" / "samples" / "traces"
pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="../shared is absent")

XDMOD = (
    *("JobID", "JobIDRaw", "Cluster", "Partition", "QOS", "Account", "Group", "GID", "User", "UID", "Submit"),
    *("Eligible", "Start", "End", "Elapsed", "ExitCode", "State", "NNodes", "NCPUS", "ReqCPUS", "ReqMem", "ReqTRES"),
    *("AllocTRES", "Timelimit", "NodeList", "JobName"),
)


def sample(name):
    return reading.read(SAMPLES / name, reading.Flags(header=XDMOD if "xdmod" in name else ()), ["team/main"])


@pytest.mark.parametrize(
    ("name", "rows", "jobs", "dropped"),
    [
        ("swf/hpc2n.swf", 3170, 3145, 25),
        ("swf/evalys-easy.swf", 800, 800, 0),
        ("csv/openb_pod_list_default.csv", 4113, 3734, 379),
        ("csv/pollux-philly.csv", 4725, 4725, 0),
        ("csv/cluster_log-3-rows.csv", 3, 3, 0),
        ("csv/trace_seren-2-rows.csv", 2, 2, 0),
        ("sacct/xdmod-pozidriv.txt", 836, 781, 55),
        ("sacct/xdmod-array-ranges.txt", 6, 23, 0),
        ("sacct/gcm-all-fields-multiline.txt", 6, 2, 4),
    ],
)
def test_every_row_is_a_job_or_is_counted(name, rows, jobs, dropped):
    trace = sample(name)
    assert (trace.format, trace.rows, counted(trace, "dropped")) == (name.partition("/")[0], rows, dropped)
    assert len({job.id for job in trace.jobs}) == jobs
    assert trace.jobs == sorted(trace.jobs, key=lambda job: job.submitted_at)


def test_hpc2n_has_the_processor_seconds_of_its_lines():
    lines = [
        line.split() for line in (SAMPLES / "swf/hpc2n.swf").read_text().splitlines() if line.strip()[:1].isdigit()
    ]
    trace = sample("swf/hpc2n.swf")
    work = sum(job.pod_sets[0].pods * job.run_time for job in trace.jobs)
    assert work == sum(int(line[3]) * int(line[4]) * 10**6 for line in lines if line[3] != "-1")
    assert timing(trace)[0] == ("1", 1027839845, 31405, 308434)


def test_openb_counts_whole_gpus():
    trace = sample("csv/openb_pod_list_default.csv")
    assert sum(totals(job.pod_sets).get(GPU, 0) for job in trace.jobs) == 3373
    assert counted(trace, "guessed", "part of a GPU") == 1326 and counted(trace, "guessed", "still running") == 2434


def test_times_with_an_offset():
    assert timing(sample("csv/trace_seren-2-rows.csv"))[0] == ("5778432", utc(2023, 2, 28, 16, 18, 22), 117, 32)


def test_xdmod():
    trace = sample("sacct/xdmod-pozidriv.txt")
    assert timing(trace)[0] == ("977669", utc(2016, 12, 21, 21, 43, 34), 679_179, 33_596)
    assert shape(trace.jobs[0]) == [(1, {"cpu": 12_000, "memory": 48_000 * MIB})]


def test_sacct_without_the_needed_columns():
    with pytest.raises(UserError, match="no Submit and no AllocTRES"):
        sample("sacct/gcm-steps.txt")
