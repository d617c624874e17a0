"""Traces and set-ups for tests of replay, and the plain loop that a replay of one queue must equal."""

import random
from typing import NamedTuple

import orjson
import pyarrow.parquet as pq
import yaml

from kueuebench.api.log import SECOND
from kueuebench.traces.trace import Trace, TraceJob, TracePods
from tests.soak.cases import GPU, PRIORITIES, RACK, kueue_object


class Row(NamedTuple):
    job: str
    submit: int
    run_time: int
    cpus: int


def plain_loop(rows, quota, strategy):
    """Each job's start, by a loop that shares no code with the product. One that never starts is left out."""
    to_come = sorted(rows, key=lambda row: row.submit)
    waiting, running, starts = [], [], {}
    while to_come or running:
        now = min([end for end, _ in running] + [row.submit for row in to_come[:1]])
        running = [(end, cpus) for end, cpus in running if end > now]
        while to_come and to_come[0].submit == now:
            waiting.append(to_come.pop(0))
        free = quota - sum(cpus for _, cpus in running)
        for row in list(waiting):
            if row.cpus <= free:
                free -= row.cpus
                waiting.remove(row)
                running.append((now + row.run_time, row.cpus))
                starts[row.job] = now
            elif strategy == "StrictFIFO":
                break
    return starts


def random_rows(seed, count, quota, load=1.0):
    """On a coarse grid of times, so that arrivals and finishes often tie. Some run for no time at all."""
    dice = random.Random(seed)
    sizes = [1, 1, 2, 3, quota // 4, quota // 2, quota]
    span = count * sum(sizes) / len(sizes) * 4 / quota / load
    submits = sorted(dice.randrange(round(span)) * 600 for _ in range(count))
    return [Row(str(job), at, dice.randrange(9) * 600, dice.choice(sizes)) for job, at in enumerate(submits, start=1)]


def swf(rows):
    return "".join(f"{r.job} {r.submit} -1 {r.run_time} {r.cpus} -1 -1 {r.cpus} -1 -1 1{' -1' * 7}\n" for r in rows)


def queue(name, quota, **spec):
    """A ClusterQueue of CPUs in the flavor `default`, and its LocalQueue NAME/main."""
    flavors = [{"name": "default", "resources": [{"name": "cpu", "nominalQuota": quota}]}]
    spec = {"namespaceSelector": {}, "resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}]} | spec
    local = kueue_object("LocalQueue", "main", metadata={"namespace": name}, spec={"clusterQueue": name})
    return [kueue_object("ClusterQueue", name, spec=spec), local]


def write_setup(path, *objects):
    path.write_text(yaml.safe_dump_all([kueue_object("ResourceFlavor", "default"), *objects]))
    return path


def job(name, submit, run_time, cpus=1, queue="a/main", **more):
    """Times are in seconds."""
    pods = (TracePods(1, (("cpu", cpus * 1000),)),)
    return TraceJob(name, round(submit * SECOND), round(run_time * SECOND), pods, queue, **more)


def trace(jobs, **more):
    return Trace("csv", sorted(jobs, key=lambda each: each.submitted_at), len(jobs), **more)


def load_for(case, count):
    """More than the queues of one of the soak's set-ups can take, in all sizes, priorities and topologies."""
    dice = random.Random(case.seed)
    local = [each["metadata"] for each in case.objects if each["kind"] == "LocalQueue"]
    for number in range(count):
        placement = {"tolerations": [{"operator": "Exists"}]} if dice.random() < 0.5 else {}
        if case.has_topology and dice.random() < 0.6:
            placement["topologyRequest"] = {dice.choice(["required", "preferred"]): RACK}
        asked = [resource for resource in case.resources if resource != GPU or dice.random() < 0.6]
        requests = tuple((resource, dice.randint(1, 2) * (1000 if resource == "cpu" else 1)) for resource in asked)
        pods = [TracePods(dice.randint(1, 2), requests, orjson.dumps(placement).decode() if placement else "")]
        if dice.random() < 0.15:
            pods.append(TracePods(1, (("cpu", 1000),)))
        target = dice.choice(local)
        yield TraceJob(
            f"{case.name}-{number}",
            dice.randrange(count // 3) * 60 * SECOND,
            dice.randint(1, 12) * 60 * SECOND,
            tuple(pods),
            f"{target['namespace']}/{target['name']}",
            priority=dice.choice(list(PRIORITIES.values())),
        )


def seconds(folder, column):
    """A column of jobs.parquet by job, where it has a time."""
    rows = pq.read_table(folder / "jobs.parquet").to_pylist()
    return {row["job"]: row[column].timestamp() for row in rows if row[column]}
