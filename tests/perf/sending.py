"""Jobs sent per second, 1,000 at once, against a bare aiohttp loop with 16 requests in flight."""

import asyncio
import json
import statistics
import time

import aiohttp

from kueuebench.api.plan import Step
from kueuebench.scenarios.manifests import Manifests, Owner
from tests.e2e.harness import eventually
from tests.perf.common import fresh_cluster, settle, tell

JOBS = 1000
ROUNDS = 3


def ours(cluster):
    platform = cluster.platform
    name = platform.start({"type": "control", "counts": [JOBS], "job": {"duration": "10m"}})
    platform.wait(name, lambda run: run["status"].get("progress", {}).get("submitted") == JOBS)
    platform.cancel(name)
    run = platform.wait(name, timeout=900)
    times = [row["observed_at"] for row in platform.rows(run, "events") if row["event"] in ("submitted", "accepted")]
    assert len(times) == 2 * JOBS
    return JOBS / (max(times) - min(times)).total_seconds(), run


async def send(cluster, bodies):
    admin = cluster.admin
    headers = {"Authorization": f"Bearer {admin.token}", "Content-Type": "application/json"}
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=admin.tls()), headers=headers, raise_for_status=True
    ) as session:

        async def work():
            while bodies:
                async with session.post(admin.server + cluster.platform.jobs, data=bodies.pop()) as response:
                    await response.read()

        began = time.perf_counter()
        await asyncio.gather(*(work() for _ in range(16)))
        return JOBS / (time.perf_counter() - began)


def bare(cluster, run):
    """The Jobs of that run again. Deleting the run then removes them."""
    platform, metadata = cluster.platform, run["metadata"]
    step = Step.model_validate(platform.record(run)["steps"][0])
    manifests = Manifests(Owner(metadata["name"], metadata["uid"]), step, 2, 3600)
    bodies = [json.dumps(manifests.job(f"{manifests.prefix}-{n}", step.batches[0])) for n in range(JOBS)]
    rate = asyncio.run(send(cluster, bodies))
    platform.api.delete(f"{platform.runs}/{metadata['name']}")
    kinds = (platform.jobs, platform.workloads, platform.pods)
    eventually(lambda: not any(cluster.admin.items(kind, limit=1) for kind in kinds), timeout=900, every=1)
    return rate


def main():
    rates = []
    with fresh_cluster() as cluster:
        for _ in range(ROUNDS):
            settle(cluster)
            rate, run = ours(cluster)
            settle(cluster)
            rates.append((rate, bare(cluster, run)))
            print("kueuebench {:.0f}/s, bare loop {:.0f}/s".format(*rates[-1]), flush=True)
    own, other = map(statistics.median, zip(*rates, strict=True))
    return tell("sending", f"{own:.0f} against {other:.0f} Jobs/s, ratio {own / other:.2f}", own / other >= 0.9)
