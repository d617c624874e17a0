"""Recorded admission times against an independent watch, at 5 Jobs/s with scraping on."""

import math

from tests.e2e.witness import Witness
from tests.perf.common import fresh_cluster, tell

JOBS = 300
PACED = {"type": "control", "counts": [JOBS], "arrivals": {"perSecond": 5}}


def p95_ms(one, other):
    assert one.keys() == other.keys() and len(one) == JOBS
    return sorted(abs(one[job] - other[job]) for job in one)[math.ceil(JOBS * 0.95) - 1] * 1000


def against_witnesses(tenant, run, first, second):
    ours = {row["job"]: row["admitted_at"].timestamp() for row in tenant.rows(run, "jobs")}
    seen, again = ({job: at for job, _, at in witness.admissions()} for witness in (first, second))
    apart, floor = p95_ms(ours, seen), p95_ms(seen, again)
    return tell("p95 apart from a witness", f"{apart:.1f} ms; two witnesses are {floor:.1f} ms apart", apart <= 10)


def main():
    with fresh_cluster() as cluster, Witness(cluster.platform) as first, Witness(cluster.platform) as second:
        return against_witnesses(cluster.platform, cluster.platform.run(PACED), first, second)
