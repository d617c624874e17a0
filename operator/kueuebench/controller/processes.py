"""The operator's two processes. The first takes the timestamps, and its child is the controller that does all else.

Whatever a tenant makes the controller do, the recorder's loop does not wait for it. Neither outlives the other.
"""

import asyncio
import os
import signal
import socket
from dataclasses import dataclass
from pathlib import Path

import uvloop

from kueuebench.controller import memory
from kueuebench.engine.recorder.server import RecorderServer
from kueuebench.engine.tasks import unless
from kueuebench.kube.client import connect
from kueuebench.kube.clock import Clock

EXIT_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@dataclass(frozen=True)
class Options:
    """The flags of `kueuebench operator`."""

    kubeconfig: Path | None
    context: str | None
    config: Path | None
    identity: str


def run(options: Options) -> int:
    """Returns in both processes, each with its exit code. The recorder's is the controller's."""
    recorder_end, controller_end = socket.socketpair()
    memory.share_one_heap()
    memory.tune_gc()  # a collection would write to every object, and so end the sharing of their pages
    controller = os.fork()
    if controller == 0:
        recorder_end.close()
        # Only now, so that the recorder loads neither kopf nor pyarrow.
        from kueuebench.controller import main

        return 0 if uvloop.run(main.serve(options, controller_end)) else 1
    controller_end.close()
    try:
        uvloop.run(_record(options, recorder_end, controller))
    except BaseException:
        os.kill(controller, signal.SIGKILL)
        raise
    finally:
        _, status = os.waitpid(controller, 0)
    code = os.waitstatus_to_exitcode(status)
    if code >= 0:
        return code
    # An exit signal kills the controller only while it is starting.
    return 0 if -code in EXIT_SIGNALS else 1


async def _record(options: Options, end: socket.socket, controller: int) -> None:
    loop = asyncio.get_running_loop()
    for number in EXIT_SIGNALS:
        loop.add_signal_handler(number, os.kill, controller, signal.SIGTERM)
    async with connect(options.kubeconfig, options.context) as client:
        server = RecorderServer(client, Clock())
        await loop.create_unix_connection(lambda: server.link, sock=end)
        await unless(server.serve(), memory.release_when_idle(lambda: server.is_busy))
