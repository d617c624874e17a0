"""The limits on a run: first by arithmetic on its spec, then on its plan, and last on the room for its files."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from kueuebench.api import units
from kueuebench.api.plan import Shape, Step
from kueuebench.api.run import RunSpec
from kueuebench.api.settings import Images, Limits
from kueuebench.scenarios import pacing, volume
from kueuebench.scenarios.outline import Outline, Size
from kueuebench.scenarios.site import ClusterSnapshot, Problem

if TYPE_CHECKING:
    from kueuebench.scenarios.planner import Plan

# No setting raises these. They keep every plan quick to make and small to store, which protects the operator itself.
MAX_STEPS = 2000
MAX_CLASSES = 6000
MAX_STREAMS = 32_000
MAX_TEMPORARY_QUOTAS = 16_000
MAX_NAMESPACES = 64
MAX_JOBS = 2**31 - 1
"""The tables hold a step's count in 32 bits."""
# A run up to this size is planned even if it is over a limit, so that its refusal names all of its problems at once.
_SMALL_STEPS = 8
_SMALL_JOBS = 1000

# Manifests may name the defaults of release 0.1.0, which stay allowed wherever their successors are.
_EARLIER_IMAGES = {"busybox:1.37": Images().sleep, "colinianking/stress-ng:latest": Images().stress}


def over(limit: str, allowed: object, asked: str, fix: str) -> Problem:
    return Problem(
        "LimitExceeded", f"{asked}, over the limit {limit} of {allowed}; {fix}, or ask the platform team to raise it"
    )


def _allowed(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def allows_priority_class(site: ClusterSnapshot, name: str, priority: int) -> bool:
    return priority < site.default_priority or _allowed(name, site.limits.allowed_priority_classes)


def of_image(site: ClusterSnapshot, image: str) -> Iterator[Problem]:
    defaults = [site.images.sleep, site.images.stress]
    earlier = [name for name, successor in _EARLIER_IMAGES.items() if successor in defaults]
    if image not in defaults + earlier and not _allowed(image, site.limits.allowed_images):
        allowed = ", ".join(defaults + site.limits.allowed_images)
        yield Problem("LimitExceeded", f"the image {image} is not in allowedImages; use one of: {allowed}")


def of_priority_class(site: ClusterSnapshot, name: str, priority: int) -> Iterator[Problem]:
    if not allows_priority_class(site, name, priority):
        allowed = ", ".join(site.limits.allowed_priority_classes) or "(none)"
        yield Problem(
            "LimitExceeded", f"the priority class {name} is not in allowedPriorityClasses; use one of: {allowed}"
        )


def _of_shape(site: ClusterSnapshot, shape: Shape) -> Iterator[Problem]:
    limits = site.limits
    for resource, most in limits.job_resources.items():
        asked = shape.demand.get(resource, 0)
        if asked > units.amount(resource, most):
            yield over(
                f"jobResources.{resource}",
                most,
                f"a Job asks for {units.format_quantity(resource, asked)} {resource}",
                "ask for less",
            )
    if shape.duration_milliseconds > units.milliseconds(limits.job_duration):
        yield over(
            "jobDuration",
            limits.job_duration,
            f"a Job runs for {units.format_duration(shape.duration_milliseconds)}",
            "shorten job.duration",
        )
    if (shape.stop_delay_milliseconds or 0) > units.milliseconds(limits.job_duration):
        yield over("jobDuration", limits.job_duration, "a Job takes longer to stop", "shorten job.stopDelay")
    yield from of_image(site, shape.image)
    if shape.priority_class_name:
        yield from of_priority_class(site, shape.priority_class_name, shape.priority)


def size_of(steps: list[Step]) -> Size:
    return Size(
        steps=len(steps),
        classes=sum(len(step.shapes) for step in steps),
        streams=sum(len(step.batches) for step in steps),
        jobs=sum(step.jobs for step in steps),
        pods=sum(step.pods for step in steps),
    )


def _too_many(count: int, what: str, most: int, fix: str) -> Problem:
    message = f"the run has at least {count} {what}, over the {most} that any run may have; {fix}, or split the run"
    return Problem("LimitExceeded", message)


def of_size(size: Size, limits: Limits) -> Iterator[Problem]:
    if size.jobs > limits.jobs_per_run:
        fix = "lower counts or repeats, or use larger Jobs to fill a quota"
        yield over("jobsPerRun", limits.jobs_per_run, f"the run has at least {size.jobs} Jobs", fix)
    elif size.jobs > MAX_JOBS:
        yield _too_many(size.jobs, "Jobs", MAX_JOBS, "lower counts or repeats")
    if size.pods > limits.pods_per_run:
        fix = "lower counts, repeats or job.pods"
        yield over("podsPerRun", limits.pods_per_run, f"the run has at least {size.pods} pods", fix)
    if size.steps > MAX_STEPS:
        yield _too_many(size.steps, "steps", MAX_STEPS, "use fewer counts, variants or repeats")
    elif size.classes > MAX_CLASSES:
        yield _too_many(size.classes, "classes in all its steps", MAX_CLASSES, "use fewer classes or repeats")
    elif size.streams > MAX_STREAMS:
        what = "streams (one for each step, class and queue)"
        yield _too_many(size.streams, what, MAX_STREAMS, "use fewer classes, queues or repeats")


def before_planning(spec: RunSpec, limits: Limits) -> list[Problem]:
    """By arithmetic on the spec alone. A run that passes is cheap to plan. A profile's own scenarios are all small."""
    size = Size()
    quotas = 0
    for scenario in spec.scenarios or []:
        size += scenario.scenario_type.least_size(Outline(spec, scenario, limits)) * (scenario.repeats or 1)
        quotas += sum(len(queue.quota or ()) for queue in scenario.queues or [])
        groups = [group for queue in scenario.queues or [] for group in queue.resource_groups or []]
        groups += [group for cohort in scenario.cohorts or [] for group in cohort.resource_groups or []]
        quotas += sum(len(flavor.resources) for group in groups for flavor in group.flavors)
    is_small = size.steps <= _SMALL_STEPS and size.jobs <= _SMALL_JOBS
    problems = [] if is_small else list(of_size(size, limits))
    if quotas > MAX_TEMPORARY_QUOTAS:
        what = "temporary quotas (one for each queue, flavor and resource)"
        problems.append(_too_many(quotas, what, MAX_TEMPORARY_QUOTAS, "use fewer queues"))
    namespaces = len(spec.abroad(""))
    if namespaces > MAX_NAMESPACES:
        problems.append(_too_many(namespaces, "namespaces", MAX_NAMESPACES, "use fewer"))
    return problems


def _of_rate(step: Step, limit: float) -> Iterator[Problem]:
    thousandths: Counter[int] = Counter()
    for batch in step.batches:
        if batch.arrivals:
            thousandths[batch.wave] += round(batch.arrivals.per_second * 1000)
    rate = max(thousandths.values(), default=0) / 1000
    if limit and rate > limit:
        asked = f"scenario {step.scenario} sends {rate:g} Jobs/s"
        yield over("jobsPerSecond", f"{limit:g}", asked, "lower arrivals.perSecond")


def _said_of(namespace: str | None, problems: Iterable[Problem]) -> Iterator[Problem]:
    for problem in problems:
        yield replace(problem, message=f"in namespace {namespace}, {problem.message}") if namespace else problem


def of_jobs(steps: list[Step], site: ClusterSnapshot) -> Iterator[Problem]:
    """The limits on what is sent and how fast, which are the same in every repeat. Each namespace's hold there."""
    for step in (step for step in steps if step.repeat == 1):
        for namespace, part in step.by_namespace().items():
            there = site.of(namespace)
            yield from _said_of(namespace, _of_rate(part, there.limits.jobs_per_second))
            for shape in part.shapes.values():
                yield from _said_of(namespace, _of_shape(there, shape))


def _of_run(spec: RunSpec, steps: list[Step], limits: Limits) -> Iterator[Problem]:
    yield from of_size(size_of(steps), limits)
    if spec.timeout and units.milliseconds(spec.timeout) > units.milliseconds(limits.run_duration):
        yield over("runDuration", limits.run_duration, f"timeout is {spec.timeout}", "shorten it")


def check(spec: RunSpec, steps: list[Step], site: ClusterSnapshot) -> Iterator[Problem]:
    """The run's own namespace bounds all of it, and each other namespace the part that is sent there."""
    limits = site.limits
    yield from _of_run(spec, steps, limits)
    for namespace, there in site.abroad.items():
        parts = [step.by_namespace()[namespace] for step in steps if namespace in step.namespaces("")]
        yield from _said_of(namespace, _of_run(spec, parts, there.limits))
    if spec.pprof and not limits.profiles:
        yield Problem("LimitExceeded", "pprof needs the limit profiles, which is off in this namespace; remove pprof")
    yield from of_jobs(steps, site)
    if spec.timeout and not any(of_size(size_of(steps), limits)):
        rates = {name: site.of(name).limits.jobs_per_second for name in (None, *site.abroad)}
        yield from pacing.check(steps, spec.timeout, rates)


def volume_problems(plan: "Plan", limits: Limits, used_bytes: int) -> list[Problem]:
    """Whether the run's files fit beside those that its namespace stores already."""
    needed = volume.needed_bytes(plan.spec, plan.steps, plan.queues)
    if used_bytes + needed <= units.quantity(limits.artifact_bytes):
        return []
    asked = (
        f"the namespace stores {units.show_bytes(used_bytes)} and the run needs about {units.show_bytes(needed)} more"
    )
    return [over("artifactBytes", limits.artifact_bytes, asked, "delete old BenchmarkRuns or run fewer steps")]
