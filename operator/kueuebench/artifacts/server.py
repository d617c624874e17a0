"""The download route. Who may have which folder is decided by the `Locate` that it is given."""

import re
from collections.abc import Awaitable, Callable
from pathlib import Path

from aiohttp import web

NAME = r"[a-z0-9][-a-z0-9.]{0,252}"
# Plain names with a known ending: no dot files, no parts, nothing outside the folder.
SERVED = re.compile(r"[a-z0-9][-a-z0-9]*\.(parquet|json|md|pprof)")

Locate = Callable[[web.Request, str, str, str], Awaitable[Path]]
"""From a request, a namespace, a kind's plural and a name to the object's folder. Raises an HTTP error to refuse."""


def route(locate: Locate) -> web.RouteDef:
    async def download(request: web.Request) -> web.StreamResponse:
        where = request.match_info
        folder = await locate(request, where["namespace"], where["plural"], where["name"])
        if not SERVED.fullmatch(where["file"]) or not (folder / where["file"]).is_file():
            raise web.HTTPNotFound(
                text=f"{where['name']} has no such file: it has not ended, stored none, "
                "or is past the platform's artifactRetention"
            )
        headers = {"Content-Type": "application/octet-stream", "Cache-Control": "no-store"}
        return web.FileResponse(folder / where["file"], headers=headers)

    return web.get(
        f"/namespaces/{{namespace:{NAME}}}/{{plural:benchmarkruns|benchmarkschedules}}/{{name:{NAME}}}/{{file}}",
        download,
    )
