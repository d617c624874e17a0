"""The download route. Who may have which folder is decided by the `Locate` that it is given."""

import re
from collections.abc import Awaitable, Callable
from pathlib import Path

from aiohttp import web

NAME = r"[a-z0-9][-a-z0-9.]{0,252}"
# Plain names with a known ending: no dot files, no parts, nothing outside the folder.
SERVED = re.compile(r"[a-z0-9][-a-z0-9]*\.(parquet|json|md|pprof)")
NO_SUCH_FILE = "NoSuchFile"
"""The `reason` of a 404, as in the apiserver's Status. It tells a missing file from a wrong address."""

Locate = Callable[[web.Request, str, str, str], Awaitable[Path]]
"""From a request, a namespace, a kind's plural and a name to the object's folder. Raises an HTTP error to refuse."""


def no_such_file(name: str) -> web.Response:
    message = f"{name} has no such file: it has not ended, stored none, or is past the platform's artifactRetention"
    return web.json_response({"reason": NO_SUCH_FILE, "message": message}, status=404)


def route(locate: Locate) -> web.RouteDef:
    async def download(request: web.Request) -> web.StreamResponse:
        where = request.match_info
        folder = await locate(request, where["namespace"], where["plural"], where["name"])
        if not SERVED.fullmatch(where["file"]) or not (folder / where["file"]).is_file():
            return no_such_file(where["name"])
        headers = {"Content-Type": "application/octet-stream", "Cache-Control": "no-store"}
        return web.FileResponse(folder / where["file"], headers=headers)

    return web.get(
        f"/namespaces/{{namespace:{NAME}}}/{{plural:benchmarkruns|benchmarkschedules}}/{{name:{NAME}}}/{{file}}",
        download,
    )
