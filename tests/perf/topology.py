"""Gangs fill 2,000 nodes rack by rack, and are preempted: every correctness check, and what the analysis costs."""

import time
from pathlib import Path

from kueuebench.analysis.checks import registry
from kueuebench.analysis.conclude import conclude
from kueuebench.artifacts.reader import StoredRun
from tests.e2e.harness import result
from tests.perf.common import benchmark_run, fresh_cluster, tell, to_the_end


def gangs(name, queue, count, duration, **more):
    job = {"pods": 20, "duration": duration, "extendedResources": {"nvidia.com/gpu": 8}} | more.pop("job", {})
    job["topology"] = {"required": "example.com/rack"}
    return {"name": name, "queue": queue, "count": count, "job": job} | more


RACKS = {
    "name": "racks",
    "type": "mix",
    "classes": [
        gangs("training", "research", 100, "10m", background=True),
        gangs("serving", "product", 15, "10s", waitFor="training"),
        gangs("urgent", "research", 15, "10s", waitFor="training", job={"priorityClassName": "urgent"}),
    ],
}
SHARES = {
    "name": "shares",
    "type": "fairShare",
    "workloadKind": "Workload",
    "window": "20s",
    "queues": [
        {
            "name": name,
            "cohort": "c",
            "quota": {"cpu": cpu},
            "strategy": "StrictFIFO",
            "fairSharing": {"weight": weight},
        }
        | {"preemption": {"reclaimWithinCohort": "Any"}}
        for name, cpu, weight in (("a", 0, 3), ("b", 0, 1), ("lender", 16, 1))
    ],
    "classes": [
        {"name": name, "queue": name, "job": {"cpu": 1, "vary": {"duration": {"min": "8s", "max": "20s"}}}}
        for name in "ab"
    ],
}


def main():
    with fresh_cluster(setup=(Path(__file__).with_suffix(".yaml"),)) as cluster:
        run, _ = to_the_end(cluster, benchmark_run("topology", RACKS, SHARES, queueName="research", timeout="1h"))
        began = time.perf_counter()
        stored = StoredRun(cluster.platform.folder(run))
        conclusion = conclude(stored.record, stored)
        analysis = time.perf_counter() - began
    measured = stored.record.measured_milliseconds / 1000
    figures = result(run, scenario="racks")
    print(f"{conclusion.verdict}: {stored.record.environment.nodes} nodes, {figures.get('preemptions')} preemptions")
    for check in conclusion.checks:
        if check.outcome != "Passed" or check.name == "TopologyKept":
            print(f"  {check.scenario}: {check.name} {check.outcome}: {check.message}")
    every = {name for name, kind, _ in registry.STEP_CHECKS + registry.SCENARIO_CHECKS if kind == "Correctness"}
    correctness = [check for check in conclusion.checks if check.kind == "Correctness"]
    left_out = every - {check.name for check in correctness} | {
        c.name for c in correctness if c.outcome == "NotCheckable"
    }
    ratio = analysis / measured
    return all(
        [
            tell("correctness checks evaluated", f"{len(every - left_out)} of {len(every)}", not left_out),
            tell(
                "the analysis against the run", f"{analysis:.2f} s against {measured:.0f} s: {ratio:.3f}", ratio < 0.1
            ),
        ]
    )
