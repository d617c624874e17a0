import pytest
from kueuebench.engine.brake import Brake
from kueuebench.engine.halt import RunEndedError

from kueuebench.api.log import SECOND
from kueuebench.api.settings import Brake as Settings
from kueuebench.record.metrics import Scrape


def after_failed_scrapes(error):
    brake = Brake(Settings())
    for second in range(0, 40, 5):
        brake.scraped(Scrape.failed("apiserver", second * SECOND, error).samples("during", []))
    brake.check(0, 40 * SECOND)


def test_an_apiserver_that_cannot_serve_its_metrics_trips_it_but_a_missing_right_does_not():
    after_failed_scrapes("forbidden")
    with pytest.raises(RunEndedError, match="brake"):
        after_failed_scrapes("timed out")


def test_only_429s_that_follow_each_other_are_sustained():
    def answered_429_every(seconds):
        brake = Brake(Settings())
        for count in range(1, 20):
            brake.check(count, count * seconds * SECOND)

    answered_429_every(10)
    with pytest.raises(RunEndedError, match="429"):
        answered_429_every(2)
