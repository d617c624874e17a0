"""Scenarios that each provoke one cause of delay, and take the change that its finding recommends.

All start together, which can cost each Job some seconds on 2 cores. So each provokes a wait that is well beyond that.
"""

from tests.e2e.harness import result

RACK = "example.com/rack"


def jobs(name, count, cpu, duration, queue="a", **more):
    job = {"cpu": cpu, "duration": duration} | more.pop("job", {})
    return {"name": name, "queue": queue, "count": count, "job": job} | more


def queue(name, cpu, **more):
    return {"name": name, "quota": {"cpu": cpu}} | more


def mix(queues, *classes, kind="Workload", **more):
    """The class `subject` is the one whose wait is looked at."""
    return {"type": "mix", "workloadKind": kind, "queues": queues, "classes": list(classes)} | more


def backlog(*queues):
    return mix(list(queues), jobs("subject", 6, 1, "3s"))


def own_quota(fixed):
    return backlog(queue("a", 6 if fixed else 1))


def cohort_quota(fixed):
    return backlog(queue("a", 5 if fixed else 0, cohort="c"), queue("b", 1, cohort="c"))


def borrowing_limit(fixed):
    return backlog(queue("a", 0, cohort="c", borrowingLimit={"cpu": 6 if fixed else 1}), queue("b", 6, cohort="c"))


def lending_limit(fixed):
    return backlog(queue("a", 0, cohort="c"), queue("b", 6, cohort="c", lendingLimit={"cpu": 6 if fixed else 1}))


def lent_quota(fixed):
    owner = queue("a", 2, cohort="c", preemption={"reclaimWithinCohort": "Any" if fixed else "Never"})
    borrower = jobs("borrower", 1, 2, "16s", "b", background=True)
    return mix([owner, queue("b", 0, cohort="c")], borrower, jobs("subject", 2, 1, "1s", waitFor="borrower"))


def _behind_a_head(queue_of_subject):
    return (
        jobs("holder", 1, 3, "16s", background=True),
        jobs("wide", 1, 4, "1s", waitFor="holder", background=True),
        jobs("subject", 2, "500m", "500ms", queue_of_subject, waitFor="wide", startAfter="1100ms"),
    )


def own_head(fixed):
    return mix([queue("a", 4, strategy="BestEffortFIFO" if fixed else "StrictFIFO")], *_behind_a_head("a"))


def siblings_head(fixed):
    policy = {"reclaimWithinCohort": "Any" if fixed else "Never"}
    queues = [queue("a", 4, cohort="c", strategy="StrictFIFO", preemption=policy), queue("b", 0, cohort="c")]
    return mix(queues, *_behind_a_head("b"))


def slow_victims(fixed):
    limit = {"lendingLimit": {"cpu": 1}} if fixed else {}
    owner = queue("a", 2, cohort="c", preemption={"reclaimWithinCohort": "Any"}, **limit)
    borrowers = jobs("borrower", 2, 1, "30s", "b", background=True, job={"stopDelay": "9s"})
    return mix([owner, queue("b", 0, cohort="c")], borrowers, jobs("subject", 1, 1, "1s", waitFor="borrower"))


TWO_RACKS = {
    "flavors": [{"name": "two", "nodeLabels": {"pool": "two"}, "topologyName": "racks"}],
    "topologies": [{"name": "racks", "levels": [{"nodeLabel": RACK}, {"nodeLabel": "kubernetes.io/hostname"}]}],
}


def queue_on_two_racks(name, cohort=None):
    quota = {"name": "cpu", "nominalQuota": 9} | ({"lendingLimit": 0} if cohort else {})
    group = {"coveredResources": ["cpu"], "flavors": [{"name": "two", "resources": [quota]}]}
    return {"name": name, "resourceGroups": [group]} | ({"cohort": cohort} if cohort else {})


def nodes_left_by_another_cohort(fixed):
    """Only the end of a Job in its own queue makes Kueue look at the subject again."""
    return mix(
        [queue_on_two_racks(name, "c" if fixed else None) for name in "ab"],
        jobs("holder", 1, "1600m", "1500ms", "b", job={"pods": 2}),
        jobs("subject", 1, 2, "1s", waitFor="holder"),
        jobs("late", 1, "100m", "100ms", waitFor="holder", startAfter="12s"),
        **TWO_RACKS,
    )


def one_rack(fixed):
    """A holder in each of two racks leaves room for one pod there."""
    holders = jobs("holder", 2, "1600m", "14s", background=True)
    asked = {"pods": 2, "topology": {"preferred" if fixed else "required": RACK}}
    return mix(
        [queue_on_two_racks("a")], holders, jobs("subject", 1, 1, "1s", waitFor="holder", job=asked), **TWO_RACKS
    )


def too_few_nodes(fixed):
    """Half wait for quota, but the node holds only one of the two that it admits."""
    selector = {"nodeSelector": {"pool": "large" if fixed else "tight"}}
    return mix([queue("a", 4 if fixed else 2)], jobs("subject", 4, 1, "5s", job=selector), kind="Job")


def victims_on_the_node(fixed):
    selector = {"nodeSelector": {"pool": "large" if fixed else "full"}}
    return mix(
        [queue("a", 1, preemption={"withinClusterQueue": "LowerPriority"})],
        jobs("victim", 1, 1, "30s", background=True, job=selector | {"stopDelay": "9s"}),
        jobs("subject", 1, 1, "1s", waitFor="victim", job=selector | {"priorityClassName": "high"}),
        kind="Job",
    )


def burst(count, kind="Job", **job):
    on_large_nodes = {"nodeSelector": {"pool": "large"}} | job
    return mix([queue("a", 1000)], jobs("subject", count, "100m", "1s", job=on_large_nodes), kind=kind)


def finding_for(run, job_class="subject"):
    assert run["status"].get("findings"), run["status"]
    by_class = {each.get("className"): each for each in reversed(run["status"]["findings"])}
    return by_class.get(job_class) or by_class[None]


def delay(run, job_class="subject"):
    """The longest that a Job of the class took to start, in seconds."""
    found = result(run)
    figures = next((each for each in found.get("classes", []) if each["name"] == job_class), found)
    return (figures.get("startLatency") or figures["admissionLatency"])["maxMilliseconds"] / 1000
