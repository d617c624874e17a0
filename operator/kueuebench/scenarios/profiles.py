"""The profiles' defaults."""

from dataclasses import dataclass

from kueuebench.api.job import JobSpec


@dataclass(frozen=True)
class Defaults:
    """What a profile fills in where the spec says nothing."""

    job: JobSpec
    counts: list[int]
    repeats: int
    timeout: str
    fills_quota: bool
    """Whether its own scenarios include backlog and preemption, where the queue allows them."""


def _job(cpu: str, size: str, duration: str) -> JobSpec:
    return JobSpec(cpu=cpu, memory=size, ephemeral_storage=size, duration=duration, pods=1, load="sleep")


PROFILES: dict[str, Defaults] = {
    "local-safe": Defaults(_job("100m", "256Mi", "5s"), counts=[2, 4, 8], repeats=1, timeout="30m", fills_quota=False),
    "cluster-scale": Defaults(_job("1", "1Gi", "1s"), counts=[16, 64, 256], repeats=3, timeout="1h", fills_quota=True),
}
