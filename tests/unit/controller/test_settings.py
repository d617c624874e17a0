"""The settings file counts from the moment that it changes."""

from kueuebench.controller.pause_switch import PauseSwitch
from kueuebench.controller.settings import LiveSettings


def test_whoever_first_reads_a_pause_also_throws_the_switch(tmp_path):
    file = tmp_path / "settings.yaml"
    file.write_text("{}")
    settings, switched = LiveSettings(file), []
    PauseSwitch(None, None, settings, switched.append)
    file.write_text("paused: true")
    assert settings().paused and switched == [True]
    file.write_text("paused: perhaps")
    assert settings().paused and switched == [True]
    file.write_text("paused: false")
    assert not settings().paused and switched == [True, False]
