"""The platform's limits on a plan."""

from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase

from kueuebench.api import units
from kueuebench.api.plan import Shape, Step
from kueuebench.api.run import RunSpec
from kueuebench.api.settings import Images
from kueuebench.scenarios.site import Problem, Site

# Manifests may name the defaults of release 0.1.0, which stay allowed wherever their successors are.
_EARLIER_IMAGES = {"busybox:1.37": Images().sleep, "colinianking/stress-ng:latest": Images().stress}


def over(limit: str, allowed: object, asked: str, mend: str) -> Problem:
    return Problem(
        "LimitExceeded", f"{asked}, over the limit {limit} of {allowed}; {mend}, or ask the platform team to raise it"
    )


def _allowed(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _of_shape(site: Site, shape: Shape) -> Iterator[Problem]:
    limits = site.limits
    for resource, most in limits.job_resources.items():
        if (asked := shape.demand.get(resource, 0)) > units.amount(resource, most):
            yield over(
                f"jobResources.{resource}",
                most,
                f"a Job asks for {units.spell_amount(resource, asked)} {resource}",
                "ask for less",
            )
    if shape.duration_milliseconds > units.milliseconds(limits.job_duration):
        yield over(
            "jobDuration",
            limits.job_duration,
            f"a Job runs for {units.spell_duration(shape.duration_milliseconds)}",
            "shorten job.duration",
        )
    defaults = [site.images.sleep, site.images.stress]
    earlier = [name for name, successor in _EARLIER_IMAGES.items() if successor in defaults]
    if shape.image not in defaults + earlier and not _allowed(shape.image, limits.allowed_images):
        allowed = ", ".join(defaults + limits.allowed_images)
        yield Problem("LimitExceeded", f"the image {shape.image} is not in allowedImages; use one of: {allowed}")
    name = shape.priority_class_name
    if name and shape.priority >= site.default_priority and not _allowed(name, limits.allowed_priority_classes):
        allowed = ", ".join(limits.allowed_priority_classes) or "(none)"
        yield Problem(
            "LimitExceeded", f"the priority class {name} is not in allowedPriorityClasses; use one of: {allowed}"
        )


def check(spec: RunSpec, steps: list[Step], site: Site) -> Iterator[Problem]:
    limits = site.limits
    if (jobs := sum(step.jobs for step in steps)) > limits.jobs_per_run:
        yield over(
            "jobsPerRun",
            limits.jobs_per_run,
            f"the run has {jobs} Jobs",
            "lower counts or repeats, or use larger Jobs to fill a quota",
        )
    if (pods := sum(step.pods for step in steps)) > limits.pods_per_run:
        yield over("podsPerRun", limits.pods_per_run, f"the run has {pods} pods", "lower counts, repeats or job.pods")
    if spec.timeout and units.milliseconds(spec.timeout) > units.milliseconds(limits.run_duration):
        yield over("runDuration", limits.run_duration, f"timeout is {spec.timeout}", "shorten it")
    if spec.pprof and not limits.profiles:
        yield Problem("LimitExceeded", "pprof needs the limit profiles, which is off in this namespace; remove pprof")
    for step in steps:
        rates: Counter[int] = Counter()
        for batch in step.batches:
            rates[batch.wave] += round(batch.arrivals.per_second * 1000) if batch.arrivals else 0
        if limits.jobs_per_second and (rate := max(rates.values()) / 1000) > limits.jobs_per_second:
            yield over(
                "jobsPerSecond",
                f"{limits.jobs_per_second:g}",
                f"scenario {step.scenario} sends {rate:g} Jobs/s",
                "lower arrivals.perSecond",
            )
        for shape in step.shapes.values():
            yield from _of_shape(site, shape)
