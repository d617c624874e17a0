"""The stand-in for admission checks, in virtual time."""

import asyncio

import pytest

from kueuebench.kube.kueue import Kueue
from kueuebench.kube.watch import Reader, Watch
from kueuebench.sandbox import admission_checks
from tests.simulation.with_operator import virtual_clock
from tests.unit.setups.files import kueue


@pytest.fixture
async def workload(cluster):
    """With three checks: two for the stand-in, of 10 s and 30 s, and one of somebody else's."""
    cluster.kueue.stop()
    for name, delay in (("quick", "10s"), ("slow", "30s"), ("foreign", None)):
        check = kueue("AdmissionCheck", name)
        check["metadata"]["annotations"] = {"kueuebench.io/stand-in-delay": delay} if delay else {}
        cluster.store.create("admissionchecks", check)
    client, api, clock = cluster.client(), Kueue("v1beta2"), virtual_clock()
    stand_in = admission_checks.StandIn(client, api, clock, await admission_checks.activate(client, api, clock))
    watch = Watch(Reader(client), clock, api.path("workloads"), {}, stand_in, idle_timeout=900)
    await watch.start()
    yield Workload(cluster.store)
    await watch.stop()


class Workload:
    def __init__(self, store):
        self._store = store
        obj = kueue("Workload", "w", podSets=[])
        obj["metadata"]["namespace"] = "team"
        store.create("workloads", obj)

    @property
    def _live(self):
        return self._store.get("workloads", "team", "w")

    def reserve(self, status="True"):
        checks = [{"name": name, "state": "Pending"} for name in ("foreign", "quick", "slow")]
        conditions = [{"type": "QuotaReserved", "status": status}]
        change = {"admission": {"clusterQueue": "q"}, "admissionChecks": checks, "conditions": conditions}
        self._store.patch("workloads", self._live, {"status": change})

    async def ready_after(self, seconds):
        await asyncio.sleep(seconds)
        return [check["name"] for check in self._live["status"]["admissionChecks"] if check["state"] == "Ready"]


async def test_each_check_is_answered_after_its_own_delay_from_the_reservation(cluster, workload):
    active = [check["metadata"]["name"] for check in cluster.store.list("admissionchecks") if "status" in check]
    assert sorted(active) == ["quick", "slow"]
    workload.reserve("False")
    assert await workload.ready_after(100) == []
    workload.reserve()
    assert await workload.ready_after(9) == []
    assert await workload.ready_after(2) == ["quick"]
    assert await workload.ready_after(20) == ["quick", "slow"]


async def test_a_workload_that_lost_its_quota_waits_the_whole_delay_again(workload):
    workload.reserve()
    await asyncio.sleep(8)
    workload.reserve("False")
    await asyncio.sleep(1)
    workload.reserve()
    assert await workload.ready_after(9) == []
    assert await workload.ready_after(2) == ["quick"]
