"""Many tenants at once, and many runs over time."""

import pytest

from tests.e2e.harness import TERMINAL, assert_passed, eventually

pytestmark = pytest.mark.faults
SMALL = {"type": "control", "counts": [1], "job": {"duration": "0s"}}


@pytest.fixture(scope="module")
def lanes(cluster):
    return cluster.lanes(10)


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
    processes = cluster.processes("operator")

    def open_files():
        return sum(process.num_fds() for process in processes)

    def after(rounds):
        for _ in range(rounds):
            started = [(tenant, tenant.start(SMALL, queueName=queue)) for tenant, queue in lanes[:20]]
            for tenant, name in started:
                assert tenant.wait(name)["status"]["phase"] == "Completed"
                tenant.api.delete(f"{tenant.runs}/{name}")
        # Idle connections are kept for a minute, so the count is taken once they have closed.
        eventually(lambda: open_files() < 25 * len(processes), timeout=150, every=2)
        return sum(process.memory_info().rss for process in processes) / 2**20, open_files()

    (warm_memory, warm_files), (memory, files) = after(2), after(10)
    print(f"after 40 runs: {warm_memory:.0f} MiB, {warm_files} files; after 240: {memory:.0f} MiB, {files} files")
    assert memory < warm_memory * 1.1 and files <= warm_files + 5
