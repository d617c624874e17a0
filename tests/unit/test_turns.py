from kueuebench.engine import turns
from kueuebench.engine.turns import Turns

POOL = frozenset({"queue/a"})


def join(line, name, version, second=0):
    created = f"2026-01-01T00:00:0{second}Z"
    return line.join(
        {"uid": name, "name": name, "namespace": "n", "creationTimestamp": created, "resourceVersion": str(version)}
    )


def test_runs_of_one_second_go_in_the_order_of_creation_whichever_is_seen_first():
    line = Turns()
    later, earlier = join(line, "a", 1000), join(line, "b", 999)
    later.pools = earlier.pools = POOL
    assert (line.ahead_of(later), line.ahead_of(earlier)) == (earlier, None)
    assert join(line, "b", 2000) is earlier and line.ahead_of(later) is earlier
    line.leave("b")
    assert line.ahead_of(later) is None


def test_a_quick_preflight_does_not_overtake_and_a_stuck_one_does_not_block_for_ever():
    line = Turns()
    slow, quick = join(line, "slow", 1), join(line, "quick", 2)
    quick.pools = POOL
    assert not line.knows_all_ahead_of(quick) and line.knows_all_ahead_of(slow)
    slow.joined_at -= turns.PREFLIGHT_SECONDS
    assert line.knows_all_ahead_of(quick) and line.ahead_of(quick) is None


def test_a_run_that_is_measuring_goes_before_older_ones():
    line = Turns()
    older, measuring = join(line, "older", 1), join(line, "measuring", 2, second=1)
    older.pools = measuring.pools = POOL
    line.take(measuring)
    assert line.ahead_of(older) is measuring


def test_kueues_memory_is_kept_for_runs_that_measure_and_takes_time_to_come_back():
    line = Turns()
    large, other = join(line, "large", 1), join(line, "other", 2)
    large.kueue_bytes = 100
    assert (line.kueue_bytes_beside(other), line.weigh_on_kueue()) == (0, False)
    line.take(large)
    assert (line.kueue_bytes_beside(other), line.kueue_bytes_beside(large)) == (100, 0)
    line.leave("large")
    assert (line.kueue_bytes_beside(other), line.weigh_on_kueue()) == (0, True)
