"""How messages, tables and charts name a step or a result: "10 Jobs through Kueue"."""

KUEUE = "kueue"
DIRECT = "direct"
OBSERVED = "observed"
RATE = "rate-"
"""A capacity probe's variant is this and its rate."""
_HOW = {KUEUE: "through Kueue", DIRECT: "without Kueue", "none": "with no placement rule"}


def how(variant: str) -> str:
    if variant.startswith(RATE):
        return f"at {variant.removeprefix(RATE)} per second"
    return _HOW.get(variant, f"with {variant}")


def caption(variant: str, jobs: int | None) -> str:
    """`jobs` is the number in one step, or None where that is not known."""
    if variant == OBSERVED:
        return "observed Workloads"
    if jobs is None:
        return f"Jobs {how(variant)}"
    return f"{jobs:,} {'Job' if jobs == 1 else 'Jobs'} {how(variant)}"
