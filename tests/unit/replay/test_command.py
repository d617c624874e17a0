"""`kueuebench replay` up to its sandbox, and from there with a stand-in."""

import asyncio
import json
import signal
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from kueuebench.api.errors import UserError
from kueuebench.cli.main import app
from kueuebench.replay import conclusion, policy
from kueuebench.replay.arm import Arm
from kueuebench.replay.policy import Policy
from tests.replaying import queue, write_setup
from tests.unit.replay.stand_in import StandIn


@pytest.fixture
def replay(tmp_path, monkeypatch):
    """An arm that is called `stopped` gets a Ctrl-C while its sandbox starts."""

    class Unbuilt(Arm):
        @classmethod
        def plan(cls, name, paths, setup, without, *_):
            policy.refuse_wall_clock(setup)
            return cls(name, SimpleNamespace(kueue=SimpleNamespace(version=None)), Policy.of(setup))

        def replay(self, stepper, on_progress):
            if self.name == "stopped":
                raise KeyboardInterrupt
            asyncio.run(stepper.run(StandIn(self.policy), on_progress))

    monkeypatch.setattr("kueuebench.replay.arm.Arm", Unbuilt)
    monkeypatch.setattr("kueuebench.cli.sandbox.clean_up_when_ended", lambda: None)
    monkeypatch.setattr("kueuebench.report.can_draw", lambda: False)
    monkeypatch.chdir(tmp_path)
    write_setup(tmp_path / "a.yaml", *queue("a", 4))
    write_setup(tmp_path / "b.yaml", *queue("b", 4))
    (tmp_path / "t.csv").write_text("job,submit,duration,cpus,queue\n1,0,5,1,a\n2,0,5,1,b\n")

    def run(flags):
        line = ["replay", "t.csv", "--setup", "a.yaml", "-o", "out", *flags.split()]
        return CliRunner().invoke(app, line, catch_exceptions=False)

    return run


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--arm base=b.yaml", "give it another name"),
        ("--arm split=b.yaml", "arm base: job 2 goes to LocalQueue b/main, which only other arms have"),
        ("--passes 0", "--passes is 0"),
        ("--requeue-delay 1", "--requeue-delay: '1' is not a duration"),
        ("--requeue-delay 2h", "at most 1h"),
        ("--map-queue a=- --map-queue b=-", "drops every job"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_made(replay, tmp_path, flags, said):
    with pytest.raises(UserError, match=said):
        replay(flags)
    assert not (tmp_path / "out").exists()


def test_jobs_can_be_dropped_and_are_counted(replay):
    report = json.loads(replay("--map-queue b=- --json").stdout)
    assert report["jobs"] == 1 and "1 dropped: --map-queue sends it nowhere (first at line 3)." in report["reading"]


def test_an_arm_that_did_not_run_is_named_and_a_second_ctrl_c_loses_nothing(replay, tmp_path, monkeypatch):
    conclude = conclusion.conclude
    monkeypatch.setattr(conclusion, "conclude", lambda *given: signal.raise_signal(signal.SIGINT) or conclude(*given))
    assert replay("--arm stopped=").exit_code == 3
    assert "cut short before stopped" in (tmp_path / "out/comparison.md").read_text()
