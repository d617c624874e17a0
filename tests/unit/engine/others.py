"""Other people's work on the simulated cluster, and a run that observes it."""

from kueuebench.api import names
from tests.simulation.controller import condition, with_conditions
from tests.simulation.discovery import KUEUE_API


def send(cluster, name, duration=None, *, cpu=1, namespace="team", queue="bench", priority=None, **pod):
    """A Job. Without a duration it runs until it is deleted."""
    labels = {names.QUEUE_LABEL: queue} | ({names.PRIORITY_LABEL: priority} if priority else {})
    container = {
        "name": "work",
        "image": "secret-image",
        "command": ["secret-command"],
        "env": [{"name": "TOKEN", "value": "secret-value"}],
        "resources": {"requests": {"cpu": str(cpu)}},
    }
    annotations = {names.DURATION_ANNOTATION: f"{duration}s"} if duration else {}
    template = {"metadata": {"annotations": annotations}, "spec": {"containers": [container]} | pod}
    metadata = {"namespace": namespace, "name": name, "labels": labels}
    job = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata,
        "spec": {"suspend": True, "template": template},
    }
    return cluster.store.create("jobs", job)


def workload_of(cluster, job):
    (workload,) = cluster.store.dependents("workloads", job)
    return workload


def bare(cluster, name, *, cpu=1, namespace="team", **spec):
    """A Workload with no job, which holds its quota until `finish`."""
    template = {"spec": {"containers": [{"name": "work", "resources": {"requests": {"cpu": str(cpu)}}}]}}
    spec = {"queueName": "bench", "podSets": [{"name": "main", "count": 1, "template": template}]} | spec
    metadata = {"namespace": namespace, "name": name}
    return cluster.store.create(
        "workloads", {"apiVersion": KUEUE_API, "kind": "Workload", "metadata": metadata, "spec": spec}
    )


def set_conditions(cluster, workload, *changed, **status):
    latest = cluster.store.get("workloads", workload["metadata"]["namespace"], workload["metadata"]["name"])
    cluster.store.patch("workloads", latest, {"status": {"conditions": with_conditions(latest, *changed)} | status})


def finish(cluster, workload, reason="Succeeded", message=""):
    set_conditions(cluster, workload, condition("Finished", True, reason, message))


def force_admission(cluster, workload, cpu=1, cluster_queue="bench-team"):
    """What a faulty Kueue would do, whatever the quota and the order."""
    assignment = {"name": "main", "count": 1, "flavors": {"cpu": "default"}, "resourceUsage": {"cpu": str(cpu)}}
    admitted = condition("QuotaReserved", True, "QuotaReserved"), condition("Admitted", True, "Admitted")
    set_conditions(
        cluster, workload, *admitted, admission={"clusterQueue": cluster_queue, "podSetAssignments": [assignment]}
    )


def allow(cluster, namespace, allowed="team"):
    runner = cluster.store.get("serviceaccounts", namespace, names.RUNNER)
    cluster.store.patch(
        "serviceaccounts", runner, {"metadata": {"annotations": {names.ALLOW_FROM_ANNOTATION: allowed}}}
    )


def apply(operator, window, scenario=None, **spec):
    """With no queue, no job and no timeout. A field with no value counts as absent."""
    spec = {"queueName": None, "job": None} | spec
    return operator.apply({"type": "observe", "window": window} | (scenario or {}), **spec)


async def observing(operator, window, scenario=None, **spec):
    run = apply(operator, window, scenario, **spec)
    await run.reaches("Measuring")
    return run


def row(run, name):
    """Of jobs.parquet, by the name of the Job or of the bare Workload."""
    wanted = (f"/job-{name}-", f"/{name}@")
    (found,) = (each for each in run.rows("jobs") if any(part in each["job"] for part in wanted))
    return found


def outcomes(run):
    return {check["name"]: check["outcome"] for check in run.status["checks"]}
