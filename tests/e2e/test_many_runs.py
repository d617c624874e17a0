"""Many tenants at once, and many runs over time."""

import psutil
import pytest

from tests.e2e.harness import KUEUE, TERMINAL, assert_passed, condition, eventually

pytestmark = pytest.mark.faults
SMALL = {"type": "control", "counts": [1], "job": {"duration": "0s"}}


@pytest.fixture(scope="module")
def lanes(cluster):
    """Ten namespaces with three ClusterQueues each."""
    found = []
    for tenant in (cluster.tenant() for _ in range(10)):
        spec = cluster.admin.get(tenant.cluster_queue)["spec"]
        for queue in ("b", "c"):
            cluster.admin.create(f"{KUEUE}/clusterqueues", "ClusterQueue", f"{tenant.namespace}-{queue}", spec=spec)
            cluster.admin.create(
                tenant.local_queues, "LocalQueue", queue, spec={"clusterQueue": f"{tenant.namespace}-{queue}"}
            )
        found += [(tenant, queue) for queue in ("bench", "b", "c")]
    eventually(
        lambda: all(
            condition(cluster.admin.get(f"{t.local_queues}/{q}"), "Active").get("status") == "True" for t, q in found
        )
    )
    return found


def test_30_runs_at_once_all_end_while_a_broken_one_hangs(lanes):
    (unlucky, queue), others = lanes[0], lanes[1:]
    broken = unlucky.start(SMALL | {"job": {"nodeSelector": {"no-such": "node"}}}, queueName=queue)
    started = [(tenant, tenant.start({"type": "control", "counts": [3]}, queueName=queue)) for tenant, queue in others]
    for tenant, name in started:
        assert_passed(tenant.wait(name))
    assert unlucky.get(broken)["status"]["phase"] not in TERMINAL
    unlucky.cancel(broken)
    assert unlucky.wait(broken)["status"]["phase"] == "Cancelled"
    assert not [name for tenant, _ in lanes for name in tenant.leftovers()]


def test_memory_and_open_files_are_flat_over_200_runs(cluster, lanes):
    operator = psutil.Process(cluster.pid("operator"))

    def after(rounds):
        for _ in range(rounds):
            started = [(tenant, tenant.start(SMALL, queueName=queue)) for tenant, queue in lanes[:20]]
            for tenant, name in started:
                assert tenant.wait(name)["status"]["phase"] == "Completed"
                tenant.api.delete(f"{tenant.runs}/{name}")
        # Idle connections are kept for a minute, so the count is taken once they have closed.
        eventually(lambda: operator.num_fds() < 25, timeout=150, every=2)
        return operator.memory_info().rss / 2**20, operator.num_fds()

    (warm_memory, warm_files), (memory, files) = after(2), after(10)
    print(f"after 40 runs: {warm_memory:.0f} MiB, {warm_files} files; after 240: {memory:.0f} MiB, {files} files")
    assert memory < warm_memory * 1.1 and files <= warm_files + 5
