"""Free loopback ports."""

import random
import socket
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from kueuebench.api.errors import UserError
from kueuebench.sandbox.folder import LOOPBACK

# Below Linux's range for outgoing connections, one of which could take a port while its component restarts.
CANDIDATES = range(15000, 32768)


@contextmanager
def reserved(names: Sequence[str], avoid: Collection[int] = ()) -> Iterator[dict[str, int]]:
    """A port for each name. Within the block a server can listen on it, but no other sandbox picks it."""
    candidates = (port for port in random.SystemRandom().sample(CANDIDATES, 1000) if port not in avoid)
    with ExitStack() as stack:
        yield {name: _hold(stack.enter_context(socket.socket()), candidates) for name in names}


def _hold(holder: socket.socket, candidates: Iterator[int]) -> int:
    for port in candidates:
        try:
            holder.bind((LOOPBACK, port))
        except OSError:
            continue
        # Set after binding: servers, which set it too, may now share the port; a plain bind like ours may not.
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return port
    raise UserError(f"found no free port on {LOOPBACK} from {CANDIDATES[0]} to {CANDIDATES[-1]}")
