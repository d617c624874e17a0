"""Runs cases side by side in one sandbox, and says which need looking into."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq

from kueuebench.analysis.conclude import Analysis
from kueuebench.artifacts.reader import StoredRun
from kueuebench.sandbox import Options, Sandbox
from tests.e2e.harness import Cluster
from tests.soak.cases import Case, setup_text

SUSPECT_STALL_SECONDS = 8
"""A case is too short for NoStall to raise most false alarms, so far shorter stalls are looked into as well."""
PROVEN_STALL_SECONDS = 30
# A head that never fits may rightly hold a case up for ever.
_ENDINGS = ("Completed", "Stalled")


@dataclass
class Outcome:
    case: Case
    folder: Path
    status: dict

    @property
    def failures(self):
        checks = self.status.get("checks", [])
        failed = [check for check in checks if (check["kind"], check["outcome"]) == ("Correctness", "Failed")]
        return [f"{check['name']}: {check['message']}" for check in failed]

    def kueue_forgot_a_victim(self):
        """Whether a preempted Job was left waiting though no Job held any quota. It had fitted before, so it fits.

        Kueue 0.17.0 does that now and then on a busy machine. This shares nothing with the check NoStall.
        """
        holding, waiting = set(), {}
        for event in pq.read_table(self.folder / "events.parquet").to_pylist():
            if event["event"] == "deleted":
                idle_for = (event["observed_at"] - max(waiting.values(), default=event["observed_at"])).total_seconds()
                return not holding and idle_for > PROVEN_STALL_SECONDS
            if event["event"] == "quota_reserved":
                holding.add(event["job"])
                waiting.pop(event["job"], None)
            elif event["event"] == "quota_released":
                holding.discard(event["job"])
                waiting = dict.fromkeys(waiting, event["observed_at"])
            elif event["event"] == "requeued":
                waiting[event["job"]] = event["observed_at"]
        return False

    def doubts(self):
        if not (self.folder / "run.json").exists():
            return [f"it did not run: {self.status['findings'][0]['message']}"]
        run = StoredRun(self.folder)
        ending = run.record.ending
        found = (
            [] if ending.phase == "Completed" or ending.reason in _ENDINGS else [f"{ending.reason}: {ending.message}"]
        )
        for data in Analysis(run).steps(run.record):
            stall = data.replay.stalls.longest
            if (
                stall
                and stall.length > SUSPECT_STALL_SECONDS * 1e6
                and not (data.proven_stall or data.surroundings.shares_gate)
            ):
                found.append(f"class {stall.job_class} had room for {stall.length / 1e6:.0f} s: {stall.event.cite()}")
        return found

    def keep(self, folder, version=None):
        """With the files that `kueuebench run --sandbox` takes to try it alone."""
        if self.folder.exists():
            shutil.copytree(self.folder, folder, dirs_exist_ok=True)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "setup.yaml").write_text(setup_text([self.case], version))
        (folder / "run.yaml").write_text(self.case.run_text())


def run_together(cases, folder, at_once, version=None):
    """Gives each one's outcome. The cases must have one Configuration."""
    (folder / "setup.yaml").write_text(setup_text(cases, version))
    sandbox = Sandbox(folder / "sandbox")
    sandbox.up(Options(setup=(folder / "setup.yaml",)), lambda _: None)
    try:
        cluster = Cluster(sandbox)
        cluster.ignore_the_host()

        def run(case):
            spec = {"job": None, "queueName": None} | case.spec
            ended = cluster.platform.wait(cluster.platform.start(name=case.name, **spec), timeout=600)
            return Outcome(case, cluster.platform.folder(ended), ended["status"])

        with ThreadPoolExecutor(at_once) as pool:
            yield from pool.map(run, cases)
    finally:
        sandbox.down(grace=0)
