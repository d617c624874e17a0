"""Kueue's objects and its Configuration, carried between the versions of its API.

Everything else works on the newest form, so that an upgrade does not show as a change of every renamed field.
"""

import copy

from kueuebench.api.names import KUEUE_GROUP, Json

NEWEST = "v1beta2"
VERSIONS = (NEWEST, "v1beta1", "v1alpha1")
CONFIGURATION_GROUP = f"config.{KUEUE_GROUP}"

_OLD_STOP_SEARCH = {"whenCanBorrow": "Borrow", "whenCanPreempt": "Preempt"}
# In v1beta1 these blocks have a switch. In v1beta2 a block is on if it is there.
_SWITCHED = ("waitForPodsReady", "fairSharing")


def version_of(obj: Json) -> str:
    return str(obj["apiVersion"]).rpartition("/")[2]


def _rename(spec: Json, old: str, new: str) -> None:
    if old in spec:
        spec[new] = spec.pop(old)


def newest(obj: Json) -> Json:
    """An object of Kueue's group, as v1beta2."""
    if version_of(obj) == NEWEST:
        return obj
    converted: Json = copy.deepcopy(obj) | {"apiVersion": f"{KUEUE_GROUP}/{NEWEST}"}
    spec = converted.get("spec") or {}
    if obj["kind"] == "ClusterQueue":
        _rename(spec, "cohort", "cohortName")
        checks = spec.pop("admissionChecks", None)
        if checks:
            spec["admissionChecksStrategy"] = {"admissionChecks": [{"name": name} for name in checks]}
        fungibility = spec.get("flavorFungibility") or {}
        for field, old in _OLD_STOP_SEARCH.items():
            if fungibility.get(field) == old:
                fungibility[field] = "MayStopSearch"
    elif obj["kind"] == "Cohort":
        _rename(spec, "parent", "parentName")
    elif obj["kind"] == "AdmissionCheck":
        spec.pop("retryDelayMinutes", None)
    return converted


def as_version(obj: Json, version: str) -> Json:
    converted = newest(obj)
    if version == NEWEST:
        return converted
    converted = copy.deepcopy(converted) | {"apiVersion": f"{KUEUE_GROUP}/{version}"}
    spec = converted.get("spec") or {}
    if obj["kind"] == "ClusterQueue":
        _rename(spec, "cohortName", "cohort")
        fungibility = spec.get("flavorFungibility") or {}
        for field, old in _OLD_STOP_SEARCH.items():
            if fungibility.get(field) == "MayStopSearch":
                fungibility[field] = old
    elif obj["kind"] == "Cohort" and version == "v1alpha1":
        _rename(spec, "parentName", "parent")
    return converted


def newest_configuration(configuration: Json) -> Json:
    """With the defaults written out that v1beta1 has and v1beta2 lacks."""
    if version_of(configuration) == NEWEST:
        return configuration
    converted: Json = copy.deepcopy(configuration) | {"apiVersion": f"{CONFIGURATION_GROUP}/{NEWEST}"}
    defaults: Json = {
        "waitForPodsReady": {"timeout": "5m", "blockAdmission": True},
        "fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]},
    }
    for name in _SWITCHED:
        block = converted.pop(name, None) or {}
        if block.pop("enable", False):
            converted[name] = defaults[name] | block
    return converted


def configuration_as_v1beta1(configuration: Json) -> Json:
    if version_of(configuration) != NEWEST:
        return configuration
    converted: Json = configuration | {"apiVersion": f"{CONFIGURATION_GROUP}/v1beta1"}
    for name in _SWITCHED:
        if converted.get(name) is not None:
            converted[name] = {"enable": True} | converted[name]
    if converted.get("waitForPodsReady"):
        converted["waitForPodsReady"].setdefault("blockAdmission", False)
    return converted
