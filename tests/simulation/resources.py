"""The verbs of the API, for any kind of object."""

import jsonpatch

from tests.simulation.messages import Reply, StatusError
from tests.simulation.store import key_of, merged
from tests.simulation.views import View


def _with_status_of(obj, source):
    result = {name: value for name, value in obj.items() if name != "status"}
    if "status" in source:
        result["status"] = source["status"]
    return result


class Resources:
    """One method for each verb but watch. Every kind has the status subresource, and none has a schema."""

    def __init__(self, store):
        self._store = store
        self._continued = []
        """For each continue token, the list's version and the objects that are left."""

    def _stored(self, request):
        return self._store.require(request.plural, request.namespace, request.name)

    def get(self, request):
        return Reply(200, View(request).shown(self._stored(request)))

    def list(self, request):
        view = View(request)
        if request.params.get("continue"):
            version, left = self._continued[int(request.params["continue"])]
            if version < self._store.compacted_at:
                raise StatusError(410, "Expired", "The provided continue parameter is too old")
        else:
            version = self._store.version
            left = sorted(filter(view.selects, self._store.list(request.plural)), key=key_of)
        limit = int(request.params.get("limit", 0)) or len(left)
        metadata = {"resourceVersion": str(version)}
        if len(left) > limit:
            metadata["continue"] = str(len(self._continued))
            self._continued.append((version, left[limit:]))
        kind = "PartialObjectMetadataList" if view.is_partial else "List"
        return Reply(200, {"kind": kind, "metadata": metadata, "items": [view.shown(obj) for obj in left[:limit]]})

    def create(self, request):
        obj = _with_status_of(request.json(), {})
        if request.namespace:
            obj["metadata"]["namespace"] = request.namespace
        return Reply(201, self._store.create(request.plural, obj, dry_run=request.dry_run))

    def update(self, request):
        return self._write(request, self._stored(request), request.json())

    def patch(self, request):
        old = self._stored(request)
        content_type = request.headers.get("content-type")
        if content_type == "application/merge-patch+json":
            return self._write(request, old, merged(old, request.json()))
        if content_type != "application/json-patch+json":
            raise StatusError(415, "UnsupportedMediaType", f"a patch cannot be of type {content_type}")
        try:
            new = jsonpatch.apply_patch(old, request.json())
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException) as error:
            raise StatusError(422, "Invalid", f"the server rejected our request: {error}") from None
        return self._write(request, old, new)

    def _write(self, request, old, new):
        if request.subresource == "status":
            preconditions = {name: new["metadata"].get(name) for name in ("uid", "resourceVersion")}
            new = _with_status_of(old | {"metadata": old["metadata"] | preconditions}, new)
        else:
            new = _with_status_of(new, old)
            if request.namespace:
                new["metadata"] = new["metadata"] | {"namespace": request.namespace}
        return Reply(200, self._store.replace(request.plural, new, dry_run=request.dry_run))

    def delete(self, request):
        obj = self._stored(request)
        options = request.json()
        self._store.check(request.plural, obj, options.get("preconditions", {}))
        if request.dry_run or options.get("dryRun"):
            return Reply(200, obj)
        default = "Orphan" if request.plural == "jobs" else "Background"
        if options.get("propagationPolicy", default) == "Orphan":
            self._store.orphan(obj)
        return Reply(200, self._store.delete(request.plural, obj))
