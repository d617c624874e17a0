import gzip

import pytest

from kueuebench.api.errors import UserError
from tests.unit.traces.views import GIB, GPU, MIB, counted, is_noted, shape, timing, totals, utc

CLEAN = "job_id,submit_time,duration,gpus\na,2024-01-31 21:30:00,90.5,2\nb,2024-01-02 00:05:00,3600,1\n"
JOBS = [("b", utc(2024, 1, 2, 0, 5), 3600, None), ("a", utc(2024, 1, 31, 21, 30), 90.5, None)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("90.5", "90,5").replace("3600", "3.600"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace("3600", '"3,600"'),
        CLEAN.replace("3600", "3\u00a0600"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n\n,,,\n"),
        CLEAN.replace("job_id,submit_time,duration,gpus", "Job ID, SUBMIT TIME, Duration (s), #GPUs"),
        "Job report: submit time, duration\nStart,2024\n\n" + CLEAN,
        "sep=,\n" + CLEAN + "# exported\n",
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        gzip.compress(CLEAN.encode(), mtime=0),  # the bytes are the test's id, on which all workers must agree
    ],
)
def test_a_file_as_people_save_it(read, content):
    trace = read(content)
    assert (trace.format, trace.rows, trace.remarks, timing(trace)) == ("csv", 2, [], JOBS)
    assert [shape(job) for job in trace.jobs] == [[(1, {GPU: 1})], [(1, {GPU: 2})]]


def test_totals_footers_and_repeated_headers_are_counted(read):
    trace = read(CLEAN + CLEAN.partition("\n")[0] + "\nTotal,,3690.5,3\nExported by Ada\n")
    assert timing(trace) == JOBS and (trace.rows, counted(trace, "dropped"), len(trace.remarks)) == (5, 3, 3)


def test_flags_name_columns_and_units(read):
    columns = {"submit": "t0:ms", "duration": "Length:min", "cpu": "c:percent", "memory": "r:GiB", "pods": "n"}
    trace = read("t0,length,c,r,n\n1500,2,250,0.5,3\n", columns=columns)
    assert timing(trace) == [("1", 1.5, 120, None)]
    assert shape(trace.jobs[0]) == [(3, {"cpu": 2500, "memory": 512 * MIB})] and trace.remarks == []


def test_a_file_with_no_header(read):
    trace = read("Last week\n5;60;2\n", header=("submit", "duration", "cpus"))
    assert timing(trace) == [("1", 5, 60, None)] and shape(trace.jobs[0]) == [(1, {"cpu": 2000})]


@pytest.mark.parametrize(
    ("names", "cells", "expected"),
    [
        ("cpu_milli,memory_mib,gpu_milli,num_gpu", "500,64,1000,8", [(1, {"cpu": 500, "memory": 64 * MIB, GPU: 8})]),
        (
            "inst_num,plan_cpu,plan_mem,plan_gpu",
            "2.0,600.0,2.5,100.0",
            [(2, {"cpu": 6000, "memory": 2560 * MIB, GPU: 1})],
        ),
        ("node_num,gpu_num,mem_per_pod_GB", "2,16,100", [(2, {"memory": 100 * GIB, GPU: 8})]),
        ("pods,total_gpus,cpu", "2,16,250m", [(2, {"cpu": 250, GPU: 8})]),
        ("nodes,gpus", "2,3", [(1, {GPU: 2}), (1, {GPU: 1})]),
        ("node,cores,memory", "17,2,4Gi", [(1, {"cpu": 2000, "memory": 4 * GIB})]),
        ("vCPUs,RAM", "0.1,1G", [(1, {"cpu": 100, "memory": 10**9})]),
    ],
)
def test_sizes(read, names, cells, expected):
    assert shape(read(f"submit,duration,{names}\n0,1,{cells}\n").jobs[0]) == expected


def test_what_is_guessed_of_a_size_is_counted(read):
    trace = read("submit,duration,pods,gpu,memory\n0,1,2,0.5,4096\n1,1,,1,\n2,1,1,0,0\n", gpu_resource="amd.com/gpu")
    assert [totals(job.pod_sets) for job in trace.jobs] == [{"amd.com/gpu": 2}, {"amd.com/gpu": 1}]
    for words in ("part of a GPU", "--column memory=memory:MiB", "those of each pod", "taken as 1", "memory is empty"):
        assert counted(trace, "guessed", words) == 1
    assert counted(trace, "dropped", "asks for no") == 1


def test_a_duration_that_includes_the_wait_gives_way_to_start_and_end(read):
    text = "submit,start,end,duration,gpus\n10,40,100,90,1\n"
    trace = read(text)
    assert timing(trace) == [("1", 10, 60, 30)] and counted(trace, "guessed", "end less its start") == 1
    assert timing(read(text, columns={"duration": "duration"})) == [("1", 10, 90, 30)]


def test_jobs_that_did_not_start_or_end(read):
    rows = ["a,10,20,500,Failed", "b,10,,90,Pending", "c,10,100,,Running", "d,10,0,0,Cancelled", "e,10,50,40,Failed"]
    rows += ["f,,1,2,Failed", "g,10,20,,Failed", "h,30,20,25,Failed"]
    trace = read("id,submit,start,end,state,cpus\n" + "".join(f"{row},1\n" for row in rows))
    assert timing(trace) == [("a", 10, 480, 10), ("c", 10, 400, 90), ("h", 30, 5, None)]
    assert [job.is_run_time_guessed for job in trace.jobs] == [False, True, False]
    assert (counted(trace, "dropped", "never started"), counted(trace, "dropped"), counted(trace, "guessed")) == (
        2,
        5,
        2,
    )


def test_an_end_with_no_start(read):
    assert timing(read("submit,wait,end,cpus\n10,5,100,1\n")) == [("1", 10, 85, 5)]
    (job,) = read("submit,end,cpus\n10,100,1\n").jobs
    assert (job.run_time, job.is_run_time_guessed) == (90_000_000, True)


def test_a_queue_of_numbers_may_be_a_wait(read):
    text = "vc,queue,submit,duration,gpus\nb,32,0,1,1\n"
    trace = read(text, ["x/32", "x/b"])
    assert trace.jobs[0].queue == "x/b" and is_noted(trace, "--queue-by queue")
    assert read(text, ["x/32", "x/b"], queue_by="queue").jobs[0].queue == "x/32"


def test_steps_are_dropped_from_sacct_output_with_a_column_added(read):
    trace = read("JobID,Submit,Elapsed,NCPUS,GPUs\n7,0,60,4,1\n7.batch,0,60,4,1\n7.0,0,60,4,1\n")
    assert [totals(job.pod_sets) for job in trace.jobs] == [{"cpu": 4000, GPU: 1}]


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("submit,duration,gpus\n0,NaN,1", {}, "line 2, column duration: 'NaN' is not a finite number"),
        ("submit,duration,gpus\n0,1,inf", {}, "column gpus: 'inf'"),
        ("submit,duration,gpus\n0,1,-2", {}, "is negative"),
        ("submit,duration,gpus\n0,1,1e9", {}, "limit of 1,000,000 GPUs"),
        ("submit,duration,gpus\n0,1e400,1", {}, "out of the range"),
        ("submit,start,end,gpus\n0,0,4e8,1", {}, "line 2: the job runs for more than the limit"),
        ("submit,duration,gpus\n0,1,1,9", {}, "line 2 has 4 cells, and the header has 3"),
        ('submit,duration,gpus\n0,"1,1\n2,3,4', {}, "line 2: .*quote"),
        ("submit,duration,gpus,GPUs\n0,1,1,2", {}, "two columns are named gpus"),
        ("submit,gpus,walltime\n0,1,5", {}, "the run time .*--column duration=NAME.* submit, gpus, walltime"),
        ("job_id,submit,duration\n0,1,5", {}, "the size"),
        ("a,b,c\n1,2,3", {}, "line 1 has a, b, c.*--column.*--header"),
        ("1,2,3", {"header": ("submit", "cpus")}, "--header names 2 columns, but the rows have 3"),
        (CLEAN, {"columns": {"cpu": "cores"}}, "no column 'cores'; the columns are job_id"),
        (CLEAN, {"columns": {"sumbit": "job_id"}}, "did you mean submit"),
        (CLEAN, {"columns": {"duration": "duration:weeks"}}, "the unit 'weeks' is unknown"),
    ],
)
def test_a_mistake_is_named(read, text, flags, message):
    with pytest.raises(UserError, match=message):
        read(text, **flags)
