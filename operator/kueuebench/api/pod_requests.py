"""What one pod asks for, from its spec."""

from collections import Counter

from kueuebench.api import units
from kueuebench.api.names import Json


def _amounts(resources: Json | None) -> Counter[str]:
    return Counter({name: units.stored_amount(name, text) for name, text in (resources or {}).items()})


def _default_requests(limit_ranges: list[Json]) -> Json:
    defaults: Json = {}
    for limit_range in limit_ranges:
        for item in limit_range.get("spec", {}).get("limits") or []:
            if item.get("type") == "Container":
                defaults = (item.get("defaultRequest") or {}) | defaults
    return defaults


def requests(spec: Json, limit_ranges: list[Json]) -> dict[str, int]:
    """Of one pod, as the scheduler has them: init containers run one by one, and sidecars beside all that follow."""
    defaults = _default_requests(limit_ranges)

    def asked_by(container: Json) -> Counter[str]:
        resources = container.get("resources") or {}
        return _amounts(defaults | (resources.get("limits") or {}) | (resources.get("requests") or {}))

    sidecars: Counter[str] = Counter()
    while_starting: Counter[str] = Counter()
    for container in spec.get("initContainers") or []:
        while_starting |= sidecars + asked_by(container)
        if container.get("restartPolicy") == "Always":
            sidecars += asked_by(container)
    of_containers = sum(map(asked_by, spec["containers"]), sidecars) | while_starting
    of_pod = _amounts((spec.get("resources") or {}).get("requests"))
    return dict(Counter(dict(of_containers) | dict(of_pod)) + _amounts(spec.get("overhead")))
