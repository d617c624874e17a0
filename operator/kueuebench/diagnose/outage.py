"""Whether the end of a controller's process bears on a failure. The rules for its several causes share this."""

import re

from kueuebench.diagnose.case import CLOCK_SLACK_SECONDS, Case
from kueuebench.diagnose.logs.entry import Entry
from kueuebench.diagnose.logs.layout import KUEUE_NAMESPACE
from kueuebench.diagnose.logs.signatures import signature
from kueuebench.diagnose.model import Citation

# A restart, the wait for the old lease to run out, and filling the caches.
RECOVERY_SECONDS = 45
# A log that goes on for longer than this after a line did not end with it.
LAST_WORDS_SECONDS = 35
BACKING_OFF = signature(r"CrashLoopBackOff", "kubelet")
_COUNTS_RESTARTS = re.compile(r"no restarts|[Rr]estart ?[Cc]ount\W+[1-9]|has restarted|restarted \d+ time")
RESTARTED = re.compile(r'in \\?"([-a-z0-9.]+)\\?" has restarted')
_MISSES_KUEUE = re.compile(r"webhook|connection refused")


def is_kueue(pod: str | None) -> bool:
    return pod is not None and (pod.startswith(f"{KUEUE_NAMESPACE}/") or "/kueue-controller-manager" in pod)


def is_controller(case: Case, pod: str | None) -> bool:
    """Kueue, another controller whose log is here, or the pod that the failure says has restarted."""
    named = (RESTARTED.search(entry.text) for entry in case.failure.message)
    if any(found and (pod or "").endswith(f"/{found[1]}") for found in named):
        return True
    return is_kueue(pod) or any(file.pod == pod and file.role == "controller" for file in case.files)


def score(case: Case, death: Entry, pod: str | None) -> int:
    """0 if the process ended after the failure, or was back long before it."""
    failure = case.failure
    words = "\n".join(entry.text for entry in (*failure.message, *filter(None, [failure.last_step])))
    if death.time > case.failed_at + CLOCK_SLACK_SECONDS:
        return 0
    if restarted := RESTARTED.search(words):
        return 90 if pod is None or pod.endswith(f"/{restarted[1]}") else 0
    if any(file.pod == pod and file.role == "controller" for file in case.files):
        # Few tests need any one of the other controllers.
        return 58 if case.during_wait(death, RECOVERY_SECONDS) and case.expects_progress else 0
    if case.during_wait(death):
        return 90
    if death.time > case.failed_at:
        return 0
    if _COUNTS_RESTARTS.search(words) or any(case.during_wait(entry) for entry in case.about(pod, BACKING_OFF)):
        return 90
    if case.during_wait(death, RECOVERY_SECONDS) or (death.at and case.during_test(death)):
        return 90 if _MISSES_KUEUE.search(words) else 55 if failure.timed_out else 30
    return 0


def ends_its_log(case: Case, entry: Entry) -> bool:
    last = case.last_lines.get(entry.file)
    return last is None or last.time - entry.time <= LAST_WORDS_SECONDS


def restart_of(case: Case, pod: str | None) -> list[Citation]:
    """A line of the log that the pod's container wrote after a restart."""
    later = sorted(file.name for file in case.files if file.pod == pod and file.restart)
    return [case.last_lines[name].cite() for name in later if name in case.last_lines][:1]
