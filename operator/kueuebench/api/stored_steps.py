"""Steps as a document holds them: what is long, and the same in many steps, is written once.

A later step names the earlier one that has it. Only a pod's placement and the nodes' domains are left out so. A reader
that knows nothing of this finds them empty, and all else of every step in its place.
"""

from typing import Annotated, Any

from pydantic import AfterValidator, SerializerFunctionWrapHandler, WrapSerializer

from kueuebench.api.plan import Shape, Source, Spread, Step


class _Shortener:
    """Goes through steps in order, and remembers where each long value was first seen."""

    def __init__(self) -> None:
        self._by_identity: dict[int, Source] = {}
        """Repeats share their objects, which saves comparing them."""
        self._by_content: dict[str, Source] = {}

    def _earlier(self, value: object, here: Source | None) -> Source | None:
        """Where the value is written already. If nowhere, later steps will be sent `here`."""
        if not value:
            return None
        if id(value) in self._by_identity:
            return self._by_identity[id(value)]
        content = repr(value)
        earlier = self._by_content.get(content)
        source = earlier or here
        if source:
            self._by_identity[id(value)] = self._by_content[content] = source
        return earlier

    def _shape(self, shape: Shape, here: Source | None) -> Shape:
        changes: dict[str, Any] = {}
        selector = self._earlier(shape.node_selector, here)
        if selector:
            changes |= {"node_selector": {}, "node_selector_as": selector}
        tolerations = self._earlier(shape.tolerations, here)
        if tolerations:
            changes |= {"tolerations": [], "tolerations_as": tolerations}
        return shape.model_copy(update=changes) if changes else shape

    def _spread(self, spread: Spread, here: Source | None) -> Spread:
        domains = self._earlier(spread.domains, here)
        return spread.model_copy(update={"domains": {}, "domains_as": domains}) if domains else spread

    def step(self, step: Step, position: int | None) -> Step:
        """A warm-up has no position, so nothing can name it."""

        def here(job_class: str | None = None) -> Source | None:
            return None if position is None else Source(step=position, job_class=job_class)

        shapes = {name: self._shape(shape, here(name)) for name, shape in step.shapes.items()}
        spread = self._spread(step.spread, here()) if step.spread else None
        warm_up = self.step(step.warm_up, None) if step.warm_up else None
        return step.model_copy(update={"shapes": shapes, "spread": spread, "warm_up": warm_up})


def shortened(steps: list[Step]) -> list[Step]:
    """Copies, for writing."""
    shortener = _Shortener()
    return [shortener.step(step, position) for position, step in enumerate(steps)]


def _shape_at(steps: list[Step], source: Source) -> Shape:
    if source.step >= len(steps) or source.job_class not in steps[source.step].shapes:
        raise ValueError(f"a step takes its placement from a class of step {source.step} that is not there")
    return steps[source.step].shapes[source.job_class]


def _spread_at(steps: list[Step], source: Source) -> Spread:
    spread = steps[source.step].spread if source.step < len(steps) else None
    if spread is None:
        raise ValueError(f"a step takes its domains from step {source.step}, which has none")
    return spread


def _fill_in(step: Step, steps: list[Step]) -> None:
    for shape in step.shapes.values():
        if shape.node_selector_as:
            shape.node_selector = _shape_at(steps, shape.node_selector_as).node_selector
            shape.node_selector_as = None
        if shape.tolerations_as:
            shape.tolerations = _shape_at(steps, shape.tolerations_as).tolerations
            shape.tolerations_as = None
    if step.spread and step.spread.domains_as:
        step.spread.domains = _spread_at(steps, step.spread.domains_as).domains
        step.spread.domains_as = None
    if step.warm_up:
        _fill_in(step.warm_up, steps)


def _read(steps: list[Step]) -> list[Step]:
    for step in steps:
        _fill_in(step, steps)
    return steps


def _write(steps: list[Step], write: SerializerFunctionWrapHandler) -> Any:
    return write(shortened(steps))


StoredSteps = Annotated[list[Step], AfterValidator(_read), WrapSerializer(_write)]
"""For a model's field: short when written, and whole again when read."""
