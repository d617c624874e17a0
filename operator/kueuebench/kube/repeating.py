"""Which requests may be sent again when it is unknown whether the apiserver carried them out."""

from collections.abc import Mapping
from typing import Any

from kueuebench.api.names import Json

# The apiserver gives these answers before it acts, so any request may be sent again after one.
REFUSED_UNDONE = (401, 403, 404, 429)


def is_safe(method: str, params: Mapping[str, str] | None, body: Any) -> bool:
    """Whether carrying the request out twice leaves the cluster as once does.

    - A GET and a dry run change nothing.
    - A second POST of a named object is answered AlreadyExists. With only a generateName, it makes another object.
      A review or a token request has neither, and stores nothing.
    - A PUT and a merge patch set the same values again, or meet a Conflict if they hold a resourceVersion.
    - A JSON patch does so too, unless it goes by position, in a list that the first has shifted.
    - A DELETE is safe if it says whose objects it means, by a uid or by labels. By a name alone, the second could
      hit a successor.
    """
    params = params or {}
    if method == "GET" or "dryRun" in params:
        return True
    if method == "POST":
        metadata = (body or {}).get("metadata", {})
        return bool(metadata.get("name")) or "generateName" not in metadata
    if method == "DELETE":
        return "labelSelector" in params or "uid" in (body or {}).get("preconditions", {})
    if isinstance(body, list):
        return _is_safe_json_patch(body)
    return True


def _is_safe_json_patch(operations: list[Json]) -> bool:
    tested = {operation["path"] for operation in operations if operation["op"] == "test"}
    if "/metadata/resourceVersion" in tested:
        return True
    for operation in operations:
        last = operation["path"].rpartition("/")[2]
        is_positional = last == "-" or last.isdecimal()
        if operation["op"] in ("move", "copy"):
            return False
        if operation["op"] in ("add", "remove") and is_positional and operation["path"] not in tested:
            return False
    return True
