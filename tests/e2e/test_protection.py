"""The platform's limits, and what keeps a run from harming real work."""

from contextlib import contextmanager

from tests.e2e.harness import KUEUE, assert_passed, condition, eventually, result
from tests.e2e.test_preflight import assert_refused

ADMISSION = "/apis/admissionregistration.k8s.io/v1"
CONTROL = {"type": "control", "counts": [2]}
LONG = {"type": "control", "counts": [2], "job": {"duration": "10m"}}


@contextmanager
def policy(cluster, tenant, rule, expression, message):
    """A real admission policy on one namespace. Gives once the apiserver has had time to load it."""
    name = tenant.namespace
    match = {
        "resourceRules": [rule | {"apiVersions": ["v1"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
    }
    spec = {
        "matchConstraints": match,
        "validations": [{"expression": expression, "message": message, "reason": "Forbidden"}],
    }
    cluster.admin.create(f"{ADMISSION}/validatingadmissionpolicies", "ValidatingAdmissionPolicy", name, spec=spec)
    binding = {"policyName": name, "validationActions": ["Deny"]}
    cluster.admin.create(
        f"{ADMISSION}/validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding", name, spec=binding
    )
    try:
        yield
    finally:
        cluster.admin.delete(f"{ADMISSION}/validatingadmissionpolicybindings/{name}")


def test_a_namespaces_own_limits_apply_without_a_restart(cluster, tenant):
    limits = {
        "podsPerRun": 3,
        "jobResources": {"cpu": "150m"},
        "jobDuration": "2s",
        "runDuration": "5m",
        "allowedPriorityClasses": ["low"],
    }
    with cluster.limits(tenant, **limits):
        run = tenant.run(CONTROL, job={"pods": 2, "duration": "3s", "priorityClassName": "high"}, timeout="6m")
    assert_refused(
        tenant,
        run,
        "LimitExceeded",
        "podsPerRun of 3",
        "jobResources.cpu of 150m",
        "jobDuration of 2s",
        "runDuration of 5m",
        "allowedPriorityClasses",
    )
    with cluster.limits(tenant, artifactBytes="1Ki"):
        assert_refused(tenant, tenant.run(CONTROL), "LimitExceeded", "artifactBytes of 1Ki")


def test_concurrent_runs_are_limited(cluster, tenant):
    queues = cluster.admin.get(tenant.cluster_queue)["spec"]
    cluster.admin.create(f"{KUEUE}/clusterqueues", "ClusterQueue", f"{tenant.namespace}-2", spec=queues)
    cluster.admin.create(tenant.local_queues, "LocalQueue", "second", spec={"clusterQueue": f"{tenant.namespace}-2"})
    with cluster.limits(tenant, concurrentRuns=1):
        first = tenant.start(LONG)
        tenant.wait_for_running_pods(2)
        refused = tenant.run(CONTROL, queueName="second")
    assert "concurrentRuns of 1" in condition(refused, "PreflightPassed")["message"]
    tenant.cancel(first)
    tenant.wait(first)


def test_a_burst_is_held_to_the_namespaces_rate(cluster, tenant):
    with cluster.limits(tenant, jobsPerSecond=2):
        run = tenant.run({"type": "control", "counts": [9]})
    sent = sorted(row["submitted_at"] for row in tenant.rows(run, "jobs"))
    assert (sent[-1] - sent[0]).total_seconds() >= 3.9
    assert run["status"]["findings"][0]["cause"] == "Generator"


def test_a_limited_burst_does_not_hold_up_a_paced_class(cluster, tenant):
    classes = [{"name": "burst", "count": 8}, {"name": "paced", "count": 3, "arrivals": {"perSecond": 1}}]
    with cluster.limits(tenant, jobsPerSecond=3):
        assert_passed(tenant.run({"type": "mix", "classes": classes}))


def test_a_shared_queue_gives_a_quarter_and_no_priority_that_evicts(cluster):
    owner = cluster.tenant(quota={"cpu": 2, "memory": "64Gi"})
    guest = cluster.tenant(cluster_queue=owner.namespace)
    assert_refused(
        guest,
        guest.run({"type": "control", "counts": [6]}),
        "SharedQuota",
        "sharedQuotaShare of 25% allows 500m",
        "manifests/tenant",
    )
    assert_refused(
        guest, guest.run(CONTROL, job={"priorityClassName": "high"}), "CouldPreemptOthers", "high", "manifests/tenant"
    )
    assert "counts stop at 5" in guest.cli("preflight", "--queue", "bench").stdout
    with cluster.limits(guest, sharedQuotaShare="100%", preemptOthers=True):
        assert guest.cli("preflight", "--queue", "bench", "--scenario", "preemption").returncode == 0


def test_a_pod_priority_class_below_0_rules_out_a_shared_queue(cluster):
    guest = cluster.tenant(cluster_queue=cluster.tenant().namespace)
    classes = "/apis/scheduling.k8s.io/v1/priorityclasses"
    cluster.admin.create(classes, "PriorityClass", "scavenger", value=-1_000_000)
    try:
        assert_refused(guest, guest.run(CONTROL), "CouldPreemptOthers", "pod PriorityClass")
    finally:
        cluster.admin.delete(f"{classes}/scavenger")


def test_a_run_that_preempts_someone_elses_workload_stops(tenant):
    tenant.other_job("real-work", cpu="4")
    tenant.wait_for_running_pods()
    run = tenant.run(LONG, job={"priorityClassName": "high"})
    assert (run["status"]["phase"], condition(run, "Stalled")["reason"]) == ("Failed", "PreemptedOthers")
    assert "real-work" not in str([run["status"], tenant.record(run), tenant.rows(run, "events")])
    assert [name for name in tenant.leftovers() if "real-work" not in name] == []


def test_pods_that_a_policy_rejects_end_the_run_with_its_message(cluster, tenant):
    rule = {"apiGroups": [""], "resources": ["pods"], "operations": ["CREATE"]}
    with policy(cluster, tenant, rule, "false", "images must come from our registry"):
        pod = {"metadata": {"name": "p"}, "spec": tenant.other_job("probe", queue="none")["spec"]["template"]["spec"]}
        eventually(lambda: "our registry" in tenant.api.send("POST", tenant.pods, pod, params={"dryRun": "All"}).text)
        tenant.api.delete(f"{tenant.jobs}/probe")
        run = tenant.run(CONTROL)
    stalled = condition(run, "Stalled")
    assert stalled["reason"] == "PodsRejected" and "images must come from our registry" in stalled["message"]
    assert not tenant.leftovers()
    eventually(lambda: cluster.admin.get(tenant.cluster_queue)["status"]["reservingWorkloads"] == 0)


def test_refused_deletes_are_told_and_the_owner_reference_removes_the_rest(cluster, tenant):
    """As in a cordoned Capsule tenant, whose webhook refuses the runner."""
    rule = {"apiGroups": ["batch"], "resources": ["jobs"], "operations": ["DELETE"]}
    name = tenant.start(LONG)
    with policy(
        cluster, tenant, rule, f"!request.userInfo.username.contains('{tenant.namespace}')", "tenant is cordoned"
    ):
        job = tenant.wait_for_running_pods(2)[0]["metadata"]["ownerReferences"][0]["name"]
        eventually(
            lambda: tenant.api.send("DELETE", f"{tenant.jobs}/{job}", params={"dryRun": "All"}).status_code == 403
        )
        tenant.cancel(name)
        run = tenant.wait(name)
        left = condition(run, "CleanedUp")
        assert left["status"] == "False" and "2 jobs" in left["message"] and "tenant is cordoned" in left["message"]
        assert result(run)["admitted"] == 2
        tenant.api.delete(f"{tenant.runs}/{name}")
        eventually(lambda: not tenant.leftovers())


def test_one_switch_pauses_all_runs_and_the_step_is_repeated(cluster, tenant):
    other = cluster.tenant()
    running = tenant.start({"type": "control", "counts": [2], "job": {"duration": "6s"}})
    tenant.wait_for_running_pods(2)
    with cluster.settings(paused=True):
        pending = other.start(CONTROL)
        for owner, name in ((tenant, running), (other, pending)):
            owner.wait(name, lambda run: condition(run, "Reconciling").get("reason") == "Paused")
            assert not owner.leftovers()
    assert_passed(run := tenant.wait(running))
    assert_passed(other.wait(pending))
    assert [row["attempt"] for row in tenant.rows(run, "jobs")] == [2, 2]


def test_the_brake_ends_a_run_on_sustained_apiserver_latency(cluster, tenant):
    """The line is set below what the real apiserver can do."""
    brake = {"apiserverP95": "1ms", "sustainedFor": "2s"}
    with cluster.settings(scrapeInterval="1s", namespaces={tenant.namespace: {"brake": brake}}):
        run = tenant.run({"type": "control", "counts": [200], "arrivals": {"perSecond": 2}})
    assert (run["status"]["phase"], condition(run, "Stalled")["reason"]) == ("Failed", "Braked")
    assert 0 < result(run)["submitted"] < 200 and not tenant.leftovers()


def test_files_past_their_retention_and_of_runs_that_are_gone_are_swept(cluster, tenant):
    run = tenant.run({"type": "control", "counts": [1]})
    orphan = tenant.folder(run).with_name("00000000-0000-0000-0000-000000000000")
    orphan.mkdir()
    with cluster.limits(tenant, artifactRetention="1ms"):
        cluster.sandbox.restart("operator")
        eventually(lambda: not tenant.folder(run).exists() and not orphan.exists())
    expired = tenant.get(run["metadata"]["name"])
    assert (
        condition(expired, "ArtifactsStored")["reason"] == "Expired"
        and expired["status"]["results"] == run["status"]["results"]
    )
