"""The CRDs, generated from the models. `make generate` writes them to crds/."""

from dataclasses import dataclass
from typing import Any

from kueuebench.api import schedule
from kueuebench.api.base import Model, keyed_by
from kueuebench.api.names import GROUP, RUNS, SCHEDULES, VERSION, Json
from kueuebench.api.run import RunSpec, RunStatus


@dataclass(frozen=True)
class Kind:
    name: str
    plural: str
    short_name: str
    description: str
    spec: type[Model]
    status: type[Model]
    columns: tuple[tuple[str, str, str], ...]
    """Name, type and JSON path of each printer column."""
    after_age: tuple[Json, ...] = ()
    """Further columns. Scripts may count on the places of those up to Age."""
    mutable: tuple[str, ...] | None = None
    """The only fields of spec that may change; None if all may."""
    max_name: int | None = None


_READY = '.status.conditions[?(@.type=="Ready")]'
KINDS = [
    Kind(
        name="BenchmarkRun",
        plural=RUNS,
        short_name="brun",
        description="One Kueue benchmark: its scenarios, and once it has run, its results and verdict.",
        spec=RunSpec,
        status=RunStatus,
        columns=(
            ("Phase", "string", ".status.phase"),
            ("Verdict", "string", ".status.verdict"),
            ("Progress", "string", ".status.progress.summary"),
            ("P95-ms", "integer", ".status.admissionP95Milliseconds"),
        ),
        after_age=(
            {"name": "Reason", "type": "string", "jsonPath": f"{_READY}.reason"},
            {"name": "Failed-Check", "type": "string", "jsonPath": '.status.checks[?(@.outcome=="Failed")].name'},
            {"name": "Message", "type": "string", "jsonPath": f"{_READY}.message", "priority": 1},
        ),
        mutable=("cancel",),
    ),
    Kind(
        name=schedule.KIND,
        plural=SCHEDULES,
        short_name="bsched",
        description="Recurring BenchmarkRuns, and the history of their results.",
        spec=schedule.ScheduleSpec,
        status=schedule.ScheduleStatus,
        columns=(
            ("Schedule", "string", ".spec.schedule"),
            ("State", "string", f"{_READY}.reason"),
            ("Last-Verdict", "string", ".status.lastRun.verdict"),
            ("Last-Run", "date", ".status.lastRun.finishedAt"),
            ("Next", "string", ".status.nextScheduleTime"),
        ),
        max_name=schedule.MAX_NAME,
    ),
]


def structural(model: type[Model]) -> Json:
    """The model's schema in the form that a CRD takes: no references, no null, no titles, no defaults."""
    root = model.model_json_schema(by_alias=True)

    def convert(node: Json) -> Json:
        node = dict(node)
        if "anyOf" in node:
            (option,) = (option for option in node.pop("anyOf") if option.get("type") != "null")
            return convert(option | node)
        if "$ref" in node:
            return convert(root["$defs"][node.pop("$ref").rpartition("/")[2]] | node)
        for key in ("title", "default", "$defs"):
            node.pop(key, None)
        if "properties" in node:
            node.pop("additionalProperties", None)
            node["properties"] = {name: convert(child) for name, child in node["properties"].items()}
        for key in ("items", "additionalProperties"):
            if isinstance(node.get(key), dict):
                node[key] = convert(node[key])
        if "exclusiveMinimum" in node:
            node |= {"minimum": node["exclusiveMinimum"], "exclusiveMinimum": True}
        if "x-kubernetes-validations" in node:
            node["x-kubernetes-validations"] = [r for r in node["x-kubernetes-validations"] if r["rule"] != "true"]
        return node

    return convert(root)


def _frozen(field: str) -> Json:
    return {
        "rule": f"has(self.{field}) == has(oldSelf.{field}) && (!has(self.{field}) || self.{field} == oldSelf.{field})",
        "message": f"{field} cannot change after creation (only cancel can); apply the run under a new name",
    }


def _definition(kind: Kind) -> Json:
    spec, status = structural(kind.spec), structural(kind.status)
    if kind.mutable is not None:
        spec["x-kubernetes-validations"] += [_frozen(name) for name in spec["properties"] if name not in kind.mutable]
    # Without a status, kstatus would call a new object healthy.
    status["default"] = {"observedGeneration": -1}
    status["properties"]["conditions"] |= keyed_by("type")
    status["properties"]["kopf"] = {
        "type": "object",
        "description": "Bookkeeping of the operator's framework.",
        "x-kubernetes-preserve-unknown-fields": True,
    }
    metadata: dict[str, Any] = {"type": "object"}
    if kind.max_name:
        metadata["properties"] = {"name": {"type": "string", "maxLength": kind.max_name}}
    schema = {
        "type": "object",
        "description": kind.description,
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": metadata,
            "spec": spec,
            "status": status,
        },
    }
    columns = [*kind.columns, ("Age", "date", ".metadata.creationTimestamp")]
    printed = [{"name": name, "type": type_name, "jsonPath": path} for name, type_name, path in columns]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": kind.name,
                "listKind": f"{kind.name}List",
                "plural": kind.plural,
                "singular": kind.name.lower(),
                "shortNames": [kind.short_name],
            },
            "versions": [
                {
                    "name": VERSION,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": [*printed, *kind.after_age],
                    "schema": {"openAPIV3Schema": schema},
                }
            ],
        },
    }


def definitions() -> list[Json]:
    return [_definition(kind) for kind in KINDS]
