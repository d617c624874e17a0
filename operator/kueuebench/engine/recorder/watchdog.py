"""Notices that a step will never end."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress

from kueuebench.api import units
from kueuebench.api.log import SECOND
from kueuebench.api.plan import Step
from kueuebench.engine.endings import RunEndedError
from kueuebench.kube.client import Client, path
from kueuebench.kube.errors import ApiError
from kueuebench.record.state import JobState
from kueuebench.record.tracker import Tracker
from kueuebench.scenarios import podgroups

LOOK_EVERY_SECONDS = 5
# Not a conflict or a time-out, which the Job controller's next try may get past.
_REFUSAL = re.compile(r"is forbidden|is invalid|denied")

# The kubelet tries again after 10, 20 and 40 s, so a registry that was only busy has had its chances by then.
CONTAINER_PATIENCE = 60 * SECOND
SCHEDULER_PATIENCE = 60 * SECOND
_NO_IMAGE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError")
_NO_CONTAINER = ("CreateContainerConfigError", "CreateContainerError")


def _lacks_pods(job: JobState) -> bool:
    return job.uid is not None and not job.suspended and not job.ended and not job.pods


def _is_ignored(job: JobState) -> bool:
    """A scheduler that has looked at a pod either binds it, or says on it why not."""
    pods = (job.pods or {}).values()
    return any(not (pod.is_gated or pod.scheduled or pod.blocked or pod.finished) for pod in pods)


def check_scheduler(step: Step, tracker: Tracker, stall_timeout: str, quiet: int) -> None:
    """`quiet` is the microseconds since anything happened to a job that is not background."""
    if quiet < min(units.milliseconds(stall_timeout) * 1000, SCHEDULER_PATIENCE):
        return
    names = {
        name: shape.scheduler_name or ""
        for name, shape in step.shapes.items()
        if shape.has_own_scheduler and name not in step.unmeasured
    }
    jobs = tracker.unsettled.values() if names else ()
    ignored = [job for job in jobs if job.job_class in names and _is_ignored(job)]
    if not ignored:
        return
    scheduler = names[ignored[0].job_class]
    fix = "check job.schedulerName, and that this scheduler runs"
    if podgroups.is_needed_by(scheduler) and step.pod_group_api:
        fix += ", and that its queue named default has the status.state Open"
    elif podgroups.is_needed_by(scheduler):
        fix = "it takes only pods that are in a PodGroup, which the cluster does not serve; install its CRDs"
    raise RunEndedError(
        "SchedulerSilent",
        f"{step.title}: for {quiet / SECOND:.0f} s, the scheduler {scheduler} has neither placed nor refused the pods "
        f"of {len(ignored)} Jobs; {fix}",
    )


def check_progress(step: Step, tracker: Tracker, stall_timeout: str, quiet: int) -> None:
    """`quiet` is the microseconds since anything happened or was due. A job at work is given its duration on top."""
    allowed = units.milliseconds(stall_timeout) * 1000
    if quiet < allowed:
        return
    working = [job for job in tracker.unsettled.values() if job.is_at_work(has_pods=step.has_pods)]
    allowed += max((job.duration_milliseconds for job in working), default=0) * 1000
    allowed += max(shape.stop_delay_milliseconds or 0 for shape in step.shapes.values()) * 1000
    if quiet >= allowed:
        unfinished = step.awaited_jobs - tracker.awaited_ended
        raise RunEndedError(
            "Stalled",
            f"{step.title}: nothing happened for {quiet / SECOND:.0f} s, with {unfinished} of "
            f"{step.awaited_jobs} Jobs unfinished (policy.stallTimeout is {stall_timeout})",
        )


def check_containers(step: Step, tracker: Tracker, now: int) -> None:
    """A pod whose container cannot be made holds its quota, and the kubelet would try for ever."""
    for job in tracker.blocked.values():
        for pod in (job.pods or {}).values():
            if pod.obstacle is None or now - pod.obstacle.since < CONTAINER_PATIENCE:
                continue
            lasted = f"for {CONTAINER_PATIENCE // SECOND} s"
            said = f"{pod.obstacle.reason}: {pod.obstacle.message}"
            if pod.obstacle.reason in _NO_IMAGE:
                raise RunEndedError(
                    "ImageUnavailable",
                    f"{step.title}: a pod could not get the image {step.shapes[job.job_class].image} {lasted} "
                    f"({said}); check job.image, or have the platform team point the setting images at a registry "
                    "that the nodes can reach",
                )
            if pod.obstacle.reason in _NO_CONTAINER:
                raise RunEndedError(
                    "ContainerRefused",
                    f"{step.title}: a node refused a pod's container {lasted} ({said}); "
                    "have the platform team check the setting pods",
                )


async def _refusal_of(jobs: set[str], runners: Mapping[str, Client]) -> str | None:
    """A JobSet's own Job has the JobSet's name, and more."""
    for namespace, runner in runners.items():
        async for page in runner.pages(path("v1", "events", namespace), {"fieldSelector": "reason=FailedCreate"}):
            for event in page["items"]:
                name = event["involvedObject"].get("name", "")
                if jobs & {name, name.rsplit("-", 2)[0]} and _REFUSAL.search(event.get("message", "")):
                    return str(event["message"])
    return None


async def rejected_pods_alarm(runners: Mapping[str, Client], step: Step, tracker: Tracker) -> None:
    """A policy that refuses pods does so only after admission, and the Job then holds quota for nothing.

    The Job controller tells of it in an Event alone. Those are listed only when a Job has gone without a pod from one
    look to the next.
    """
    suspects: set[str] = set()
    pause = LOOK_EVERY_SECONDS
    while True:
        await asyncio.sleep(pause)
        podless = {job.name for job in tracker.unsettled.values() if _lacks_pods(job)}
        stuck = podless & suspects
        suspects = podless
        if not stuck:
            continue
        pause *= 2  # if no policy is to blame, the Job controller is only slow, and needs no more load
        with suppress(ApiError):
            refusal = await _refusal_of(stuck, runners)
            if refusal:
                raise RunEndedError("PodsRejected", f"{step.title}: its Jobs may not create their pods: {refusal}")
