"""`kueuebench compare` on ten pairs of identical runs, and on Kueue's QPS cut to a tenth."""

from tests.e2e.harness import assert_passed, cli
from tests.perf.common import fresh_cluster, tell

SCENARIO = {"type": "control", "counts": [20], "repeats": 3, "job": {"duration": "500ms"}}
QPS = 100


def main():
    with fresh_cluster() as cluster, cluster.settings(quietPeriod="0s"):
        platform = cluster.platform

        def folder():
            assert_passed(run := platform.run(SCENARIO))
            return platform.folder(run)

        cluster.sandbox.restart("kueue", kueue_qps=QPS)
        pairs = [(folder(), folder()) for _ in range(10)]
        codes = [cli("compare", *pair).returncode for pair in pairs]
        cluster.sandbox.restart("kueue", kueue_qps=QPS // 10)
        slow = folder()
        caught = sum(cli("compare", base, slow).returncode == 1 for base, _ in pairs)
    assert set(codes) <= {0, 1}, codes
    return all(
        [
            tell("false alarms", f"{sum(codes)} of 10 pairs", sum(codes) <= 1),
            tell(f"QPS cut from {QPS} to {QPS // 10}", f"caught against {caught} of 10 base runs", caught == 10),
        ]
    )
