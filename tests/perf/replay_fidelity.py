"""Workloads run in real time in many cohorts while a run observes them. The record is replayed, and the waits compared.

One race that goes the other way changes every later start of its cohort. So a class's mean is over several cohorts.
"""

import shutil
import tempfile
from pathlib import Path
from statistics import fmean

from kueuebench.api.log import SECOND
from kueuebench.replay.arm import Arm
from kueuebench.replay.session import Session
from kueuebench.setups import reading as setups
from kueuebench.traces import reading as traces
from tests.e2e.harness import TERMINAL, eventually
from tests.perf.common import benchmark_run, fresh_cluster, tell
from tests.replaying import queue, write_setup
from tests.soak.cases import kueue_object

STRATEGIES = {"strict": "StrictFIFO", "effort": "BestEffortFIFO"}
COHORTS = {f"{name}{number}": strategy for name, strategy in STRATEGIES.items() for number in range(8)}
SEED = 2
# Each class's team and priority, its Jobs, how many arrive in a second, and after how long the first does.
CLASSES = [
    ("a", "low", 24, 0.2, 0),
    ("a", "high", 14, 0.35, 45),
    ("b", "low", 16, 0.2, 70),
    ("b", "high", 14, 0.35, 110),
]


def objects():
    found = [kueue_object("WorkloadPriorityClass", name, value=value) for name, value in (("low", 1), ("high", 9))]
    preemption = {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}
    for cohort, strategy in COHORTS.items():
        for team in "ab":
            cluster_queue, local = queue(f"{cohort}-{team}", 8, cohortName=cohort, queueingStrategy=strategy)
            cluster_queue["spec"]["preemption"] = preemption
            found += [cluster_queue, local | {"metadata": {"name": f"{cohort}-{team}", "namespace": "platform"}}]
    return found


def load():
    classes = [
        {
            "name": f"{name}-{team}-{priority}",
            "queues": [f"{cohort}-{team}" for cohort in COHORTS if cohort.startswith(name)],
            "count": count,
            "startAfter": f"{after}s",
            "arrivals": {"perSecond": rate, "pattern": "Poisson"},
            "job": {
                "priorityClassName": priority,
                "vary": {
                    "seed": SEED,
                    "duration": {"min": "20s", "max": "50s"},
                    "cpu": {"values": [1, 2, 4]},
                },
            },
        }
        for name in STRATEGIES
        for team, priority, count, rate, after in CLASSES
    ]
    return benchmark_run(
        "load",
        {"name": "load", "type": "mix", "workloadKind": "Workload", "classes": classes},
        queueName="strict0-a",
        timeout="1h",
    )


def observe(setup, folder):
    with fresh_cluster(setup=(setup,)) as cluster:
        platform = cluster.platform

        def ended(name):
            return eventually(
                lambda: (run := platform.get(name))["status"].get("phase") in TERMINAL and run, 3600, every=2
            )

        watching = benchmark_run("watch", {"name": "watch", "type": "observe", "window": "1h"})
        del watching["spec"]["queueName"]
        cluster.admin.call("POST", platform.runs, watching)
        eventually(lambda: platform.get("watch").get("status", {}).get("phase") == "Running", 60)
        cluster.admin.call("POST", platform.runs, load())
        assert ended("load")["status"].get("results"), platform.get("load")["status"]
        cluster.admin.call("PATCH", f"{platform.runs}/watch", {"spec": {"cancel": True}})
        shutil.copytree(platform.folder(ended("watch")), folder)


def errors(trace, arm, folder, passes, requeue_delay):
    """By strategy, team and priority: how far the replay's mean wait is off, in percent of the real one."""
    session = Session("watch", trace, [], [arm], has_arms=False, requeue_delay=requeue_delay)
    session.run(passes, lambda message: None)
    (found,) = session.write(folder)[0].arms
    assert found.total.preemptions and found.total.jobs == len(COHORTS) * sum(each[2] for each in CLASSES)
    classes = {}
    for group in found.groups:
        cohort, team = group.queue.removeprefix("platform/").split("-")
        classes.setdefault(f"{COHORTS[cohort]} {team} {group.priority}", []).append(group)
    by_class = {}
    for name, groups in classes.items():
        real = fmean(group.real_wait.mean_seconds for group in groups)
        replayed = fmean(group.replayed_wait.mean_seconds for group in groups)
        by_class[name] = 100 * (replayed - real) / real
        widest = max(abs(each.replayed_wait.mean_seconds - each.real_wait.mean_seconds) for each in groups)
        print(
            f"  {name}: {real:.1f} s, replayed {replayed:.1f} s, {by_class[name]:+.1f}%; one cohort {widest:.1f} s off"
        )
    print(f"  {found.total.jobs} Workloads, {found.total.preemptions} preemptions", flush=True)
    return by_class, found.spread


def compare(setup, record, folder):
    arm = Arm.plan("replay", [setup], setups.read([setup]), [], lambda message: None)
    trace = traces.read(record, traces.Flags(), list(arm.policy.queues.local_queues))
    print("Without Kueue's requeue timer:")
    errors(trace, arm, folder / "plain", passes=1, requeue_delay=0)
    print("With it, so that its delay is on both sides:")
    by_class, spread = errors(trace, arm, folder / "timed", passes=2, requeue_delay=SECOND)
    met = [tell("starts that differ between two passes", spread.differing_jobs, spread.differing_jobs == 0)]
    for strategy in STRATEGIES.values():
        worst = max(abs(error) for name, error in by_class.items() if strategy in name)
        met.append(tell(f"{strategy}: the class that is furthest off", f"{worst:.1f}%", worst <= 5))
    return all(met)


def main():
    with tempfile.TemporaryDirectory(prefix="kueuebench-bench-") as name:
        folder = Path(name)
        setup = write_setup(folder / "setup.yaml", *objects())
        observe(setup, folder / "record")
        return compare(setup, folder / "record", folder)
