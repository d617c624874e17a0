"""Workloads run in real time in many cohorts while a run observes them. The record is replayed, and the waits compared.

One race that goes the other way changes every later start of its cohort. So a class's mean is over several cohorts.
The load is slow enough for Kueue to keep up with them all on 2 cores, since a replay leaves Kueue's working time out.
"""

import shutil
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from kueuebench.api.log import SECOND
from kueuebench.artifacts.reader import StoredRun
from kueuebench.cli.progress import Display
from kueuebench.replay import figures
from kueuebench.replay.arm import Arm
from kueuebench.replay.session import Session
from kueuebench.setups import reading as setups
from kueuebench.traces import reading as traces
from tests.e2e.harness import TERMINAL, eventually
from tests.perf.common import benchmark_run, fresh_cluster, tell
from tests.replaying import queue, write_setup
from tests.soak.cases import kueue_object

STRATEGIES = {"strict": "StrictFIFO", "effort": "BestEffortFIFO"}
# A BestEffortFIFO cohort has more races.
COUNTS = {"strict": 8, "effort": 16}
COHORTS = {f"{name}{number}": STRATEGIES[name] for name, count in COUNTS.items() for number in range(count)}
SEED = 3
# Until its timer of 1 s brings the parked jobs back, Kueue gives freed quota to others, and then preempts them.
FALSE_START = 2 * SECOND
# Each class's team and priority, its Jobs, how many arrive in a second, and after how long the first does.
CLASSES = [
    ("a", "low", 24, 0.1, 0),
    ("a", "high", 14, 0.175, 90),
    ("b", "low", 16, 0.1, 140),
    ("b", "high", 14, 0.175, 220),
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
                    "duration": {"min": "40s", "max": "100s"},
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


def real_starts(record):
    """Each Workload's admissions, with how long each lasted."""
    run = StoredRun(record)
    ((step, attempt),) = run.record.counted()
    since, starts = {}, defaultdict(list)
    for event in run.events(step, attempt):
        if event.event == "admitted":
            since[event.job] = event.observed_at
        elif event.event == "quota_released" and event.job in since:
            began = since.pop(event.job)
            starts[event.job].append((began, event.observed_at - began))
    return starts


def errors(jobs, real, shortest):
    """By class: how far the mean wait is off, in percent. A wait ends with the first start that lasts `shortest`."""

    def wait(job, starts):
        return (next(at for at, lasted in starts if lasted >= shortest) - job.source.submitted_at) / SECOND

    waits = defaultdict(lambda: defaultdict(list))
    for job in jobs:
        cohort, team = job.source.queue.removeprefix("platform/").split("-")
        replayed = [(each.started_at, each.ended_at - each.started_at) for each in job.attempts]
        pair = wait(job, real[job.source.id]), wait(job, replayed)
        waits[f"{COHORTS[cohort]} {team} {job.source.priority_class}"][cohort].append(pair)
    by_class = {}
    for name, cohorts in sorted(waits.items()):
        pairs = [pair for own in cohorts.values() for pair in own]
        in_fact, in_replay = map(fmean, zip(*pairs, strict=True))
        by_class[name] = 100 * (in_replay - in_fact) / in_fact
        widest = max(abs(fmean(after - before for before, after in own)) for own in cohorts.values())
        means = f"{in_fact:.1f} s, replayed {in_replay:.1f} s"
        print(f"    {name}: {means}, {by_class[name]:+.1f}%; one cohort {widest:.1f} s off", flush=True)
    return by_class


def replay(trace, real, arm, passes, requeue_delay):
    """The errors without false starts, and the spread between the passes."""
    session = Session("watch", trace, [], [arm], has_arms=False, requeue_delay=requeue_delay)
    session.run(passes, Display())
    (replayed,) = session.begun
    preemptions = sum(job.preemptions for job in replayed.jobs)
    assert preemptions and len(replayed.jobs) == len(COHORTS) * sum(each[2] for each in CLASSES)
    print(f"  {len(replayed.jobs)} Workloads, {preemptions} preemptions")
    print("  Until the first start:")
    errors(replayed.jobs, real, 0)
    print("  Until the first start that lasts:")
    return errors(replayed.jobs, real, FALSE_START), figures.spread([replayed.jobs, *replayed.repeats])


def compare(setup, record):
    arm = Arm.plan("replay", [setup], setups.read([setup]), [], lambda message: None)
    trace = traces.read(record, traces.Flags(), list(arm.policy.queues.local_queues))
    real = real_starts(record)
    print("Without Kueue's requeue timer:")
    replay(trace, real, arm, passes=1, requeue_delay=0)
    print("With it, so that its delay is on both sides:")
    by_class, spread = replay(trace, real, arm, passes=2, requeue_delay=SECOND)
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
        return compare(setup, folder / "record")
