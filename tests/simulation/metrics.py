"""The /metrics pages, with just the series that a run needs."""

import math
from collections import Counter, defaultdict

from tests.simulation import clock
from tests.simulation.messages import Reply

_DURATION = "apiserver_request_duration_seconds"
_BOUNDS = (
    0.005,
    0.025,
    0.05,
    0.1,
    0.2,
    0.4,
    0.6,
    0.8,
    1,
    1.25,
    1.5,
    2,
    3,
    4,
    5,
    6,
    8,
    10,
    15,
    20,
    30,
    45,
    60,
    math.inf,
)


class ApiserverMetrics:
    """Counts the requests that were served, by the latency that each had."""

    def __init__(self):
        self.started_at = clock.EPOCH - 3600
        self._latencies = defaultdict(Counter)

    def observe(self, request, latency):
        verb = request.verb.upper() if request.method == "GET" else request.method
        self._latencies[verb][latency] += 1

    def page(self):
        lines = [f"process_start_time_seconds {self.started_at}"]
        for verb, counts in self._latencies.items():
            labels = f'resource="any",verb="{verb}"'
            for bound in _BOUNDS:
                within = sum(count for latency, count in counts.items() if latency <= bound)
                upper = "+Inf" if math.isinf(bound) else bound
                lines.append(f'{_DURATION}_bucket{{{labels},le="{upper}"}} {within}')
            lines.append(f"{_DURATION}_sum{{{labels}}} {sum(latency * count for latency, count in counts.items())}")
            lines.append(f"{_DURATION}_count{{{labels}}} {counts.total()}")
        return "\n".join(lines) + "\n"


class KueueMetrics:
    """The `Transport` to Kueue's metrics port."""

    def __init__(self, kueue):
        self._kueue = kueue

    async def send(self, method, path, params, headers, body, *, idle_timeout):
        if not self._kueue.is_up:
            raise ConnectionRefusedError("Connection refused")
        if path not in ("", "/metrics"):
            return Reply(404, "404 page not found")
        return Reply(200, self.page())

    def page(self):
        kueue = self._kueue
        lines = [
            f"process_start_time_seconds {kueue.started_at}",
            f"process_cpu_seconds_total {(clock.now() / 1e6 - kueue.started_at) / 100}",
            f"process_resident_memory_bytes {kueue.memory}",
            'leader_election_master_status{name="kueue"} 1',
            f'kueue_build_info{{git_version="{kueue.version}"}} 1',
            f'kueue_admission_attempts_total{{result="success"}} {kueue.admission.admitted}',
        ]
        for name, queue in kueue.admission.queues.items():
            lines.append(f'kueue_pending_workloads{{cluster_queue="{name}",status="active"}} {queue.pending}')
        return "\n".join(lines) + "\n"
