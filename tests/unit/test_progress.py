"""The progress display, on a clock of the test's own."""

import pytest

from kueuebench.cli.progress import Display, time_left


@pytest.fixture
def clock():
    return [0.0]


@pytest.fixture
def display(clock):
    return Display(lambda: clock[0])


@pytest.mark.parametrize(
    ("seconds", "said"),
    [(2, "about 5 s left"), (43, "about 45 s left"), (200, "about 3 min left"), (9000, "about 2.5 h left")],
)
def test_the_time_left_is_rounded(seconds, said):
    assert time_left(seconds, at_least=False) == said


def test_an_estimate_that_has_run_out_promises_no_time():
    assert not any(letter.isdigit() for letter in time_left(-30, at_least=False))


def test_a_log_gets_each_step_and_few_counts(display, clock, capsys):
    for finished in range(100):
        clock[0] = finished / 8
        display.update("sweep: 100 Jobs", (finished, 200), 50 - clock[0])
    display.update("deep: 100 Jobs", (100, 200), 25, may_grow=True)
    assert capsys.readouterr().err.splitlines() == [
        "sweep: 100 Jobs (0/200 Jobs, about 50 s left)",
        "sweep: 100 Jobs (40/200 Jobs, about 45 s left)",
        "sweep: 100 Jobs (80/200 Jobs, about 40 s left)",
        "deep: 100 Jobs (100/200 Jobs, at least 25 s left)",
    ]


def test_the_time_left_covers_the_parts_to_come(display, clock, capsys):
    display.begin_part("Round 1, a", 3)
    display.update("starting")
    clock[0] = 20
    display.update("measuring", (0, 4), 40)
    clock[0] = 120
    display.begin_part("Round 1, b", 2)
    display.update("starting")
    assert capsys.readouterr().err.splitlines() == [
        "Round 1, a: starting",
        "Round 1, a: measuring (0/4 Jobs, about 4 min left)",
        "Round 1, b: starting (about 6 min left)",
    ]
