"""Holds an object against an OpenAPI schema, as the apiserver will, but before there is one."""

import re
from collections.abc import Iterator
from typing import Any

from kueuebench.api import loading, units
from kueuebench.api.names import Json

_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "object": ((dict,), "a mapping of fields; check the indentation"),
    "array": ((list,), "a list; start each item with a hyphen"),
    "string": ((str,), "text; put it in quotes"),
    "integer": ((int,), "a whole number"),
    "number": ((int, float), "a number"),
    "boolean": ((bool,), "true or false"),
}

_TEXT: Json = {"type": "string"}
_AMOUNTS: Json = {"type": "object", "additionalProperties": {"x-kubernetes-int-or-string": True, "isBuiltIn": True}}


def _object(*required: str, **properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": required}


def _list(items: Json) -> Json:
    return {"type": "array", "items": items}


def _one_of(*values: str) -> Json:
    return _TEXT | {"enum": values}


_TAINT = _object(
    "key",
    "effect",
    key=_TEXT,
    value=_TEXT,
    timeAdded=_TEXT,
    effect=_one_of("NoSchedule", "PreferNoSchedule", "NoExecute"),
)
_LIMIT = _object(
    "type", type=_TEXT, **dict.fromkeys(("max", "min", "default", "defaultRequest", "maxLimitRequestRatio"), _AMOUNTS)
)
BUILT_IN: dict[str, Json] = {
    "Namespace": _object(),
    "LimitRange": _object(spec=_object(limits=_list(_LIMIT))),
    "ResourceQuota": _object(spec=_object(hard=_AMOUNTS, scopes=_list(_TEXT), scopeSelector={"type": "object"})),
    "PriorityClass": _object(
        value={"type": "integer", "maximum": 1_000_000_000},
        globalDefault={"type": "boolean"},
        description=_TEXT,
        preemptionPolicy=_one_of("PreemptLowerPriority", "Never"),
    ),
    "Node": _object(
        spec=_object(taints=_list(_TAINT), unschedulable={"type": "boolean"}),
        status=_object(capacity=_AMOUNTS, allocatable=_AMOUNTS),
    ),
}
"""Of Kubernetes' own kinds, which have no CRD."""


def _in_quantity(value: Any, schema: Json) -> Iterator[str]:
    if isinstance(value, bool) or not re.fullmatch(units.QUANTITY, str(value)):
        yield f"{str(value)[:80]!r} is not a quantity of 0 or more; write it like 100m, 2 or 256Gi"
    elif isinstance(value, float) and not schema.get("isBuiltIn"):
        yield f'the apiserver refuses an unquoted {value}; write "{value}" in quotes'


def _in_scalar(value: Any, schema: Json) -> Iterator[str]:
    shown = repr(str(value)[:80])
    if "enum" in schema and value not in schema["enum"]:
        yield f"{shown} is not allowed; {loading.suggestion(str(value), list(schema['enum']))}"
    elif isinstance(value, str) and len(value) > schema.get("maxLength", len(value)):
        yield f"has more than {schema['maxLength']} characters; shorten it"
    elif isinstance(value, str) and not re.search(schema.get("pattern", ""), value):
        yield f"{shown} must match {schema['pattern']}"
    elif isinstance(value, int) and value > schema.get("maximum", value):
        yield f"{value} is over the limit of {schema['maximum']:,}; lower it"


def _in_fields(value: Json, schema: Json, path: str) -> Iterator[str]:
    properties = schema.get("properties")
    for name in schema.get("required", ()):
        if name not in value and "default" not in (properties or {}).get(name, {}):
            yield f"{path}.{name}: this field is missing; add it"
    for name, inner in value.items():
        if properties is None:
            yield from _mistakes(inner, schema.get("additionalProperties", {}), f"{path}.{name}")
        elif name in properties:
            yield from _mistakes(inner, properties[name], f"{path}.{name}")
        else:
            fix = loading.suggestion(str(name), list(properties)) if properties else "remove it"
            yield f"{path}.{str(name)[:80]}: unknown field; {fix}"


def _in_items(value: list[Any], schema: Json, path: str) -> Iterator[str]:
    if len(value) < schema.get("minItems", 0):
        yield f"{path}: must have at least {schema['minItems']} items; add one"
    if len(value) > schema.get("maxItems", len(value)):
        yield f"{path}: may have at most {schema['maxItems']} items; remove some"
    keys = schema.get("x-kubernetes-list-map-keys")
    seen = []
    for index, item in enumerate(value):
        yield from _mistakes(item, schema.get("items", {}), f"{path}[{index}]")
        if keys and isinstance(item, dict):
            key = [item.get(name) for name in keys]
            if key in seen:
                yield f"{path}[{index}].{keys[0]}: {key[0]} is listed twice; keep one"
            seen.append(key)


def _mistakes(value: Any, schema: Json, path: str) -> Iterator[str]:
    # In Kueue's kinds, only quantities may be either.
    if schema.get("x-kubernetes-int-or-string"):
        yield from (f"{path}: {mistake}" for mistake in _in_quantity(value, schema))
    elif "type" in schema and type(value) not in _TYPES[schema["type"]][0]:
        yield f"{path}: must be {_TYPES[schema['type']][1]}"
    elif isinstance(value, dict):
        yield from _in_fields(value, schema, path)
    elif isinstance(value, list):
        yield from _in_items(value, schema, path)
    else:
        yield from (f"{path}: {mistake}" for mistake in _in_scalar(value, schema))


def mistakes(obj: Json, schema: Json) -> list[str]:
    """A line for each, which starts with the field's path. CEL rules are left to the apiserver."""
    body = {key: value for key, value in obj.items() if key not in ("apiVersion", "kind", "metadata")}
    return [line.removeprefix(".") for line in _mistakes(body, schema, "")]
