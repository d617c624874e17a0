import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from kueuebench.analysis.histogram import Histogram
from kueuebench.record.exposition import Family, select, without_others
from kueuebench.record.metrics import Scrape

TEXT = st.text(st.sampled_from('ab"\\\n{},= é'), max_size=6)
NAME = "apiserver_request_duration_seconds"


@given(st.dictionaries(st.tuples(TEXT, TEXT), st.integers(0, 10**15), max_size=8))
def test_it_reads_what_the_official_client_writes(values):
    registry, expected = CollectorRegistry(), Counter()
    wanted, other = (Gauge(name, "help", ["kept", "dropped"], registry=registry) for name in ("depth", "depth_more"))
    for labels, value in values.items():
        wanted.labels(*labels).set(value)
        other.labels(*labels).set(1)
        expected["depth", (("kept", labels[0]),)] += value
    assert select(generate_latest(registry).decode(), [Family("depth", ("kept",))]) == dict(expected)


@pytest.mark.parametrize("size", [1, 2, 7, 50, 10_000])
@pytest.mark.parametrize("wanted", [["a"], ["depth"], ["depth", "z"]])
def test_only_the_wanted_families_are_kept_wherever_the_chunks_end(wanted, size):
    registry = CollectorRegistry()
    for name in ("a", "depth", "depth_more", "z"):
        Gauge(name, "help", ["kept"], registry=registry).labels("é\n# TYPE a gauge").set(len(name))
    whole, families = generate_latest(registry).rstrip(), [Family(name, ("kept",)) for name in wanted]
    text = without_others((whole[at : at + size] for at in range(0, len(whole), size)), families)
    assert select(text, families) == select(whole.decode(), families) != {} and "depth_more{" not in text


def test_a_page_without_type_lines_is_kept_whole():
    assert without_others([b"a 1\nb", b" 2"], [Family("b")]).strip() == "a 1\nb 2"


def page(fast, slow):
    lines = ["process_start_time_seconds 1.7e+09"]
    for labels, low, high in (
        ('resource="jobs",verb="POST"', fast, slow),
        ('resource="pods",verb="WATCH"', 0, 10**6),
        ('resource="",verb="GET"', 0, 10**6),
    ):
        lines += [
            f'{NAME}_bucket{{{labels},le="{le}"}} {count:e}'
            for le, count in (("0.05", low), ("4", low), ("5", low + high), ("+Inf", low + high))
        ]
    return Histogram.of(
        NAME, ((*key, value) for key, value in Scrape.parse("apiserver", 0, "\n".join(lines), "a").series.items())
    )


def test_latency_is_over_the_window_with_exponents_read_and_long_requests_left_out():
    window = page(2_000_000, 5000) - page(2_000_000, 0)
    assert window.count == 5000 and window.quantile(0.95) == pytest.approx(4.95)


def test_a_quantile_is_absent_without_requests_and_bounded_past_the_last_bucket():
    assert (page(5, 0) - page(5, 0)).quantile(0.95) is None
    assert (page(5, 9) - page(9, 0)).quantile(0.95) is None
    assert Histogram({1.0: 0, math.inf: 10}).quantile(0.95) == 1


def test_a_page_that_is_not_metrics_is_a_failed_scrape():
    (row,) = Scrape.parse("kueue", 7, "<html>login</html>", "k").samples("during", [])
    assert (row.name, row.value) == ("up", 0)
