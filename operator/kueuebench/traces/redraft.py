"""An observed run's trace as a draft again, so that the flags map it as they map any other."""

from kueuebench.api import names
from kueuebench.traces.draft import Draft, Entry, Tally
from kueuebench.traces.trace import Trace


def draft_of(trace: Trace) -> Draft:
    tally = Tally()
    for remark in trace.remarks:
        tally.add(remark)
    for note in trace.notes:
        tally.note(note)
    entries = [
        Entry(
            row=row,
            id=job.id,
            submitted_at=job.submitted_at,
            run_time=job.run_time,
            pod_sets=job.pod_sets,
            real_wait=job.real_wait,
            is_run_time_guessed=job.is_run_time_guessed,
            priority=job.priority,
            priority_class=job.priority_class,
            at_start=job.at_start,
            kueue_order=job.kueue_order,
        )
        for row, job in enumerate(trace.jobs)
    ]
    return Draft(
        format=trace.format,
        rows=trace.rows,
        tally=tally,
        places=[f"job {job.id}" for job in trace.jobs],
        columns={
            "queue": [job.queue for job in trace.jobs],
            "queueName": [names.queue_name(job.queue) for job in trace.jobs],
            "namespace": [names.queue_namespace(job.queue) or "" for job in trace.jobs],
            "priorityClass": [job.priority_class or "" for job in trace.jobs],
            "priority": [str(job.priority) for job in trace.jobs],
        },
        entries=entries,
        queue_columns=("queue", "queueName", "namespace"),
        priority_columns=("priorityClass", "priority", "queue", "queueName", "namespace"),
        begins_at=trace.begins_at,
        is_from_kueue=trace.is_from_kueue,
    )
