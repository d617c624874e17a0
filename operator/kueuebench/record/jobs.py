"""A Job's transitions."""

from kueuebench.record.objects import conditions, is_true
from kueuebench.record.state import Change


def track(change: Change) -> None:
    job = change.job
    suspended = bool(change.obj["spec"].get("suspend"))
    if suspended != job.suspended:
        job.suspended = suspended
        change.emit("job_suspended" if suspended else "job_resumed")
    if job.ended:
        return
    found = conditions(change.obj)
    if is_true(found, "Complete"):
        change.emit("completed", found["Complete"])
    elif is_true(found, "Failed"):
        reason = "OOMKilled" if job.oom_killed else found["Failed"].get("reason")
        change.emit("failed", found["Failed"], explain=True, reason=reason)
