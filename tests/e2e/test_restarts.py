"""The operator is killed, stopped or doubled, and every run still ends with each Job counted once."""

import os
import random
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest
import yaml

from tests.e2e.harness import TERMINAL, assert_passed, condition, eventually
from tests.e2e.test_scenarios import temporary_objects

QUEUES = [{"name": "q", "quota": {"cpu": 2}}]
SCENARIOS = [
    {"type": "control", "name": "first", "counts": [2]},
    {"type": "backlog", "name": "second", "counts": [4], "queues": QUEUES, "job": {"cpu": 1, "duration": "2s"}},
]


def kill_and_restart(cluster, number=signal.SIGKILL):
    os.kill(cluster.pid("operator"), number)
    cluster.sandbox.restart("operator")


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_whole(cluster, name):
    platform = cluster.platform
    assert_passed(run := platform.wait(name))
    assert [(r["submitted"], r["admitted"], r["completed"]) for r in run["status"]["results"]] == [(2, 2, 2), (4, 4, 4)]
    jobs, attempts = platform.rows(run, "jobs"), platform.record(run)["attempts"]
    assert len({row["job"] for row in jobs}) == len(jobs) == 6
    assert Counter(attempt["step"] for attempt in attempts if attempt["state"] == "Finished") == {0: 1, 1: 1}
    assert not platform.leftovers() and not temporary_objects(cluster)
    eventually(lambda: not platform.get(name)["metadata"].get("finalizers"))
    assert {path.name for path in platform.folder(run).iterdir()} == {a["name"] for a in run["status"]["artifacts"]}
    return run, attempts


def in_second_scenario(cluster):
    selector = "kueuebench.io/scenario=second"
    eventually(lambda: cluster.admin.items(cluster.platform.pods, labelSelector=selector), every=0.05)


@pytest.mark.parametrize(
    ("number", "state"),
    [(signal.SIGKILL, "Crashed"), pytest.param(signal.SIGTERM, "Interrupted", marks=pytest.mark.faults)],
)
def test_finished_steps_are_kept_and_the_interrupted_one_is_repeated(cluster, number, state):
    name = cluster.platform.start(*SCENARIOS)
    in_second_scenario(cluster)
    if number == signal.SIGKILL:  # it loses the rows that are not on the volume
        parts = cluster.platform.folder(cluster.platform.get(name)) / "parts"
        eventually(lambda: list(parts.glob("events.parquet-000001-*")), every=0.05)
    kill_and_restart(cluster, number)
    run, attempts = assert_whole(cluster, name)
    assert [(a["step"], a["attempt"], a["state"]) for a in attempts] == [
        (0, 1, "Finished"),
        (1, 1, state),
        (1, 2, "Finished"),
    ]
    sent = Counter(
        (row["scenario"], row["attempt"]) for row in cluster.platform.rows(run, "events") if row["event"] == "submitted"
    )
    assert sent == {("first", 1): 2, ("second", 1): 4, ("second", 2): 4}


def test_a_run_deleted_while_no_operator_runs_is_cleaned_up_by_the_next(cluster):
    name = cluster.platform.start(*SCENARIOS)
    in_second_scenario(cluster)
    os.kill(cluster.pid("operator"), signal.SIGKILL)
    run = cluster.platform.api.delete(f"{cluster.platform.runs}/{name}")
    cluster.sandbox.restart("operator")
    eventually(lambda: cluster.platform.get(name) is None)
    assert (
        not cluster.platform.leftovers()
        and not temporary_objects(cluster)
        and not cluster.platform.folder(run).exists()
    )


@pytest.mark.parametrize("victim", ["recorder", "controller"])
def test_neither_process_outlives_the_other(cluster, victim):
    recorder, controller = processes = cluster.processes("operator")
    try:
        (recorder if victim == "recorder" else controller).kill()
        eventually(lambda: all(map(has_ended, processes)))
    finally:
        cluster.sandbox.restart("operator")


def test_the_recorder_loads_no_library_for_analysis(cluster):
    recorder, controller = (
        {Path(mapping.path).name.partition(".")[0] for mapping in process.memory_maps()}
        for process in cluster.processes("operator")
    )
    assert "libarrow" in controller - recorder


def test_a_second_operator_waits_for_the_lease(cluster, tenant, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    settings = yaml.safe_load(cluster.sandbox.settings_file.read_text()) | {"listen": {"port": port}}
    (tmp_path / "settings.yaml").write_text(yaml.safe_dump(settings))
    command = [
        sys.executable,
        "-m",
        "kueuebench",
        "operator",
        "--kubeconfig",
        cluster.sandbox.operator_kubeconfig,
        "--config",
        tmp_path / "settings.yaml",
    ]
    log = tmp_path / "log"
    with log.open("w") as output, subprocess.Popen(command, stderr=output) as second:
        try:
            eventually(lambda: "Another operator holds the Lease" in log.read_text())
            assert_passed(tenant.run({"type": "control", "counts": [1]}, name="by-first"))
            cluster.sandbox.stop("operator")
            assert_passed(tenant.run({"type": "control", "counts": [1]}, name="by-second"))
        finally:
            second.terminate()
            code = second.wait(30)
            cluster.sandbox.restart("operator")
    assert code == 0 and "by-second" in log.read_text() and "by-first" not in log.read_text()


def _has_file(name):
    return lambda cluster, run: (cluster.platform.folder(run) / name).exists()


MOMENTS = {
    "preflight": lambda cluster, run: run["metadata"].get("finalizers"),
    "planned": _has_file("parts/checkpoint.json"),
    "sending": lambda cluster, run: cluster.admin.items(cluster.platform.jobs),
    "making queues": lambda cluster, run: temporary_objects(cluster),
    "tearing down": lambda cluster, run: (
        (path := cluster.platform.folder(run) / "parts/checkpoint.json").exists()
        and path.read_text().count('"state": "Finished"') == 2
    ),
    "collecting": _has_file("events.parquet"),
    "before the last status": _has_file("run.json"),
}


@pytest.mark.faults
@pytest.mark.parametrize("moment", MOMENTS)
def test_a_kill_in_each_phase(cluster, moment):
    name = cluster.platform.start(*SCENARIOS)
    eventually(lambda: MOMENTS[moment](cluster, cluster.platform.get(name)), every=0.005)
    kill_and_restart(cluster)
    assert len(assert_whole(cluster, name)[1]) <= 3


@pytest.mark.faults
def test_a_kill_while_waiting_keeps_the_order_of_turns(cluster):
    platform = cluster.platform
    first = platform.start({"type": "control", "counts": [2], "job": {"duration": "8s"}})
    platform.wait_for_running_pods(2)
    second = platform.start(*SCENARIOS)
    platform.wait(second, lambda run: condition(run, "Reconciling").get("reason") == "WaitingForTurn")
    kill_and_restart(cluster)
    later, _ = assert_whole(cluster, second)
    assert_passed(earlier := platform.wait(first))
    assert earlier["status"]["finishedAt"] <= later["status"]["finishedAt"]


@pytest.mark.faults
def test_kills_at_20_seeded_random_moments(cluster):
    dice, kills = random.Random(2024), 0
    while kills < 20:
        name, here = cluster.platform.start(*SCENARIOS), 0
        while here < 3 and kills < 20:
            time.sleep(dice.uniform(0, 12))
            if cluster.platform.get(name)["status"].get("phase") in TERMINAL:
                break
            kill_and_restart(cluster)
            here, kills = here + 1, kills + 1
        assert len(assert_whole(cluster, name)[1]) <= 2 + here
