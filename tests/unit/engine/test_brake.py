import pytest

from kueuebench.api.log import SECOND
from kueuebench.api.settings import Brake as Settings
from kueuebench.engine.endings import RunEndedError
from kueuebench.engine.telemetry.brake import RunBrake


def test_only_429s_that_follow_each_other_are_sustained():
    def answered_429_every(seconds):
        brake = RunBrake(Settings())
        for count in range(1, 20):
            brake.throttled(count * seconds * SECOND)
            brake.check()

    answered_429_every(10)
    with pytest.raises(RunEndedError, match="429"):
        answered_429_every(2)


@pytest.mark.parametrize(("status", "reason"), [(403, "Inconclusive"), (503, "Braked"), (None, "Braked")])
async def test_an_apiserver_that_cannot_serve_its_metrics_trips_it_but_a_missing_right_does_not(
    operator, cluster, status, reason
):
    if status:
        cluster.faults.answer(status, path="/metrics")
    else:
        cluster.faults.ignore(path="/metrics")
    run = await operator.run({"type": "control", "counts": [1], "job": {"duration": "1m"}})
    assert run.reason == reason
