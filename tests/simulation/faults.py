"""What a test can make go wrong between the client and the apiserver.

`**wanted` picks requests by their attributes, as in `verb="create", resource="jobs"`. With none, all are picked.
A fault lasts for `times` requests or for `seconds`, whichever ends first. With neither, it lasts until its `end()`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus

from tests.simulation import clock
from tests.simulation.messages import Reply, StatusError


@dataclass
class Fault:
    """One fault that was injected."""

    effect: Callable
    """Takes a function that serves the request. Gives a reply, or None for silence, or raises an OSError."""
    wanted: dict
    times: float
    until: float
    hits: int = 0

    def applies_to(self, request):
        return self.hits < self.times and clock.seconds() < self.until and request.matches(**self.wanted)

    def end(self):
        self.times = 0


class Faults:
    """Where several faults apply to a request, the one that was injected first has it."""

    def __init__(self, watches):
        self._watches = watches
        self._faults = []

    def _inject(self, effect, times=math.inf, seconds=math.inf, **wanted):
        self._faults.append(Fault(effect, wanted, times, clock.seconds() + seconds))
        return self._faults[-1]

    def apply(self, request, serve):
        for fault in self._faults:
            if fault.applies_to(request):
                fault.hits += 1
                return fault.effect(serve)
        return serve()

    def answer(self, status, message=None, *, retry_after=None, **wanted):
        """Answers with that status, and does nothing."""
        phrase = HTTPStatus(status).phrase
        refusal = StatusError(status, phrase.replace(" ", ""), message or phrase)
        return self._inject(lambda serve: refusal.reply(retry_after), **wanted)

    def reply(self, status, body, **wanted):
        """As `answer`, with any text or JSON in place of a Status."""
        return self._inject(lambda serve: Reply(status, body), **wanted)

    def lose_reply(self, status=None, **wanted):
        """Does what was asked. Then the connection breaks, or a proxy answers with `status`."""

        def effect(serve):
            serve().close()
            if status is None:
                raise ConnectionResetError("Connection reset by peer")
            return StatusError(status, "Timeout", HTTPStatus(status).phrase).reply()

        return self._inject(effect, **wanted)

    def ignore(self, **wanted):
        """Neither does what was asked nor answers."""
        return self._inject(lambda serve: None, **wanted)

    def unreachable(self, seconds=math.inf):
        """Breaks every watch, and refuses every connection."""

        def effect(serve):
            raise ConnectionRefusedError("Connection refused")

        self.break_watches()
        return self._inject(effect, seconds=seconds)

    def starting(self, seconds):
        """Answers 403 to everyone, /readyz included, as an apiserver does until it has read its roles."""
        self.answer(403, 'forbidden: User "operator" cannot get path "/readyz"', path="/readyz", seconds=seconds)
        return self.answer(403, seconds=seconds)

    def end_watches(self, **wanted):
        for stream in self._open_watches(wanted):
            stream.end()

    def break_watches(self, **wanted):
        for stream in self._open_watches(wanted):
            stream.cut()

    def stall_watches(self, seconds=None, **wanted):
        for stream in self._open_watches(wanted):
            stream.stall(seconds)

    def expire_watches(self, **wanted):
        for stream in self._open_watches(wanted):
            stream.expire()

    def _open_watches(self, wanted):
        streams = self._watches.open(**wanted)
        assert streams or not wanted, f"no open watch has {wanted}"
        return streams
