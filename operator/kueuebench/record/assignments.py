"""A Workload's topology assignment, which v1beta2 compresses."""

from collections import Counter
from collections.abc import Iterator

from kueuebench.api.log import Domains
from kueuebench.api.names import HOSTNAME_LABEL, Json


def _values(level: Json, count: int) -> list[str]:
    if "universal" in level:
        return [level["universal"]] * count
    individual = level["individual"]
    return [f"{individual.get('prefix', '')}{root}{individual.get('suffix', '')}" for root in individual["roots"]]


def _entries(assignment: Json) -> Iterator[tuple[list[str], int]]:
    for domain in assignment.get("domains") or ():
        yield domain["values"], domain["count"]
    for piece in assignment.get("slices") or ():
        count = piece["domainCount"]
        pods = piece["podCounts"].get("individual") or [piece["podCounts"]["universal"]] * count
        by_level = [_values(level, count) for level in piece["valuesPerLevel"]]
        for place in range(count):
            yield [values[place] for values in by_level], pods[place]


def domains(admission: Json) -> Domains:
    found: Counter[str] = Counter()
    for pod_set in admission.get("podSetAssignments", ()):
        assignment = pod_set.get("topologyAssignment")
        if not assignment:
            continue
        for values, pods in _entries(assignment):
            found[values[-1] if assignment["levels"][-1] == HOSTNAME_LABEL else ",".join(values)] += pods
    return tuple(found.items())
