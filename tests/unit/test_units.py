import pytest
from hypothesis import given
from hypothesis import strategies as st

from kueuebench.analysis.stats import percentiles
from kueuebench.api import units


@pytest.mark.parametrize(
    ("resource", "text", "expected"),
    [
        *(("cpu", text, 100) for text in ("100m", "0.1", ".1", "1e-1", "+100m", "100000u")),
        ("cpu", 2, 2000),
        ("cpu", "28.8", 28_800),
        ("cpu", "1.001", 1001),
        ("cpu", "1n", 1),
        ("memory", "1e3", 1000),
        ("memory", "1E3", 1000),
        ("memory", "1E", 10**18),
        ("memory", "1.5Gi", 3 * 2**29),
        ("memory", "1G", 10**9),
        ("memory", "7Ei", 7 * 2**60),
        ("nvidia.com/gpu", "9", 9),
    ],
)
def test_quantities_are_exact(resource, text, expected):
    assert units.amount(resource, text) == expected


@pytest.mark.parametrize("text", ["", "1 Gi", "1GB", "1gi", "-1", "1,5", "Gi", "1e", "1\n", "\u0661"])
def test_other_forms_are_refused(text):
    with pytest.raises(ValueError, match="not a quantity"):
        units.quantity(text)


@pytest.mark.parametrize(
    ("text", "expected"), [("90s", 90_000), ("1m30s", 90_000), ("1h", 3_600_000), ("500ms", 500), ("1.1s", 1100)]
)
def test_durations(text, expected):
    assert units.milliseconds(text) == expected


@given(st.sampled_from(["cpu", "memory", "nvidia.com/gpu"]), st.integers(0, 2**50), st.integers(0, 30))
def test_what_is_formatted_reads_back(resource, value, shift):
    assert units.amount(resource, units.format_quantity(resource, value << shift)) == value << shift
    assert units.milliseconds(units.format_duration(value)) == value


@given(st.lists(st.integers(0, 10**6), min_size=1, max_size=300))
def test_a_percentile_is_the_least_value_with_that_share_at_or_below_it(values):
    found = percentiles(value * 1000 for value in values)
    for percent, figure in (
        (50, found.p50_milliseconds),
        (95, found.p95_milliseconds),
        (99, found.p99_milliseconds),
        (100, found.max_milliseconds),
    ):
        assert figure == min(v for v in values if sum(other <= v for other in values) * 100 >= percent * len(values))


def test_the_earlier_names_of_the_formatters_still_work():
    assert (units.spell_amount("cpu", 1500), units.spell_duration(90_000)) == ("1500m", "90s")
