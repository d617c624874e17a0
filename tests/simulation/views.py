"""Which objects a read asks for, and how much of each."""

import re

from tests.simulation.messages import StatusError

_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^(]*\))")
_TERM = re.compile(
    r"(?P<absent>!)?(?P<key>[\w./-]+)(?:\s*(?P<operator>==?|!=|\sin|\snotin)\s*\(?(?P<values>[^)]*)\)?)?"
)


def _requirement(term):
    """A term's key, and a test of that key's value, which is None if the key is absent."""
    match = _TERM.fullmatch(term.strip())
    if not match:
        raise StatusError(400, "BadRequest", f"unable to parse requirement: {term}")
    if not match["operator"]:
        return match["key"], lambda value: (value is None) == bool(match["absent"])
    values = {value.strip() for value in match["values"].split(",")}
    is_negated = match["operator"].strip() in ("!=", "notin")
    return match["key"], lambda value: (value in values) != is_negated


def _requirements(selector):
    return [_requirement(term) for term in _COMMA_OUTSIDE_BRACKETS.split(selector) if term]


def _field(obj, dotted):
    *parents, last = dotted.split(".")
    for name in parents:
        obj = obj.get(name, {})
    return str(obj.get(last, ""))


class View:
    """The namespace, the selectors and the Accept header of one get, list or watch."""

    def __init__(self, request):
        self._namespace = request.namespace
        self._labels = _requirements(request.params.get("labelSelector", ""))
        self._fields = _requirements(request.params.get("fieldSelector", ""))
        accepted = re.search(r"as=(PartialObjectMetadata\w*)", request.headers.get("accept", ""))
        self.is_partial = bool(accepted)
        fitting = "PartialObjectMetadataList" if request.verb == "list" else "PartialObjectMetadata"
        if accepted and accepted[1] != fitting:
            raise StatusError(
                406, "NotAcceptable", f"you requested {accepted[1]}, but a {request.verb} gives {fitting}"
            )

    def selects(self, obj):
        metadata = obj["metadata"]
        if self._namespace not in (None, metadata.get("namespace")):
            return False
        labels = metadata.get("labels") or {}
        if not all(holds(labels.get(key)) for key, holds in self._labels):
            return False
        return all(holds(_field(obj, key)) for key, holds in self._fields)

    def shown(self, obj):
        if not self.is_partial:
            return obj
        return {"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": obj["metadata"]}
