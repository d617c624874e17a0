"""The operator's configuration file. The platform writes it; a run can change none of it."""

from dataclasses import replace
from fractions import Fraction
from typing import Annotated, Self

from pydantic import Field, model_validator

from kueuebench.api import loading, ranges
from kueuebench.api.base import Duration, Input, Percent, PositiveDuration, Quantity
from kueuebench.api.errors import UserError
from kueuebench.api.metadata import Metadata
from kueuebench.api.names import GROUP, KUEUE_GROUP, SYSTEM_NAMESPACE, Json

Positive = Annotated[int, Field(ge=1)]
Port = Annotated[int, Field(ge=0, le=65535)]
_SendingRate = Annotated[float, Field(ge=0), ranges.on_user_input(ranges.Range("0.0001", "1e9", Fraction).check)]
# A Lease holds its seconds in 32 bits.
_LeaseDuration = Annotated[PositiveDuration, ranges.on_user_input(replace(ranges.DURATIONS, most="8760h").check)]


class Brake(Input):
    """Ends a run, with its partial results, when the apiserver is overloaded or Kueue runs short of memory."""

    enabled: bool = True
    """Whether the brake is on."""
    apiserver_p95: PositiveDuration = "3s"
    """The apiserver counts as overloaded above this p95 latency, or when it answers the run's requests with 429."""
    sustained_for: PositiveDuration = "30s"
    """How long the overload must last before the run is stopped."""
    kueue_memory: Percent = "80%"
    """The share of its memory limit that Kueue may use before the run is stopped. Preflight refuses a step that would
    exceed it."""


class Limits(Input):
    """What a run of one namespace may do."""

    jobs_per_run: Positive = 10_000
    """Jobs or bare Workloads, over all steps."""
    pods_per_run: Positive = 20_000
    """Pods, over all steps."""
    job_resources: dict[str, Quantity] = Field(
        default_factory=lambda: dict[str, int | str](cpu=64, memory="256Gi") | {"ephemeral-storage": "1Ti"}
    )
    """The most that one Job may ask for, all its pods together. A resource that is not listed has no limit."""
    job_duration: PositiveDuration = "1h"
    """How long one Job may run."""
    run_duration: PositiveDuration = "1h"
    """The longest spec.timeout of a run that sends Jobs."""
    observe_duration: PositiveDuration = "168h"
    """How long a run may observe, over all its windows."""
    wait_duration: PositiveDuration = "6h"
    """How long a run waits for its turn, or for a pause to end."""
    concurrent_runs: Positive = 5
    """Runs of the namespace that measure at once. Those that wait for their turn do not count."""
    unfinished_runs: Positive = 100
    """Runs of the namespace that wait or measure. Further ones are refused."""
    schedules: Positive = 20
    """How many schedules of the namespace start runs. The oldest come first, and the rest stall until there is room."""
    jobs_per_second: _SendingRate = 50
    """The highest rate of sending. 0 is no limit."""
    allowed_images: list[str] = Field(default_factory=list)
    """Shell patterns for job.image. The two default images are always allowed."""
    allowed_priority_classes: list[str] = Field(default_factory=lambda: ["*"])
    """Shell patterns for the WorkloadPriorityClasses that a run may name."""
    shared_quota_share: Percent = "25%"
    """The share that a run may hold of a queue or cohort that other namespaces use. For Jobs sent without Kueue, it is
    a share of the nodes."""
    preempt_others: bool = False
    """Whether a run may use priorities that could evict other people's Workloads."""
    artifact_bytes: Quantity = "1Gi"
    """The namespace's room on the volume."""
    artifact_retention: PositiveDuration = "2160h"
    """How long a finished run's files are kept. Deleting the run removes them sooner."""
    kueue_logs: bool = False
    """Whether a failed run keeps the lines of Kueue's log that name its namespace."""
    kueue_configuration: bool = True
    """Whether a run keeps Kueue's Configuration, without its selectors and addresses."""
    profiles: bool = False
    """Whether a run may keep Kueue's pprof profiles."""
    brake: Brake = Field(default_factory=Brake)
    """The brake, which stops a run that overloads the apiserver or Kueue's memory."""


class Images(Input):
    """The image of each load."""

    sleep: str = "docker.io/library/busybox:1.37.0"
    """An image with a `sleep` that accepts fractions of a second."""
    stress: str = "ghcr.io/colinianking/stress-ng:409201de7458c639c68088d28ec8270ef599fe47"
    """An image with `stress-ng`."""


class PodSettings(Input):
    """What the cluster demands of the Jobs' pods."""

    labels: dict[str, str] = Field(default_factory=dict)
    """Added to each pod, such as sidecar.istio.io/inject: "false"."""
    annotations: dict[str, str] = Field(default_factory=dict)
    """Added to each pod, such as karpenter.sh/do-not-disrupt: "true"."""
    run_as_user: Annotated[int, Field(ge=1, le=2**31 - 1)] = 65534
    """The pods' user and group."""
    assigned_user: bool = False
    """Names no user or group, for a cluster that assigns them from the namespace's range, as OpenShift does."""

    @model_validator(mode="after")
    def _check_metadata(self) -> Self:
        try:
            loading.validate(Metadata, {"labels": self.labels, "annotations": self.annotations})
        except UserError as error:
            raise ValueError(str(error)) from None
        for key in (*self.labels, *self.annotations):
            if key.partition("/")[0] in (GROUP, KUEUE_GROUP):
                raise ValueError(f"{key} would change what a run measures; remove it")
        return self


class Listen(Input):
    """Where downloads, probes and the operator's own metrics are served."""

    host: str = "127.0.0.1"
    """The address."""
    port: Port = 8080
    """The port."""


class KueueSettings(Input):
    """How to reach Kueue."""

    namespace: str = "kueue-system"
    """Where its pods run."""
    pod_selector: str = "app.kubernetes.io/name=kueue,control-plane=controller-manager"
    """The labels of its pods. Each is scraped until the leader is found."""
    metrics_url: str | None = None
    """One fixed address to scrape, in place of finding the leader."""
    ca_file: str | None = None
    """Verifies its metrics certificate. Kueue's default one is self-signed at start-up and cannot be verified."""
    server_name: str | None = None
    """The name in that certificate."""
    client_qps: int | None = None
    """Its clientConnection.qps, to be stored with each result. By default, that of its ConfigMap."""
    memory_limit: Quantity | None = None
    """Its memory limit, where that cannot be read from its pods."""
    wait_for_pods_ready: bool | None = None
    """Whether bare Workloads must be marked ready. By default true if Kueue's ConfigMap has waitForPodsReady, or Kueue
    is 0.19 or later."""
    pprof_url: str | None = None
    """The address of its pprofBindAddress."""
    log_file: str | None = None
    """Its log, where it does not run as a pod."""


class SchedulerSettings(Input):
    """How to reach kube-scheduler."""

    metrics_url: str | None = None
    """Its metrics address. Without it, the scheduler's own figures are absent."""


class HostSettings(Input):
    """The machine of a sandbox, whose CPU all its programs share."""

    pids_dir: str | None = None
    """The sandbox's folder of pid files. Without it, the host is not looked at."""
    record_cpu: bool = True
    """Records how busy the host is, so that its slowness is not taken for Kueue's."""


class Settings(Input):
    """The operator's configuration. Changes apply without a restart, except to artifactsDir, listen and the Lease."""

    artifacts_dir: str = "artifacts"
    """The folder of the volume that holds the runs' files."""
    listen: Listen = Field(default_factory=Listen)
    """The operator's server."""
    lease_namespace: str = SYSTEM_NAMESPACE
    """Where the Lease and the account kueuebench-scraper are."""
    lease_duration: _LeaseDuration = "60s"
    """How long a dead operator's Lease blocks the next."""
    paused: bool = False
    """Pauses all runs. A running step is removed, and repeated when the pause ends."""
    simulated_nodes: bool = False
    """Marks every result as coming from simulated nodes. Nodes that KWOK manages are also noticed without it."""
    scrape_interval: PositiveDuration = "5s"
    """The time between scrapes during a step."""
    quiet_period: Duration = "5s"
    """The quiet time measured before a step that has no direct arm."""
    cleanup_timeout: PositiveDuration = "2m"
    """How long clean-up goes on when no further object disappears."""
    watch_idle_timeout: PositiveDuration = "90s"
    """A run reopens a watch that is silent for this long. The apiserver sends a bookmark every minute."""
    retry_for: PositiveDuration = "60s"
    """How long a failing request is tried again."""
    images: Images = Field(default_factory=Images)
    """The default images."""
    pods: PodSettings = Field(default_factory=PodSettings)
    """The Jobs' pods."""
    kueue: KueueSettings = Field(default_factory=KueueSettings)
    """How to find Kueue and read its metrics."""
    scheduler: SchedulerSettings = Field(default_factory=SchedulerSettings)
    """How to read kube-scheduler's metrics."""
    host: HostSettings = Field(default_factory=HostSettings)
    """A sandbox's machine."""
    limits: Limits = Field(default_factory=Limits)
    """The limits of every namespace."""
    namespaces: dict[str, Limits] = Field(default_factory=dict)
    """Overrides of single limits, by namespace."""

    @model_validator(mode="after")
    def _inherit(self) -> Self:
        for name, override in self.namespaces.items():
            self.namespaces[name] = Limits.model_validate(
                _merged(self.limits.model_dump(), override.model_dump(exclude_unset=True))
            )
        return self

    def limits_for(self, namespace: str) -> Limits:
        return self.namespaces.get(namespace, self.limits)


def _merged(base: Json, override: Json) -> Json:
    return base | {
        key: _merged(base[key], value) if isinstance(value, dict) and key in base else value
        for key, value in override.items()
    }
