"""The report's time and size at 50,000 Jobs, beside 5,000.

Both runs are the fixture's real trace, scaled: its preemption step, which has the most events for each Job, is laid
over itself with new names, against a quota that is as many times larger, and stretched to 20 Jobs a second.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kueuebench.api.log import SECOND
from kueuebench.artifacts.reader import read_record
from tests.unit.report import runs

SCENARIO = "evict"
JOBS_PER_SECOND = 20
MAX_BYTES = 5_000_000
_NAMES = ("job", "preemptor", "pod", "workload_uid")


def _moved(table, origin, stretch, shift, suffix=""):
    for position, field in enumerate(table.schema):
        column = table[position]
        if pa.types.is_timestamp(field.type):
            since = pc.subtract(column.cast(pa.int64()), origin)
            column = pc.add(pc.multiply(since, stretch), origin + shift).cast(field.type)
        elif field.name in _NAMES:
            column = pc.binary_join_element_wise(column, suffix, "-")
        table = table.set_column(position, field, column)
    return table


def _longer_scrapes(table, origin, length, stretch):
    """The step's scrapes again and again, so that they stay as frequent. Each round is a process of its own."""
    position = table.schema.get_field_index("instance")
    return [
        _moved(table, origin, 1, number * length).set_column(
            position, "instance", pc.binary_join_element_wise(table["instance"], str(number), "-")
        )
        for number in range(stretch)
    ]


def build(folder, jobs):
    """Gives the number of Jobs in the run. Its results stay those of the fixture; only the tables grow."""
    record = read_record(runs.copy(folder))
    step, attempt = next(pair for pair in record.counted() if pair[0].scenario == SCENARIO)
    origin, length = attempt.started_at, attempt.ended_at - attempt.started_at
    copies, stretch = -(-jobs // step.jobs), max(1, jobs * SECOND // JOBS_PER_SECOND // length)
    for name, order in (("events", "observed_at"), ("jobs", "submitted_at"), ("metrics", "observed_at")):
        table = pq.read_table(folder / f"{name}.parquet")
        own, rest = table.filter(pc.field("scenario") == SCENARIO), table.filter(pc.field("scenario") != SCENARIO)
        if name == "metrics":
            parts = _longer_scrapes(own, origin, length, stretch)
        else:
            parts = [_moved(own, origin, stretch, number * 100, str(number)) for number in range(copies)]
        runs.store_table(folder, f"{name}.parquet", pa.concat_tables([rest, *parts]).combine_chunks().sort_by(order))

    def grow(document):
        document["attempts"][step.index]["endedAt"] = origin + length * stretch + copies * 100
        for quota in document["queues"]["clusterQueues"]["team-a"]["quotas"]:
            quota["nominal"] *= copies

    runs.edit_record(folder, grow)
    return pq.read_metadata(folder / "jobs.parquet").num_rows


def _cpu_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def main():
    print(f"{'Jobs':>7} {'events':>10} {'wall s':>7} {'CPU s':>6} {'page kB':>8}")
    measured = []
    for jobs in (5_000, 50_000):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            built, events = build(folder, jobs), pq.read_metadata(folder / "events.parquet").num_rows
            began, spent = time.perf_counter(), _cpu_seconds()
            subprocess.run([sys.executable, "-m", "kueuebench", "report", name], check=True, stdout=subprocess.DEVNULL)
            wall, cpu = time.perf_counter() - began, _cpu_seconds() - spent
            size = (folder / "report.html").stat().st_size
        measured.append((cpu, size))
        print(f"{built:>7,} {events:>10,} {wall:>7.1f} {cpu:>6.1f} {size / 1000:>8,.0f}")
    (small_cpu, small_size), (cpu, size) = measured
    print(f"Ten times the Jobs: {cpu / small_cpu:.1f} times the CPU, {size / small_size:.2f} times the page.")
    if size >= MAX_BYTES or cpu > 10 * small_cpu:
        sys.exit("The page must stay under 5 MB, and its time must not grow faster than the Jobs.")


if __name__ == "__main__":
    main()
