"""Which series are stored. Labels that could name another tenant's queues or resources are summed away."""

from collections.abc import Collection
from dataclasses import dataclass

from kueuebench.api.log import Sample, Source, Window
from kueuebench.api.names import KUEUE_GROUP
from kueuebench.api.resources import EVENTS
from kueuebench.api.workload_kind import kinds
from kueuebench.record.exposition import Family, Series, select

_START = "process_start_time_seconds"
_QUEUE = "cluster_queue"
_QUEUE_LABELS = (_QUEUE, "preempting_cluster_queue")


def _is_short_request(labels: dict[str, str]) -> bool:
    """WATCH and CONNECT record how long a connection lasted. No resource means /metrics, /healthz and similar paths."""
    return bool(labels.get("resource")) and labels.get("verb") not in ("WATCH", "WATCHLIST", "CONNECT")


def _may_be_kueues_write(labels: dict[str, str]) -> bool:
    """Kueue counts none itself. It writes its own objects and Events, and patches those that it holds back."""
    verb = labels.get("verb")
    if labels.get("dry_run"):
        return False
    if labels.get("group") == KUEUE_GROUP or labels.get("resource") == EVENTS.plural:
        return verb in ("POST", "PUT", "PATCH", "APPLY")
    is_sent = any(labels.get("resource") == kind.resource.plural for kind in kinds().values())
    return is_sent and verb == "PATCH" and not labels.get("subresource")


FAMILIES: dict[Source, list[Family]] = {
    "kueue": [
        Family(_START),
        Family("process_cpu_seconds_total"),
        Family("process_resident_memory_bytes"),
        Family("go_memstats_heap_idle_bytes"),
        Family("go_memstats_heap_released_bytes"),
        Family("leader_election_master_status"),
        Family("kueue_build_info", ("git_version",)),
        Family("kueue_admission_attempts_total", ("result",)),
        Family("kueue_admission_attempt_duration_seconds", histogram=True),
        Family("kueue_pending_workloads", (_QUEUE, "status")),
        Family("kueue_admitted_active_workloads", (_QUEUE,)),
        Family("kueue_admitted_workloads_total", (_QUEUE,)),
        Family("kueue_preempted_workloads_total", ("preempting_cluster_queue", "reason")),
        Family(
            "workqueue_depth", ("name",), accept=lambda labels: labels.get("name", "").startswith(("job", "workload"))
        ),
    ],
    "apiserver": [
        Family(_START),
        Family("apiserver_request_duration_seconds", ("verb",), histogram=True, accept=_is_short_request),
        Family("apiserver_request_total", ("group", "resource", "verb"), accept=_may_be_kueues_write),
        Family("apiserver_current_inflight_requests", ("request_kind",)),
        Family("apiserver_flowcontrol_rejected_requests_total", ("reason",)),
        Family("apiserver_admission_webhook_admission_duration_seconds", ("name",), histogram=True),
    ],
    "scheduler": [
        Family(_START),
        Family("scheduler_scheduling_attempt_duration_seconds", ("result", "profile"), histogram=True),
        Family(
            "scheduler_plugin_execution_duration_seconds",
            ("plugin",),
            histogram=True,
            accept=lambda labels: labels.get("plugin") in ("InterPodAffinity", "PodTopologySpread"),
        ),
        Family("scheduler_pending_pods", ("queue",)),
    ],
}


@dataclass(frozen=True)
class Scrape:
    source: Source
    at: int
    instance: str
    """Names one process: behind one address there may be several, and their counters must not be mixed."""
    series: Series
    error: str | None = None
    is_overloaded: bool = False
    """Whether it failed by a time-out, a 429 or a 5xx, and not for a missing right or the like."""

    @classmethod
    def parse(cls, source: Source, at: int, text: str, target: str) -> "Scrape":
        series = select(text, FAMILIES[source])
        if (_START, ()) not in series:
            return cls.failed(source, at, f"the page has no {_START}")
        return cls(source, at, f"{target}@{series[_START, ()]:.2f}", series)

    @classmethod
    def failed(cls, source: Source, at: int, error: str, *, is_overloaded: bool = False) -> "Scrape":
        return cls(source, at, "", {}, error, is_overloaded)

    @property
    def is_follower(self) -> bool:
        return self.series.get(("leader_election_master_status", ())) == 0

    @property
    def resident_memory(self) -> int | None:
        return round(self.series.get(("process_resident_memory_bytes", ()), 0)) or None

    @property
    def memory_in_use(self) -> int | None:
        """Resident memory, less the free heap that Go has yet to hand back and would use first."""
        resident = self.resident_memory
        idle, released = (self.series.get((f"go_memstats_heap_{name}_bytes", ()), 0) for name in ("idle", "released"))
        return round(resident - (idle - released)) if resident else None

    @property
    def version(self) -> str | None:
        return next(
            (dict(labels).get("git_version") for name, labels in self.series if name == "kueue_build_info"), None
        )

    def samples(self, window: Window, cluster_queues: Collection[str]) -> list[Sample]:
        """An `up` row, 0 for a failed scrape, and the series that are not about someone else's queue."""
        reason = (("error", self.error),) if self.error else ()
        return [
            Sample(self.at, self.source, self.instance, "up", reason, float(not self.error), window),
            *(
                Sample(self.at, self.source, self.instance, name, labels, value, window)
                for (name, labels), value in self.series.items()
                if all(label not in _QUEUE_LABELS or queue in cluster_queues for label, queue in labels)
            ),
        ]
