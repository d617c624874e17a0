"""The job failed while fetching or building what the suite needs."""

from collections.abc import Iterator

from kueuebench.diagnose.logs.signatures import signature
from kueuebench.diagnose.rules.registry import Cause, Hit, cite
from kueuebench.diagnose.suite.job import Job

CAUSE = Cause(
    "DownloadOrBuild",
    "Run the job again. If a registry refused, use a mirror or retry the download; if the code did not build, fix it.",
)
BROKEN = signature(
    r"toomanyrequests|429 Too Many Requests|failed to solve|TLS handshake timeout|error building node image"
    r"|failed to pull image|Error response from daemon|curl: \(\d+\)|\[build failed\]|Failed to compile"
    r"|go: .*(i/o timeout|unexpected EOF|connection reset|50[234] )",
    "build",
)


@CAUSE.in_job
def before_the_suite(job: Job) -> Iterator[Hit]:
    # One that a retry got over is not in the tail.
    if not job.suite_started and (broken := [entry for entry in job.tail if entry in BROKEN]):
        yield Hit(92, "A download or a build failed, and no suite started.", cite(broken, BROKEN))
