"""The made-up week of docs/replay-your-load.md."""

import random
from datetime import datetime, timedelta

MONDAY = datetime.fromisoformat("2026-03-02")
JOBS = 500
TEAMS = {"vision": ([0, 1, 2], 0.62), "speech": ([2, 3, 4], 0.38)}
"""The days on which each team is busiest, and its part of the jobs."""


def _job(dice: random.Random) -> tuple[datetime, int, int, str, str]:
    (team,) = dice.choices(list(TEAMS), [part for _, part in TEAMS.values()])
    day = dice.choice(TEAMS[team][0]) if dice.random() < 0.7 else dice.randrange(7)
    submitted = MONDAY + timedelta(days=day, seconds=round(dice.triangular(6, 23, 11) * 3600))
    if dice.random() < 0.4:
        return submitted, round(dice.uniform(5, 40) * 60), 1, team, "notebook"
    return submitted, round(dice.uniform(0.3, 3.5) * 3600), dice.choice([1, 2, 2, 4, 4, 8]), team, "training"


def text() -> str:
    dice = random.Random(1)
    jobs = sorted(_job(dice) for _ in range(JOBS))
    rows = [",".join(map(str, (number, *job))) for number, job in enumerate(jobs, start=1)]
    return "\n".join(["job_id,submit_time,duration,gpus,team,kind", *rows]) + "\n"
