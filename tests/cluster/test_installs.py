"""An upgrade from the released commit, and a volume that the pod cannot write."""

import json

import pyarrow.parquet as pq

from kueuebench import __version__
from tests.cluster import manual, supplies, world
from tests.e2e.harness import assert_passed, check, condition

SWEEP = {"name": "sweep", "type": "control", "counts": [2], "repeats": 2}


def fetch(tenant, what, folder):
    done = tenant.cli("fetch", what, "-o", folder)
    assert done.returncode == 0, done.stderr
    return {
        path.name: path.read_bytes() for path in folder.iterdir() if path.name == "run.json" or ".parquet" in path.name
    }


def test_an_upgrade_keeps_a_stored_run_a_schedule_and_its_history(cluster, tmp_path):
    with manual.installed(cluster, root=world.folder() / "released") as tenant:
        assert_passed(old := tenant.run(SWEEP, name="old", timeout_seconds=300))
        assert old["status"]["environment"]["kueuebenchVersion"] == supplies.RELEASED_VERSION
        schedules = tenant.runs.replace("benchmarkruns", "benchmarkschedules")
        spec = {"schedule": "@yearly", "runTemplate": {"spec": old["spec"] | {"baseline": {"lastPassed": 3}}}}
        tenant.api.create(schedules, "BenchmarkSchedule", "yearly", spec=spec)

        def run_now(number):
            manual.shell(f"kubectl -n {manual.TEAM} annotate --overwrite bsched/yearly kueuebench.io/run-now={number}")
            ended = f"--for=jsonpath={{.status.historyRuns}}={number}"
            manual.shell(f"kubectl -n {manual.TEAM} wait bsched/yearly {ended} --timeout=300s")
            fetch(tenant, "schedule/yearly", tmp_path / f"history-{number}")
            return pq.read_table(tmp_path / f"history-{number}/history.parquet").to_pylist()

        (first,), files = run_now(1), fetch(tenant, "old", tmp_path / "before")

        manual.shell(manual.commands("install.md", "Upgrading and uninstalling")[0])
        manual.shell(f"kubectl -n {manual.SYSTEM} rollout status deploy/kueuebench --timeout=300s")
        assert manual.operator_pod(cluster)["spec"]["containers"][0]["image"].endswith(f":{__version__}")

        assert tenant.get("old")["status"] == old["status"] and fetch(tenant, "old", tmp_path / "after") == files
        kept, added = run_now(2)
        assert {name: kept[name] for name in first} == first and added["kueuebench_version"] == __version__
        assert added["time_split_exit_report_milliseconds"] > 0 and kept["time_split_exit_report_milliseconds"] is None
        assert "the last passed run of schedule yearly" in check(tenant.get(added["run"]), "NoRegression")["message"]
        assert "Traceback" not in manual.operator_log()


def test_a_host_path_of_roots_is_told_at_the_start_and_in_preflight(cluster):
    with manual.installed(cluster, volume="hostPath") as tenant:
        assert "cannot be written by user 65532 (Permission denied)" in manual.operator_log()
        answer = json.loads(tenant.cli("preflight", "--queue=bench", "--json").stdout)
        assert "the artifact volume cannot be written" in answer["notes"][0]
        done = tenant.cli("run", "--name=unkept", "--queue=bench", "--counts=1")
        assert "note: the artifact volume cannot be written" in done.stderr
        assert condition(tenant.get("unkept"), "ArtifactsStored")["reason"] == "VolumeUnwritable"
