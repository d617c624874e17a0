from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kueuebench.analysis.node_totals import NodeTotals, is_schedulable, parse_scale
from kueuebench.api.errors import UserError

READY = [{"type": "MemoryPressure", "status": "False"}, {"type": "Ready", "status": "True"}]


def summed(*allocatables):
    totals = NodeTotals("allocatable")
    for allocatable in allocatables:
        totals.add({"metadata": {"name": "n1"}, "status": {"allocatable": allocatable, "conditions": READY}})
    return totals


def test_units_are_mixed_exactly_and_a_resource_no_node_reports_is_absent():
    totals = summed(
        {"nvidia.com/gpu": "8", "memory": "1Gi", "cpu": "3920m"},
        {"nvidia.com/gpu": "0", "memory": "1G", "cpu": "2", "amd.com/gpu": "1k"},
        {"memory": "1500m"},
        {"memory": "500m"},
        None,
    )
    assert list(totals.amounts(Fraction(1)).items()) == [
        ("cpu", 5920),
        ("memory", 2**30 + 10**9 + 2),
        ("amd.com/gpu", 1000),
        ("nvidia.com/gpu", 8),
    ]
    assert (totals.nodes, totals.holders["cpu"], totals.holders["nvidia.com/gpu"]) == (5, 2, 1)


def test_the_scale_passes_through_no_float():
    assert summed({"pods": "100"}).amounts(parse_scale("0.29")) == {"pods": 29}
    assert summed({"memory": "7Ei"}, {"memory": "1"}).amounts(parse_scale("100%")) == {"memory": 7 * 2**60 + 1}


@given(st.lists(st.integers(0, 2**50), min_size=1, max_size=8), st.integers(1, 100))
def test_a_share_is_rounded_down_once(kibibytes, percent):
    totals = summed(*({"memory": f"{size}Ki"} for size in kibibytes))
    assert totals.amounts(parse_scale(f"{percent}%")) == {"memory": sum(kibibytes) * 1024 * percent // 100}


@pytest.mark.parametrize("text", ["0", "1.01", "80", "101%", "-0.5", "nan", "1e-1", "1/2", "", "9" * 5000])
def test_a_bad_scale_is_refused(text):
    with pytest.raises(UserError, match=r"--scale .* like 0\.8 or 80%"):
        parse_scale(text)


def test_an_unreadable_amount_names_its_node():
    with pytest.raises(UserError, match="node n1, allocatable cpu"):
        summed({"cpu": "-1"})


def test_schedulable_means_ready_and_not_cordoned():
    assert is_schedulable({"status": {"conditions": READY}})
    assert not is_schedulable({"spec": {"unschedulable": True}, "status": {"conditions": READY}})
    assert not is_schedulable({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}})
    assert not is_schedulable({})
