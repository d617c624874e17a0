"""The namespaces that a run may observe: its own, and those that consent."""

from dataclasses import dataclass, field

from kueuebench.api.names import runner_user
from kueuebench.api.run import RunSpec
from kueuebench.api.scenario_fields import MAX_WATCHED_NAMESPACES, Watching
from kueuebench.engine.preflight import abroad, rights
from kueuebench.engine.tasks import for_each
from kueuebench.kube.client import Client
from kueuebench.kube.kueue import Kueue
from kueuebench.scenarios.site import Problem


@dataclass
class Watchable:
    """What was found. The run is refused if there are problems."""

    abroad: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


async def _lacking_rights(operator: Client, namespace: str) -> list[Problem]:
    return await rights.check(operator.acting_as(runner_user(namespace)), namespace, rights.for_observing(namespace))


async def find(operator: Client, kueue: Kueue, own: str, spec: RunSpec) -> Watchable:
    """A namespace that does not consent is refused if the spec names it. Otherwise it is never mentioned."""
    found = Watchable(problems=await _lacking_rights(operator, own))
    if found.problems:
        return found
    lists = [Watching.of(scenario).namespaces for scenario in spec.scenarios or []]
    named = {name for listed in lists for name in listed or ()}
    candidates = set(named)
    if None in lists:
        candidates |= {queue["metadata"]["namespace"] for queue in await operator.items(kueue.path("localqueues"))}

    async def ask(namespace: str) -> None:
        refusal = await abroad.consent(operator, namespace, own, "namespaces has")
        problems = [refusal] if refusal else await _lacking_rights(operator, namespace)
        if not problems:
            found.abroad.append(namespace)
        elif namespace in named:
            found.problems += problems
        elif not refusal:
            found.notes.append(f"namespace {namespace} is left out: {problems[0].message}")

    await for_each(sorted(candidates - {own}), ask)
    found.abroad.sort()
    if len(found.abroad) > MAX_WATCHED_NAMESPACES:
        message = (
            f"the run would observe {len(found.abroad)} other namespaces, over the {MAX_WATCHED_NAMESPACES} that any "
            "run may; list some in the scenario's namespaces, and the rest in another run"
        )
        found.problems.append(Problem("LimitExceeded", message))
    return found
