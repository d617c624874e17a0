"""From what a kubelet writes to what is recorded, and from there to when a container ran."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from kueuebench.analysis import pods
from kueuebench.analysis.pods import PodTimes
from kueuebench.api.log import SECOND
from kueuebench.engine.endings import RunEndedError
from kueuebench.engine.recorder import watchdog
from kueuebench.record.state import JobState
from kueuebench.record.tracker import Tracker
from tests.unit.builders import UID, plan

STARTED, EXITED = "2026-01-01T00:00:01Z", "2026-01-01T00:00:02Z"
RUNNING = {"running": {"startedAt": STARTED}}
EXITED_0 = {"terminated": {"reason": "Completed", "startedAt": STARTED, "finishedAt": EXITED}}
EPOCH = 1_767_225_600 * SECOND


class Recording:
    def __init__(self):
        self.events = []
        self.tracker = Tracker(UID, self.events.append)
        self.tracker.submitted(JobState("j", "default", "q", 0, 0, uid="job", suspended=False), 0, 0)

    def pod(self, phase, load, *, at=1, deleted=False, **others):
        metadata = {"name": "p", "ownerReferences": [{"kind": "Job", "name": "j", "uid": "job"}]}
        statuses = [{"name": name, "state": state} for name, state in (others | {"load": load}).items()]
        obj = {
            "metadata": metadata | ({"deletionTimestamp": EXITED} if deleted else {}),
            "spec": {"nodeName": "n"},
            "status": {"phase": phase, "containerStatuses": statuses},
        }
        self.tracker.observe("pods", obj, False, at)
        return self

    def job(self, suspend):
        metadata = {"name": "j", "uid": "job", "ownerReferences": [{"uid": UID}]}
        self.tracker.observe("jobs", {"metadata": metadata, "spec": {"suspend": suspend}}, False, 1)
        return self

    def told(self):
        return [(event.event, event.reported_at and (event.reported_at - EPOCH) // SECOND) for event in self.events[3:]]


def test_a_phase_of_running_after_the_exit_is_not_a_running_container():
    recording = Recording().pod("Running", EXITED_0).pod("Succeeded", EXITED_0)
    assert recording.told() == [("pod_ran", 1), ("pod_finished", 2)]


def test_a_sidecars_times_are_not_the_loads():
    creating, sidecar = {"waiting": {"reason": "ContainerCreating"}}, {"running": {"startedAt": "2026-01-01T00:00:00Z"}}
    recording = Recording().pod("Running", creating, envoy=sidecar).pod("Running", RUNNING, envoy=sidecar)
    assert recording.told() == [("pod_running", 1)]


@pytest.mark.parametrize("started", [None, "1970-01-01T00:00:00Z"])
def test_a_container_that_never_started_did_not_run(started):
    recording = Recording().pod("Failed", {"terminated": {"reason": "StartError", "startedAt": started}})
    assert [event.event for event in recording.events[3:]] == ["pod_finished"]


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_a_stopped_pod_is_evicted_or_deleted_whatever_its_exit_code(phase):
    admitted_again = Recording().pod("Running", RUNNING).job(suspend=True).job(suspend=False)
    assert admitted_again.pod(phase, EXITED_0, deleted=True).events[-1].reason == "Evicted"
    assert Recording().pod("Running", RUNNING).pod(phase, EXITED_0, deleted=True).events[-1].reason == "Deleted"


def test_only_a_lasting_image_error_ends_the_run():
    step, recording = plan({"type": "control"}).steps[0], Recording()
    for second, reason in ((0, "ErrImagePull"), (10, "ImagePullBackOff"), (59, "ErrImagePull")):
        recording.pod("Pending", {"waiting": {"reason": reason, "message": "not found"}}, at=second * SECOND)
    watchdog.check_containers(step, recording.tracker, 59 * SECOND)
    with pytest.raises(RunEndedError, match=r"image docker\.io/library/busybox.*not found") as ended:
        watchdog.check_containers(step, recording.tracker, 60 * SECOND)
    assert ended.value.ending.reason == "ImageUnavailable"
    watchdog.check_containers(step, recording.pod("Running", RUNNING).tracker, 600 * SECOND)


def milliseconds(least, most):
    return st.integers(least, most).map(lambda value: value * 1000)


def reported(bound, start, duration, start_lag, exit_lag, skew=0):
    """A pod as a kubelet would tell it. One that exits before its start is reported is never seen running."""
    pod = PodTimes("j", duration, EPOCH, "n", EPOCH + bound, succeeded=True)
    true_start, true_exit = pod.scheduled_at + start, pod.scheduled_at + start + duration
    pod.running_at = true_start + start_lag if start_lag < duration else None
    pod.finished_at = true_exit + exit_lag
    pod.start_stamp, pod.exit_stamp = ((at + skew) // SECOND * SECOND for at in (true_start, true_exit))
    return pod, true_start, true_exit


KUBELET = {
    "bound": milliseconds(0, 999),
    "start": milliseconds(0, 6000),
    "duration": milliseconds(0, 4000),
    "start_lag": milliseconds(0, 1500),
    "exit_lag": milliseconds(0, 7000),
}


@given(**KUBELET)
@example(bound=0, start=50_000, duration=SECOND, start_lag=900_000, exit_lag=1_100_000)
def test_the_true_times_lie_within_the_bounds_and_half_a_second_of_the_estimates(**told):
    pod, start, exit = reported(**told)
    assert pods.settle([pod], pod.finished_at, simulated=False) is None
    lifetime = pod.lifetime
    assert lifetime.start.earliest <= start <= lifetime.start.latest
    assert lifetime.exit.earliest <= exit <= lifetime.exit.latest
    assert max(abs(lifetime.started_at - start), abs(lifetime.exited_at - exit)) <= SECOND // 2


@given(skew=st.sampled_from([-3600, -10, 10, 3600]), **KUBELET)
def test_a_node_whose_clock_is_off_gives_no_times_and_still_true_bounds(skew, **told):
    pod, start, exit = reported(**told, skew=skew * SECOND)
    assert "clock is off" in pods.settle([pod], pod.finished_at, simulated=False) and pod.started_at is None
    assert pod.lifetime.start.latest >= start and pod.lifetime.exit.earliest <= exit


def test_a_container_that_overran_is_not_taken_at_its_duration():
    pod, start, exit = reported(0, SECOND, 9 * SECOND, 0, 2 * SECOND)
    pod.duration = 3 * SECOND
    pods.settle([pod], pod.finished_at, simulated=False)
    assert abs(pod.lifetime.exited_at - pod.lifetime.started_at - (exit - start)) <= SECOND
