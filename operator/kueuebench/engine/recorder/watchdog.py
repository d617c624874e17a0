"""Notices that a step will never end."""

import asyncio
import re
from contextlib import suppress

from kueuebench.api import units
from kueuebench.api.log import SECOND
from kueuebench.api.plan import Step
from kueuebench.engine.endings import RunEndedError
from kueuebench.kube.client import Client, path
from kueuebench.kube.errors import ApiError
from kueuebench.record.state import JobState
from kueuebench.record.tracker import Tracker

LOOK_EVERY_SECONDS = 5
# Not a conflict or a time-out, which the Job controller's next try may get past.
_REFUSAL = re.compile(r"is forbidden|is invalid|denied")

# The kubelet tries again after 10, 20 and 40 s, so a registry that was only busy has had its chances by then.
CONTAINER_PATIENCE = 60 * SECOND
_NO_IMAGE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError")
_NO_CONTAINER = ("CreateContainerConfigError", "CreateContainerError")


def _lacks_pods(job: JobState) -> bool:
    return job.uid is not None and not job.suspended and not job.ended and not job.pods


def check_progress(step: Step, tracker: Tracker, stall_timeout: str, quiet: int) -> None:
    """`quiet` is the microseconds since anything happened or was due. A job at work is given its duration on top."""
    allowed = units.milliseconds(stall_timeout) * 1000
    if quiet < allowed:
        return
    working = [job for job in tracker.unsettled.values() if job.is_at_work(has_pods=step.has_pods)]
    allowed += max((job.duration_milliseconds for job in working), default=0) * 1000
    if quiet >= allowed:
        raise RunEndedError(
            "Stalled",
            f"{step.title}: nothing happened for {quiet / SECOND:.0f} s, with {step.jobs - tracker.ended} of "
            f"{step.jobs} Jobs unfinished (policy.stallTimeout is {stall_timeout})",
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


async def _refusal_of(job_uids: set[str | None], runner: Client, namespace: str) -> str | None:
    async for page in runner.pages(path("v1", "events", namespace), {"fieldSelector": "reason=FailedCreate"}):
        for event in page["items"]:
            if event["involvedObject"].get("uid") in job_uids and _REFUSAL.search(event.get("message", "")):
                return str(event["message"])
    return None


async def rejected_pods_alarm(runner: Client, namespace: str, step: Step, tracker: Tracker) -> None:
    """A policy that refuses pods does so only after admission, and the Job then holds quota for nothing.

    The Job controller tells of it in an Event alone. Those are listed only when a Job has gone without a pod from one
    look to the next.
    """
    suspects: set[str | None] = set()
    pause = LOOK_EVERY_SECONDS
    while True:
        await asyncio.sleep(pause)
        podless = {job.uid for job in tracker.unsettled.values() if _lacks_pods(job)}
        stuck = podless & suspects
        suspects = podless
        if not stuck:
            continue
        pause *= 2  # if no policy is to blame, the Job controller is only slow, and needs no more load
        with suppress(ApiError):
            refusal = await _refusal_of(stuck, runner, namespace)
            if refusal:
                raise RunEndedError("PodsRejected", f"{step.title}: its Jobs may not create their pods: {refusal}")
