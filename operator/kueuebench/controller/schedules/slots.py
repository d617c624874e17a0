"""The instants that a cron line names in a time zone. No I/O and no clock.

cronsim only walks the wall clock here; which instants a wall time stands for is decided below. A line that fixes minute
and hour fires once a day whatever the clocks do: at the jump if its time is skipped, the first time if it is repeated.
A line whose minute or hour starts with `*` fires whenever the clock shows a matching time.
"""

from datetime import UTC, datetime, timedelta

from cronsim import CronSim

from kueuebench.api import schedule

_SECOND = timedelta(seconds=1)
_MINUTE = timedelta(minutes=1)
_DAY = timedelta(days=1)


class Slots:
    def __init__(self, line: str, zone: str) -> None:
        self._line = schedule.cron_line(line)
        self._zone = schedule.zone(zone)
        self._is_fixed = not any(field.startswith("*") for field in self._line.split()[:2])

    def _wall(self, instant: datetime) -> datetime:
        return instant.astimezone(self._zone).replace(tzinfo=None)

    def _showing(self, wall: datetime) -> list[datetime]:
        """When the clock shows this time: never, once or twice."""
        instants = {wall.replace(tzinfo=self._zone, fold=fold).astimezone(UTC) for fold in (0, 1)}
        return sorted(instant for instant in instants if self._wall(instant) == wall)

    def _firing(self, wall: datetime) -> list[datetime]:
        if not self._is_fixed:
            return self._showing(wall)
        while not (instants := self._showing(wall)):
            wall += _MINUTE
        return instants[:1]

    def after(self, moment: datetime) -> datetime | None:
        """The first slot after that moment. None if there is none in 50 years."""
        # If the clocks are about to go back, earlier wall times are still to come.
        start = min(self._wall(moment), self._wall(moment + _DAY) - _DAY)
        later: list[datetime] = []
        for wall in CronSim(self._line, start):
            instants = self._firing(wall)
            later += [instant for instant in instants if instant > moment]
            if instants and instants[0] > moment:
                break
        return min(later, default=None)

    def latest(self, since: datetime, now: datetime) -> datetime | None:
        """The last slot after `since` and not after `now`, found by halving, so that a long outage costs no time."""
        found = self.after(since)
        if found is None or found > now:
            return None
        none_after = now
        while none_after - found > _SECOND:
            middle = (found + (none_after - found) / 2).replace(microsecond=0)
            if (slot := self.after(middle)) and slot <= now:
                found = slot
            else:
                none_after = middle
        return found
