"""The job failed while fetching or building what the suite needs."""

from collections.abc import Iterator

from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs.signatures import signature
from kueuebench.diagnose.rules.envtest_did_not_start import NO_BINARY
from kueuebench.diagnose.rules.registry import Cause, Hit, cite
from kueuebench.diagnose.suite.job import Job
from kueuebench.diagnose.suite.values import shortened

CAUSE = Cause(
    "DownloadOrBuild",
    "Run the job again. If a registry refused, use a mirror or retry the download; if the code did not build, fix it.",
)
BROKEN = signature(
    r"toomanyrequests|429 Too Many Requests|failed to solve|TLS handshake timeout|error building node image"
    r"|failed to pull image|Error response from daemon|curl: \(\d+\)|\[build failed\]|Failed to compile"
    r"|go: .*(i/o timeout|unexpected EOF|connection reset|50[234] |stream error)|unable to download requested version"
    r"|(proxy|sum)\.golang\.org.*(: 50\d |stream error|i/o timeout|unexpected EOF|connection reset)"
    r"|Failed to pull \S+ with error|layer verification failed"
    r"|npm (error|ERR!) (code E(CONN|TIMEDOUT|AI_AGAIN)|network)"
    r"|unable to fetch (checksum|hash) for requested version|unable to find a version that was supported",
    "build",
)


@CAUSE.in_job
def before_the_suite(job: Job) -> Iterator[Hit]:
    # One that a retry got over is not in the tail.
    if not job.suite_started and (broken := [entry for entry in job.tail if entry in BROKEN]):
        yield Hit(92, "A download or a build failed, and no suite started.", cite(broken, BROKEN))


@CAUSE.in_logs
def of_envtest(case: Case) -> Iterator[Hit]:
    """make goes on after setup-envtest has failed, so the suite starts without its programs."""
    failed = [
        entry for entry in case.job.having(BROKEN) if "requested version" in entry.text or "envtest" in entry.text
    ]
    if failed and (said := case.said(NO_BINARY)):
        message = f"envtest's download failed, so the suite had no etcd or apiserver: {shortened(failed[-1].text, 160)}"
        yield Hit(93, message, cite(failed[-1:], BROKEN) + cite(said[:1], NO_BINARY))
