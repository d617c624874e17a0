"""What is recorded is what happened: held against an independent watch, and recomputed from the files."""

import hashlib
import math
from collections import Counter

import pyarrow.parquet as pq
import pytest

from kueuebench.analysis.conclude import conclude
from kueuebench.artifacts.reader import StoredRun
from tests.e2e.harness import assert_passed, check, eventually, result
from tests.e2e.witness import Witness


@pytest.fixture(scope="module")
def gpus(cluster):
    status = "/api/v1/nodes/node-0/status"
    cluster.admin.patch(status, {"status": {"allocatable": {"nvidia.com/gpu": "16"}}})
    yield 16
    cluster.admin.patch(status, {"status": {"allocatable": {"nvidia.com/gpu": None}}})


@pytest.fixture(scope="module")
def witnessed(cluster, gpus):
    """One run of all three basic scenarios, while somebody else works in the same namespace on another queue."""
    quota = {"cpu": 4, "memory": "64Gi", "ephemeral-storage": "64Gi", "nvidia.com/gpu": gpus}
    tenant, other = cluster.tenant(quota=quota), cluster.tenant()
    cluster.admin.create(tenant.local_queues, "LocalQueue", "real", spec={"clusterQueue": other.namespace})
    with Witness(tenant) as witness:
        job = {
            "cpu": "0.1",
            "memory": "1e8",
            "duration": "500ms",
            "pods": 2,
            "load": "stress",
            "extendedResources": {"nvidia.com/gpu": 1},
        }
        name = tenant.start(
            {"type": "control", "counts": [3], "repeats": 2, "compareDirect": True, "job": job},
            {
                "type": "backlog",
                "pressure": 2.5,
                "job": {"cpu": 1},
                "arrivals": {"perSecond": 20, "pattern": "Poisson"},
            },
            {"type": "preemption", "counts": [1], "refill": True, "job": {"cpu": 4, "duration": "5s"}},
        )
        uid = tenant.get(name)["metadata"]["uid"]
        tenant.wait_for_running_pods()
        tenant.other_job("look-alike", queue="real", labels={"kueuebench.io/run-uid": uid}, duration="2s")
        run = tenant.wait(name)
    return tenant, run, witness


def ours(names):
    return [entry for entry in names if "look-alike" not in entry]


def test_the_run_passes_and_leaves_only_other_peoples_objects(witnessed):
    tenant, run, _ = witnessed
    assert_passed(run)
    assert len(tenant.leftovers()) == 3 and not ours(tenant.leftovers())
    assert run["status"]["progress"] == {
        "total": 25,
        "submitted": 25,
        "admitted": 19,
        "finished": 25,
        "summary": "25/25",
    }
    assert (
        run["status"]["environment"].items()
        >= {"kubernetesVersion": "v1.34.3", "kueueVersion": "v0.17.0", "simulatedNodes": True}.items()
    )


def test_admissions_preemptions_and_completions_are_the_witnesss(witnessed):
    tenant, run, witness = witnessed
    events = tenant.rows(run, "events")

    def recorded(kind, *columns):
        return [tuple(row[column] for column in columns) for row in events if row["event"] == kind]

    assert "look-alike" in witness.completions()
    assert recorded("admitted", "job", "resource_version") == ours(
        (job, version) for job, version, _ in witness.admissions()
    )
    assert recorded("preempted", "job", "preemptor") == witness.preemptions()
    assert [job for (job,) in recorded("completed", "job")] == ours(witness.completions())
    assert "look-alike" not in str(events)


def test_a_job_evicted_twice_has_each_admission_and_counts_once(witnessed):
    tenant, run, _ = witnessed
    (low,) = (row for row in tenant.rows(run, "jobs") if row["class"] == "low")
    events = [row for row in tenant.rows(run, "events") if row["job"] == low["job"]]
    cycle = ["quota_reserved", "admitted", "preempted", "evicted", "quota_released", "requeued"]
    assert [row["event"] for row in events if row["event"] in cycle] == [
        *cycle,
        *cycle,
        "quota_reserved",
        "admitted",
        "quota_released",
    ]
    assert (low["preemptions"], low["admissions"], low["outcome"]) == (2, 3, "completed")
    assert low["admitted_at"] == next(row["observed_at"] for row in events if row["event"] == "admitted")
    figures = result(run, scenario="preemption")
    assert (figures["admitted"], figures["preemptions"], figures["preemptionCost"]["loops"]) == (3, 2, 1)


def test_percentiles_in_status_are_those_of_jobs_parquet(witnessed):
    tenant, run, _ = witnessed
    jobs = tenant.rows(run, "jobs")
    assert len(run["status"]["results"]) == 4
    for figures in run["status"]["results"]:
        rows = [row for row in jobs if all(row[key] == figures[key] for key in ("scenario", "variant", "count"))]
        assert len(rows) == figures["submitted"] == figures["completed"]
        for figure, column in (("admissionLatency", "admitted_at"), ("turnaround", "finished_at")):
            times = sorted((row[column] - row["submitted_at"]).total_seconds() * 1000 for row in rows if row[column])
            ranks = {"p50": 50, "p95": 95, "p99": 99, "max": 100} if times else {}
            expected = {
                f"{name}Milliseconds": times[math.ceil(len(times) * rank / 100) - 1] for name, rank in ranks.items()
            }
            assert figures.get(figure, {}) == pytest.approx(expected, abs=0.501)
    assert "admitted" not in result(run, variant="direct")


def test_everything_in_status_can_be_recomputed_from_the_files(witnessed):
    tenant, run, _ = witnessed
    stored = StoredRun(tenant.folder(run))
    again = conclude(stored.record, stored).wire()
    assert {key: again[key] for key in ("verdict", "results", "checks", "findings")}.items() <= run["status"].items()


def test_quantities_reach_kueue_exactly(witnessed):
    tenant, run, witness = witnessed
    reservation = next(row for row in tenant.rows(run, "events") if row["event"] == "quota_reserved")
    usage = {entry["resource"]: entry["amount"] for entry in reservation["usage"]}
    assert usage == {"cpu": 200, "memory": 200_000_000, "ephemeral-storage": 512 * 2**20, "nvidia.com/gpu": 2}
    assert tenant.rows(run, "jobs")[0]["cpu_millicores"] == 200
    template = next(witness.objects("jobs"))[1]["spec"]["template"]
    assert template["spec"]["containers"][0]["command"][0] == "stress-ng"
    assert template["metadata"]["labels"]["kueuebench.io/scenario"] == "control"


def test_arms_are_interleaved_and_steps_do_not_overlap(witnessed):
    tenant, run, _ = witnessed
    spans = {}
    for row in tenant.rows(run, "events"):
        spans.setdefault((row["scenario"], row["variant"], row["repeat"]), []).append(row["observed_at"])
    assert [variant for scenario, variant, _ in spans if scenario == "control"] == [
        "kueue",
        "direct",
        "direct",
        "kueue",
    ]
    times = [at for span in spans.values() for at in (min(span), max(span))]
    assert times == sorted(times)
    assert all(attempt["drainMilliseconds"] > 0 for attempt in tenant.record(run)["attempts"])


def test_the_backlog_is_sized_from_the_quota_and_limited_by_it(witnessed):
    _, run, _ = witnessed
    figures = result(run, scenario="backlog")
    assert figures["count"] == 10 and figures["peakPending"] >= 2
    assert 5000 < figures["quotaUtilisationBasisPoints"] <= 10_000
    assert check(run, "ScenarioHappened", "backlog")["outcome"] == "Passed"


def test_scrapes_span_each_step_and_hold_no_other_queue(witnessed):
    tenant, run, _ = witnessed
    rows = tenant.rows(run, "metrics")
    assert {value for row in rows for label, value in row["labels"] if label.endswith("cluster_queue")} == {
        tenant.namespace
    }
    assert not {"WATCH", "CONNECT"} & {value for row in rows for label, value in row["labels"] if label == "verb"}
    ends = Counter((row["source"], row["window"]) for row in rows if row["name"] == "up" and row["value"] == 1)
    assert [ends[source, window] for source in ("kueue", "apiserver") for window in ("before", "after")] == [6] * 4
    plane = result(run, scenario="preemption")["controlPlane"]
    assert (
        plane["kueueRestarts"] == 0 and plane["kueueAdmissionAttempts"] >= 5 and plane["kueuePeakMemoryBytes"] > 2**24
    )
    assert {
        "kueueCpuMillicores",
        "apiserverP95Milliseconds",
        "webhookP95Milliseconds",
        "apiserverPeakInflight",
    } <= plane.keys()
    lifetime = max(r["value"] for r in rows if r["name"] == "apiserver_request_duration_seconds_count")
    assert 20 < plane["apiserverRequests"] < lifetime


def test_status_lists_the_final_files(witnessed):
    tenant, run, _ = witnessed
    folder = tenant.folder(run)
    assert {path.name for path in folder.iterdir()} == {artifact["name"] for artifact in run["status"]["artifacts"]}
    for artifact in run["status"]["artifacts"]:
        data = (folder / artifact["name"]).read_bytes()
        assert (artifact["bytes"], artifact["sha256"]) == (len(data), hashlib.sha256(data).hexdigest())
        if artifact["name"].endswith(".parquet"):
            assert artifact["rows"] == pq.read_table(folder / artifact["name"]).num_rows > 0


def test_failed_and_oom_killed_jobs_are_recorded_and_fail_the_run(tenant):
    name = tenant.start(
        {"type": "control", "name": "oom", "counts": [2], "job": {"memory": "4Mi", "duration": "30s"}},
        {"type": "control", "name": "error", "counts": [1], "job": {"duration": "60s"}},
    )
    (pod,) = eventually(
        lambda: tenant.api.items(
            tenant.pods, labelSelector="kueuebench.io/scenario=error", fieldSelector="status.phase=Running"
        )
    )
    tenant.api.patch(
        f"{tenant.pods}/{pod['metadata']['name']}", {"metadata": {"annotations": {"kueuebench.io/simulate": "Error"}}}
    )
    run = tenant.wait(name)
    assert (run["status"]["phase"], run["status"]["verdict"]) == ("Completed", "Failed")
    assert [(r["completed"], r["failed"], r["oomKilled"]) for r in run["status"]["results"]] == [(0, 2, 2), (0, 1, 0)]
    assert "turnaround" not in result(run, scenario="oom")
    assert [row["reason"] for row in tenant.rows(run, "jobs")] == ["OOMKilled", "OOMKilled", "BackoffLimitExceeded"]
    assert [check(run, "NoOomKill", name)["outcome"] for name in ("oom", "error")] == ["Failed", "Passed"]
    assert check(run, "AllJobsCompleted", "error")["outcome"] == "Failed"
