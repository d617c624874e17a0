"""Huge and tiny values are refused where a user writes them, and still open where an earlier release stored them."""

import json
import shutil

import orjson
import pytest

from kueuebench.api import loading, units
from kueuebench.api.errors import UserError
from kueuebench.api.run import RunSpec
from kueuebench.api.schedule import ScheduleSpec
from kueuebench.api.settings import Settings
from kueuebench.artifacts.reader import read_record
from tests.unit.builders import FIXTURES, plan

AGES = "9" * 30 + "h"


def refusal(model, text):
    (document,) = loading.parse_documents(text.encode(), "file")
    with pytest.raises(UserError) as error:
        loading.validate(model, document)
    return str(error.value)


@pytest.mark.parametrize(
    ("spec", "field", "limit"),
    [
        (f"timeout: {AGES}", "timeout", "2562047h"),
        (f"timeout: 99{AGES}", "timeout", "32 characters"),
        (f"job: {{duration: {AGES}}}", "job.duration", "2562047h"),
        ("job: {duration: 2562047h1ms}", "job.duration", "2562047h"),
        ("job: {duration: 0.00000000001s}", "job.duration", "0.000001ms"),
        ("job: {cpu: 1e17}", "job.cpu", "8Pi"),
        ("job: {cpu: '1e-99'}", "job.cpu", "1n"),
        ("job: {memory: 1e99}", "job.memory", "8Pi"),
        ("job: {extendedResources: {a.com/gpu: 9Ei}}", "job.extendedResources.a.com/gpu", "8Pi"),
        (f"job: {{tolerations: [{{tolerationSeconds: -{2**64}}}]}}", "job.tolerations[0].tolerationSeconds", "64-bit"),
        ("scenarios: [{name: a, type: control, queues: [{name: q, quota: {cpu: 1e17}}]}]", "quota.cpu", "8Pi"),
        (f"policy: {{stallTimeout: {AGES}}}", "policy.stallTimeout", "2562047h"),
        ("policy: {maxKueueMemory: 1e99}", "policy.maxKueueMemory", "8Pi"),
        ("policy: {minCompletion: 101%}", "policy.minCompletion", "100%"),
        (f"policy: {{maxApiserverRise: {10**30}%}}", "policy.maxApiserverRise", "1000000%"),
        (f"policy: {{maxOomKills: {2**63}}}", "policy.maxOomKills", "64-bit"),
        (f"thresholds: [{{metric: makespan, max: {AGES}}}]", "thresholds[0].max", "2562047h"),
        ("thresholds: [{metric: failed, min: -1e99}]", "thresholds[0].min", "8Pi"),
        (f"thresholds: [{{metric: completionRatio, min: {10**30}%}}]", "thresholds[0].min", "1000000%"),
    ],
)
def test_a_run_and_a_schedule_name_the_field_and_the_limit(spec, field, limit):
    run = f"{{queueName: q, {spec}}}"
    schedule = f"{{schedule: '@daily', runTemplate: {{spec: {run}}}}}"
    for message in (refusal(RunSpec, run), refusal(ScheduleSpec, schedule)):
        path, _, cause = message.partition(": ")
        assert path.endswith(field) and limit in cause


@pytest.mark.parametrize(
    ("settings", "field", "limit"),
    [
        (f"limits: {{artifactRetention: {AGES}}}", "limits.artifactRetention", "2562047h"),
        ("namespaces: {a: {artifactBytes: 1e99}}", "namespaces.a.artifactBytes", "8Pi"),
        ("limits: {jobsPerSecond: 1e-320}", "limits.jobsPerSecond", "0.0001"),
        ("limits: {jobsPerSecond: 1e300}", "limits.jobsPerSecond", "1e9"),
        ("limits: {jobsPerSecond: !!float .inf}", "limits.jobsPerSecond", "valid number"),
        (f"kueue: {{clientQps: {10**30}}}", "kueue.clientQps", "64-bit"),
        ("leaseDuration: 900000h", "leaseDuration", "8760h"),
    ],
)
def test_the_settings_name_the_field_and_the_limit(settings, field, limit):
    path, _, cause = refusal(Settings, settings).partition(": ")
    assert path == field and limit in cause


@pytest.mark.parametrize("size", ["0", "1n", "8Pi"])
@pytest.mark.parametrize("duration", ["0s", "0.000001ms", "2562047h"])
def test_the_ends_of_the_ranges_are_planned_or_refused_in_64_bits(size, duration):
    queue = {"name": "q", "quota": {"cpu": "2Pi", "memory": "8Pi", "ephemeral-storage": "8Pi"}}
    planned = plan({"type": "control", "counts": [1], "queues": [queue]}, job={"cpu": size, "duration": duration})
    stored = orjson.loads(orjson.dumps([planned.queues.wire(), *(step.wire() for step in planned.steps)]))
    if size == "8Pi" or duration == "2562047h":
        assert planned.problems
    else:
        assert stored[1]["shapes"]["default"]["durationMilliseconds"] == units.milliseconds(duration)


def test_a_stored_run_with_values_past_the_ranges_opens(tmp_path):
    folder = shutil.copytree(FIXTURES / "format-1", tmp_path / "run")
    document = json.loads((folder / "run.json").read_text())
    odd = {"maxKueueMemory": "1e99", "stallTimeout": AGES, "minCompletion": "101%"}
    document["spec"]["policy"] |= odd
    document["spec"]["thresholds"] = [{"metric": "makespan", "max": AGES}]
    (folder / "run.json").write_text(json.dumps(document))
    spec = read_record(folder).spec.wire()
    assert odd.items() <= spec["policy"].items() and spec["thresholds"][0]["max"] == AGES
