"""Several teams, stages and every workload kind, on a sandbox with fair sharing, plain pods and JobSet's controller."""

import json
import os
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import pytest
import yaml

from kueuebench.api import units
from kueuebench.sandbox import Options, Sandbox
from kueuebench.setups import nodes, reading
from tests import kueue_perf
from tests.e2e.harness import KUEUE, Cluster, Tenant, assert_passed, check, cli, condition, eventually, result
from tests.e2e.how_to import ROOT
from tests.e2e.witness import Witness

CASES = ROOT.parent / "shared/cases"
ALLOW_FROM = "kueuebench.io/allow-from"
JOBSETS = "/apis/jobset.x-k8s.io/v1alpha2"
needs_shared = pytest.mark.skipif(not CASES.exists(), reason="../shared is absent")


@pytest.fixture(scope="module")
def teams(tmp_path_factory):
    """KUEUEBENCH_TEST_TEAMS names one that is already up with this set-up."""
    if folder := os.environ.get("KUEUEBENCH_TEST_TEAMS"):
        yield Cluster(Sandbox(Path(folder)))
        return
    sandbox = Sandbox(tmp_path_factory.mktemp("teams"))
    sandbox.up(Options(setup=(*CASES.glob("research-cluster"), ROOT / "manifests/setups/teams")), print)
    Cluster(sandbox).ignore_the_host()
    yield Cluster(sandbox)
    sandbox.down(grace=0)


def start_file(teams, file):
    return teams.platform.start(**({"job": None, "queueName": None} | yaml.safe_load(file.read_text())["spec"]))


def in_namespace(teams, namespace):
    return Tenant(teams, namespace, teams.sandbox.kubeconfig)


def by_name(entries):
    return {entry["name"]: entry for entry in entries}


def cpu_use(found, queue):
    (use,) = (use for use in by_name(found["queues"])[queue]["resources"] if use["resource"] == "cpu")
    return {key: float(units.quantity(value)) for key, value in use.items() if key not in ("flavor", "resource")}


def allow(tenant, namespaces):
    runner = f"/api/v1/namespaces/{tenant.namespace}/serviceaccounts/benchmark-runner"
    tenant.api.patch(runner, {"metadata": {"annotations": {ALLOW_FROM: namespaces}}})


@pytest.fixture(scope="module")
def cases(teams):
    """The slowest waits for a minute and does nothing meanwhile, so they are applied first and read last."""
    files = ("slow-victims.yaml", "research-cluster.run.yaml")
    return {name: start_file(teams, CASES / name) for name in files if CASES.exists()}


def test_a_team_gets_its_quota_back(teams, cases, tmp_path):
    vision, speech = in_namespace(teams, "vision"), in_namespace(teams, "speech")
    with Witness(speech) as witness:
        name = start_file(teams, ROOT / "manifests/examples/reclaim.yaml")
        job = eventually(lambda: speech.api.items(speech.jobs))[0]
        run = teams.platform.wait(name)
    assert_passed(run)
    assert "ownerReferences" not in job["metadata"] and not vision.leftovers() and not speech.leftovers()
    assert check(run, "ScenarioHappened")["message"] == "vision reclaimed its quota from 2 Jobs of speech"
    found = result(run)
    assert (found["submitted"], found["completed"], found["completionRatioBasisPoints"]) == (10, 2, 10_000)
    assert found["preemptions"] == len(witness.victims()) == 2
    assert witness.peak_cpus() == cpu_use(found, "speech")["peakUsed"] == 16
    assert cpu_use(found, "speech")["peakBorrowed"] == 12 and cpu_use(found, "vision")["peakUsed"] == 4
    assert 0 < cpu_use(found, "vision")["lent"] <= 4.001 - cpu_use(found, "vision")["used"]
    assert found["timeToReclaim"]["maxMilliseconds"] <= found["admissionLatency"]["maxMilliseconds"]
    assert found["netQuotaUtilisationBasisPoints"] < found["quotaUtilisationBasisPoints"]
    assert run["status"]["progress"]["summary"] == "2/2"
    jobs = teams.platform.rows(run, "jobs")
    assert {(job["class"], job["namespace"], job["flavor"], *job["requests"]) for job in jobs} == {
        (team, team, "default", ("cpu", 2000)) for team in ("speech", "vision")
    }
    assert all(job["started_at"] > job["submitted_at"] for job in jobs)
    folder = shutil.copytree(teams.platform.folder(run), tmp_path / "run")
    assert "are those in run.json" in cli("report", folder, "--recompute").stdout
    page = (folder / "report.html").read_text()
    assert "speech (background)" in page and "Mean lent" in page and "cpu=2000" in (folder / "jobs.csv").read_text()


@pytest.fixture(scope="module")
def without_preemption(teams):
    """Here a freed place goes to whoever Kueue looks at first, so the way of sending could decide the shares."""
    queues = [
        {"name": n, "cohort": "c", "quota": {"cpu": 0}, "fairSharing": {"weight": w}} for n, w in (("a", 1), ("b", 3))
    ]
    scenario = {
        "name": "shares",
        "type": "fairShare",
        "window": "20s",
        "workloadKind": "Workload",
        "queues": [*queues, {"name": "idle", "cohort": "c", "quota": {"cpu": 8}}],
        "classes": [{"name": "a", "queue": "a"}, {"name": "b", "queue": "b"}],
    }
    return teams.platform.start(scenario, job={"cpu": 1, "vary": {"duration": {"min": "3s", "max": "9s"}}})


def plain_shares(jobs, since, until):
    held = Counter()
    for job in (job for job in jobs if job["quota_reserved_at"]):
        end = job["finished_at"].timestamp() if job["outcome"] == "completed" else until
        held[job["class"]] += max(0, min(end, until) - max(job["quota_reserved_at"].timestamp(), since))
    return {name: 10_000 * seconds / held.total() for name, seconds in held.items()}


def test_shares_follow_the_weights(teams, without_preemption):
    name = start_file(teams, ROOT / "manifests/examples/fair-share.yaml")
    run = teams.platform.wait(without_preemption)
    assert_passed(run)
    # Places that come free together go by turns, so here b's share is Kueue's luck, between a half and its due.
    # What is ours is that the backlog stood before the window, and that the share is the one that b held.
    until = teams.platform.record(run)["attempts"][0]["endedAt"] / 1e6
    jobs, b = teams.platform.rows(run, "jobs"), by_name(result(run)["classes"])["b"]
    assert max(job["workload_created_at"].timestamp() for job in jobs) < until - 20
    assert b["shareBasisPoints"] == pytest.approx(plain_shares(jobs, until - 20, until)["b"], abs=1)
    assert b["shareBasisPoints"] > 5000 and b["shareDueBasisPoints"] == pytest.approx(7500, abs=10)
    assert result(run)["scarcestResource"] == "cpu" and "no cpu of their own" in str(result(run)["omitted"])

    run = teams.platform.wait(name)
    assert_passed(run)
    classes = by_name(result(run)["classes"])
    for name, due in (("vision", 10 / 16), ("speech", 6 / 16)):
        assert classes[name]["shareDueBasisPoints"] == pytest.approx(due * 10_000, abs=10)
        assert classes[name]["shareBasisPoints"] == pytest.approx(due * 10_000, abs=10_000 / 16)
    assert by_name(result(run)["queues"])["vision"]["weightShareBasisPoints"] == 7500


@pytest.mark.parametrize(("kind", "pods"), [("Pod", 1), ("Pod", 2), ("JobSet", 2)])
def test_a_kind_agrees_with_a_witness_under_preemption(teams, kind, pods):
    tenant = teams.tenant(quota={"cpu": 2 * pods})
    job = {"cpu": 1, "pods": pods, "duration": "4s", "stopDelay": "1s"}
    classes = [
        {"name": "low", "count": 2, "job": job | {"priorityClassName": "low"}},
        {"name": "high", "count": 1, "waitFor": "low", "job": job | {"priorityClassName": "high", "duration": "1s"}},
    ]
    with Witness(tenant, pods=True) as witness:
        run = tenant.run({"type": "mix", "workloadKind": kind, "classes": classes})
    assert_passed(run)
    events = tenant.rows(run, "events")
    admitted = [(e["workload_uid"], e["resource_version"]) for e in events if e["event"] == "admitted"]
    assert admitted == witness.admitted_versions() and len(admitted) >= 4
    assert [e["workload_uid"] for e in events if e["event"] == "preempted"] == witness.victims() != []
    endings = {e["pod"]: e["reason"] for e in events if e["event"] == "pod_finished"}
    assert {pod for pod, reason in endings.items() if reason == "Succeeded"} == witness.pods_in("Succeeded")
    assert {pod for pod, reason in endings.items() if reason == "Evicted"} == witness.pods_in("Failed")
    assert Counter(endings.values()) == {"Succeeded": 3 * pods, "Evicted": pods}
    found = result(run)
    assert (found["completed"], found["preemptions"]) == (3, 1) and witness.peak_cpus() == 2 * pods
    assert found["preemptionCost"]["timeToStop"]["maxMilliseconds"] >= 900
    assert found["startLatency"]["maxMilliseconds"] > found["admissionLatency"]["p50Milliseconds"]
    ungated = [(e["pod"], e["resource_version"]) for e in events if e["event"] == "pod_ungated"]
    assert ungated == witness.ungatings() and ("gateRemoval" in found) == bool(ungated) == (kind == "Pod")
    assert not tenant.leftovers() and not teams.admin.items(f"{JOBSETS}/namespaces/{tenant.namespace}/jobsets")


def test_a_pod_group_that_fails_or_never_starts_frees_its_quota_and_is_removed(teams):
    tenant = teams.tenant(quota={"cpu": 2, "memory": "1Gi"})
    classes = [
        {"name": "stuck", "count": 1, "background": True, "job": {"cpu": 9}},
        {"name": "starved", "count": 2, "waitFor": "stuck", "job": {"memory": "1Mi"}},
    ]
    run = tenant.run({"type": "mix", "workloadKind": "Pod", "classes": classes}, job={"cpu": 1, "pods": 2})
    assert (run["status"]["phase"], result(run)["failed"], result(run)["oomKilled"]) == ("Completed", 2, 2)
    assert condition(run, "CleanedUp")["status"] == "True" and not tenant.leftovers()


def test_jobs_that_ask_for_a_rack_get_one(teams):
    run = teams.platform.wait(start_file(teams, ROOT / "manifests/examples/racks.yaml"))
    assert_passed(run)
    racks = {
        n["metadata"]["name"]: n["metadata"]["labels"]["example.com/rack"] for n in teams.admin.items("/api/v1/nodes")
    }
    used = defaultdict(set)
    for event in teams.platform.rows(run, "events"):
        if event["event"] == "pod_scheduled":
            used[event["job"]].add(racks[event["node"]])
    assert [len(each) for each in used.values()] == [1] * 6
    jobs = teams.platform.rows(run, "jobs")
    assert {job["pods"] for job in jobs} == {2, 4} and len({job["duration_milliseconds"] for job in jobs}) == 6
    ((use,),) = (queue["resources"] for queue in result(run)["queues"])
    assert (use["flavor"], result(run)["scarcestResource"]) == ("racked", "nvidia.com/gpu") and use[
        "peakBorrowed"
    ] != "0"
    assert result(run)["timeSplit"]["ungatingMilliseconds"] > 0 and "gateRemoval" in result(run)
    prefix = f"kb-{run['metadata']['uid'].replace('-', '')[:12]}"
    for plural in ("clusterqueues", "cohorts", "resourceflavors", "topologies"):
        assert prefix not in json.dumps(teams.admin.items(f"{KUEUE}/{plural}"))


def test_kueues_topology_generator_runs_on_the_nodes_that_it_prints(teams, tmp_path):
    generator = yaml.safe_load((kueue_perf.configs() / "tas/generator.yaml").read_text())
    (cohort,) = generator["cohorts"]
    cohort["count"] = cohort["queuesSets"][0]["count"] = 1
    for workloads in cohort["queuesSets"][0]["workloadsSets"]:
        workloads["count"] = 1
    for level, count in zip(generator["topology"]["levels"], (1, 2, 2), strict=True):
        level["count"] = count
    (tmp_path / "generator.yaml").write_text(yaml.safe_dump(generator))
    imported = cli("import", "kueue-perf", tmp_path / "generator.yaml", "--node-pools", tmp_path / "nodes.yaml")
    (tmp_path / "run.yaml").write_text(imported.stdout)
    refused = teams.platform.wait(start_file(teams, tmp_path / "run.yaml"))
    assert "no node with its flavor's labels" in condition(refused, "Stalled")["message"]

    for node in nodes.given(reading.read([tmp_path / "nodes.yaml"])):
        teams.admin.call("POST", "/api/v1/nodes", node)
        eventually(lambda node=node: condition(teams.admin.get(f"/api/v1/nodes/{node['metadata']['name']}"), "Ready"))
    with Witness(teams.platform) as witness:
        run = teams.platform.wait(start_file(teams, tmp_path / "run.yaml"))
    for index in range(4):
        teams.admin.delete(f"/api/v1/nodes/tas-{index}")
    assert_passed(run)
    placed = [w for _, w in witness.objects("workloads") if "topologyAssignment" in json.dumps(w.get("status", {}))]
    assert len({w["metadata"]["name"] for w in placed}) == result(run)["completed"] == 9
    asked = {field for w in placed for field in w["spec"]["podSets"][0]["topologyRequest"]}
    assert asked == {"required", "preferred", "podSetSliceRequiredTopology", "podSetSliceSize"}


def test_a_job_of_the_users_own_is_sent_whole_and_never_stored(teams):
    tenant = teams.tenant()
    safe = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}

    def container(name, cpu, **more):
        image = "example.test/trainer:1"
        return {"name": name, "image": image, "resources": {"limits": {"cpu": cpu}}, "securityContext": safe} | more

    pod = {
        "restartPolicy": "Never",
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "initContainers": [container("proxy", "100m", restartPolicy="Always"), container("fetch", 1)],
        "containers": [
            container("train", "500m", env=[{"name": "TOKEN", "value": "hunter2"}]),
            container("log", "100m"),
        ],
        "volumes": [{"name": "scratch", "emptyDir": {}}],
    }
    template = {"metadata": {"annotations": {"kueuebench.io/duration": "300ms"}}, "spec": pod}
    tenant.api.create(tenant.jobs, "Job", "train", spec={"suspend": True, "parallelism": 2, "template": template})
    scenario = {"type": "control", "counts": [2]}
    refused = tenant.run(scenario, job={"from": "train"})
    assert "example.test/trainer:1 is not in allowedImages" in condition(refused, "Stalled")["message"]

    with teams.limits(tenant, allowedImages=["example.test/*"]), Witness(tenant, pods=True) as witness:
        run = tenant.run(scenario, job={"from": "train"})
    assert_passed(run)
    specs = [pod["spec"] for _, pod in witness.objects("pods")]
    assert all([c["name"] for c in spec["initContainers"]] == ["proxy", "fetch"] for spec in specs)
    assert "hunter2" in json.dumps(specs[0]) and specs[0]["volumes"][0]["name"] == "scratch"
    reserved = {e["usage"][0]["amount"] for e in tenant.rows(run, "events") if e["event"] == "quota_reserved"}
    jobs = tenant.rows(run, "jobs")
    assert {job["cpu_millicores"] for job in jobs} == reserved == {2200}
    assert {job["duration_milliseconds"] for job in jobs} == {None} and "overhead" not in result(run)
    assert "startLatency" in result(run) and "hunter2" not in json.dumps([run, tenant.record(run)])
    assert tenant.leftovers() == ["train"]


def abroad(host, **more):
    return {"type": "mix", "classes": [{"name": "guest", "count": 2, "namespace": host.namespace} | more]}


def test_a_tenant_gains_no_right_quota_or_data_in_another_namespace(teams):
    guest, host = teams.tenant(), teams.tenant()
    teams.admin.create(host.local_queues, "LocalQueue", "secret-project", spec={"clusterQueue": host.namespace})

    def refusal(scenario, **spec):
        stalled = condition(guest.run(scenario, **spec), "Stalled")
        return stalled["reason"], stalled["message"]

    nowhere = in_namespace(teams, "nowhere")
    allow(host, f"{guest.namespace}x, *")
    allow(guest, host.namespace)
    reason, message = refusal(abroad(host, queue="guessed"))
    assert reason == "NamespaceNotAllowed"
    assert message.replace(host.namespace, "nowhere") == refusal(abroad(nowhere, queue="guessed"))[1]

    allow(host, f"platform, {guest.namespace}")
    assert refusal(abroad(in_namespace(teams, "vision")))[0] == "NamespaceNotAllowed"
    assert refusal(abroad(host) | {"workloadKind": "Workload"})[0] == "RightMissing"
    with teams.limits(host, jobsPerRun=1, jobResources={"cpu": 1}):
        message = refusal(abroad(host, job={"cpu": 2}))[1]
    assert f"in namespace {host.namespace}, the run has at least 2 Jobs" in message and "jobResources.cpu" in message

    theirs = host.other_job("private-work", cpu=1)["metadata"]["name"]
    run = guest.run(abroad(host))
    assert_passed(run)
    stored = json.dumps([run, guest.record(run), guest.rows(run, "events"), guest.rows(run, "metrics")], default=str)
    assert theirs not in stored and "secret-project" not in stored
    assert all(theirs in name for name in host.leftovers()) and not guest.leftovers()
    assert guest.api.send("GET", host.jobs).status_code == 403


def test_what_is_abroad_is_removed_after_a_kill_even_if_the_run_is_forced_away(teams, cases):
    for name in cases.values():
        teams.platform.wait(name)
    guest, hosts = teams.tenant(), [teams.tenant(), teams.tenant()]
    names = []
    for host, kind in zip(hosts, ("Job", "Pod"), strict=True):
        allow(host, guest.namespace)
        names.append(guest.start(abroad(host, job={"pods": 2, "duration": "10m"}) | {"workloadKind": kind}))
        host.wait_for_running_pods(4)
    for process in teams.processes("operator"):
        process.kill()
    for name in names:
        guest.api.delete(f"{guest.runs}/{name}")
    guest.api.patch(f"{guest.runs}/{names[1]}", {"metadata": {"finalizers": None}})
    assert all(host.leftovers() for host in hosts)
    teams.sandbox.restart("operator")
    eventually(lambda: not any(host.leftovers() for host in hosts) and not guest.api.items(guest.runs))
    eventually(lambda: not list((teams.sandbox.artifacts / guest.namespace).iterdir()))


@needs_shared
def test_slow_victims_keep_their_quota_for_their_stop_delay(teams, cases):
    run = teams.platform.wait(cases["slow-victims.yaml"])
    assert_passed(run)
    at = {(e["job"], e["event"]): e["observed_at"] for e in teams.platform.rows(run, "events")}
    kept = [
        (at[job, "quota_released"] - time).total_seconds() for (job, event), time in at.items() if event == "preempted"
    ]
    assert len(kept) == 10 and min(kept) >= 2 and by_name(result(run)["classes"])["urgent"]["completed"] == 10


@needs_shared
def test_stuck_neighbours_run_and_give_kueues_writes(teams, cases):
    for name in cases.values():
        teams.platform.wait(name)
    with Witness(teams.platform) as witness:
        run = teams.platform.wait(start_file(teams, CASES / "stuck-neighbours.yaml"))
    assert_passed(run)
    classes, plane = by_name(result(run)["classes"]), result(run)["controlPlane"]
    assert (classes["quick"]["completed"], classes["stuck"]["submitted"], classes["stuck"]["admitted"]) == (100, 50, 0)
    assert plane["kueueWritesPerAdmissionThousandths"] == 10 * plane["kueueWrites"]
    # Each version of a Workload is its creation, a patch of ours, its removal, or a write of Kueue's.
    versions = len(list(witness.objects("workloads")))
    ours = teams.platform.record(run)["attempts"][0]["patches"]
    assert plane["kueueWrites"] >= versions - 150 - ours - 150 >= 100 and plane["eventWrites"] >= 100


@needs_shared
def test_the_research_cluster_reclaims_and_does_not_pass_once_that_is_off(teams, cases):
    run = teams.platform.wait(cases["research-cluster.run.yaml"])
    assert_passed(run)
    assert check(run, "ScenarioHappened")["message"].startswith("astro reclaimed its quota from 6 Jobs of bio")
    teams.admin.patch(f"{KUEUE}/clusterqueues/astro", {"spec": {"preemption": {"reclaimWithinCohort": "Never"}}})
    run = teams.platform.wait(start_file(teams, CASES / "research-cluster.run.yaml"))
    teams.admin.patch(f"{KUEUE}/clusterqueues/astro", {"spec": {"preemption": {"reclaimWithinCohort": "Any"}}})
    assert (
        run["status"]["verdict"] != "Passed" and "reclaimWithinCohort is Never" in condition(run, "Stalled")["message"]
    )
