import gzip
import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kueuebench.diagnose.logs import lines, reading, tenancy
from kueuebench.diagnose.logs.entry import Entry
from kueuebench.diagnose.logs.signatures import BOUND

moments = st.datetimes(datetime(2020, 1, 1), datetime(2040, 1, 1), timezones=st.just(UTC))  # noqa: DTZ001
bodies = st.text('az09 \t"=:]{}\\é✓', max_size=60).map(lambda text: f'"{text}')
names = st.lists(st.text("apz09", min_size=1, max_size=5), min_size=1, max_size=3).map("-".join)
FORMATS = [
    "{t:%Y-%m-%dT%H:%M:%S.%f}123Z stderr F I{t:%m%d %H:%M:%S.%f}       1 a_b.go:12] {body}",
    "{t:%Y-%m-%dT%H:%M:%S.%f}Z stdout F {t:%Y-%m-%dT%H:%M:%S.%f}Z\tLEVEL(-3)\tname\tcore/x.go:9\t{body}",
    "{t:%Y-%m-%dT%H:%M:%S.%f}Z\tERROR\tcore/x.go:9\t{body}",
    "{t:%b %d %H:%M:%S} node-1 kubelet[77]: E{t:%m%d %H:%M:%S.%f}     77 k.go:1] {body}",
    '{t:%b %d %H:%M:%S} node-1 containerd[9]: time="{t:%Y-%m-%dT%H:%M:%S.%f}Z" level=info {body}',
]


@given(moments, bodies, st.sampled_from(FORMATS), st.integers(-100, 100))
def test_a_line_gives_back_its_time_and_message(moment, body, form, days_off):
    line = form.format(t=moment, body=body)
    parsed = lines.parse(line, moment.timestamp() + days_off * 86400)
    assert parsed.at == pytest.approx(moment.timestamp(), abs=2e-6, rel=0)
    assert line[parsed.start :] == body


@given(moments, st.sampled_from(FORMATS), st.data())
def test_a_damaged_line_still_parses(moment, form, data):
    line = form.format(t=moment, body="x")
    cut = data.draw(st.integers(0, len(line)))
    damaged = line[:cut] + data.draw(st.text("0129:- T\t", max_size=3)) + line[cut + data.draw(st.integers(0, 80)) :]
    assert 0 <= lines.parse(damaged, moment.timestamp()).start <= len(damaged)


@given(names, names)
def test_every_form_of_a_pod_is_understood(namespace, name):
    forms = [
        f'"m" pod="{namespace}/{name}" node="n"',
        f'"m" pods=["{namespace}/{name}"]',
        json.dumps({"workload": {"name": name, "namespace": namespace}}),
        f'"msg"="m" "pod"={{"name"="{name}" "namespace"="{namespace}"}}',
        f"RunPodSandbox for &PodSandboxMetadata{{Name:{name},Uid:u-1,Namespace:{namespace},Attempt:0,}}",
    ]
    assert {lines.subject(text) for text in forms} == {f"{namespace}/{name}"}


@given(st.lists(st.binary(max_size=200) | st.sampled_from([b"\x1b[1m", b"\xff", b"Successfully bound pod to node"])))
def test_a_quotation_is_in_the_line_as_stored_and_as_shown(parts):
    line = b"".join(parts).replace(b"\n", b"")
    entry = Entry.of("f", 1, line, "scheduler", 0)
    for pattern in (None, BOUND.pattern):
        text = entry.cite(pattern).text
        assert text.encode() in line and text in entry.text


@given(st.lists(st.binary(max_size=30).map(lambda line: b"." + line.replace(b"\n", b""))), st.booleans(), st.booleans())
def test_lines_keep_their_numbers_across_blocks(tmp_path_factory, written, zipped, ended):
    data = b"\n".join(written) + (b"\n" if ended and written else b"")
    path = tmp_path_factory.getbasetemp() / "numbered.log"
    path.write_bytes(gzip.compress(data) if zipped else data)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "BLOCK_BYTES", 16)
        read = [(b.first + index, line) for b in reading.blocks(path, []) for index, line in enumerate(b.lines)]
    assert read == list(enumerate(written, 1))


@pytest.mark.parametrize("block_bytes", [8, 50, 1000])
def test_partial_lines_are_joined(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(reading, "BLOCK_BYTES", block_bytes)
    (tmp_path / "0.log").write_bytes(b"t stderr F a\nt stderr P lea\nt stderr P se l\nt stderr F ost\nt stderr F z\n")
    read = {
        b.first + i: b.lines[i]
        for b in reading.blocks(tmp_path / "0.log", [], cri=True)
        for i in b.matching("lease lost|z")
    }
    assert read == {2: b"t stderr P lease lost", 5: b"t stderr F z"}


def test_an_endless_line_is_cut_and_counts_once(tmp_path):
    (tmp_path / "a").write_bytes(b"x" * (8 * reading.MAX_LINE_BYTES) + b"\nnext\n")
    read = [line for block in reading.blocks(tmp_path / "a", []) for line in block.lines]
    assert len(read[0]) < 3 * reading.MAX_LINE_BYTES and read[1:] == [b"next"]


def test_a_run_keeps_only_its_own_lines_of_kueues_log():
    def line(namespace="team", name="job-kb-1-0", **more):
        workload = {"name": name, "namespace": namespace}
        return json.dumps(
            {"caller": "core/workload_controller.go:12", "workload": workload} | more, separators=(",", ":")
        )

    own = [line(), line(queue="team/bench"), 'I0101 x.go:1] "m" pod="team/kb-1-0-abcde"']
    others = [
        line("team-b"),
        line("my-team"),
        line(name="job-payroll"),
        line(targets=["other/job-kb-1-9"]),
        line(target={"name": "job-kb-1-9", "namespace": "other"}),
        line(error='cannot get {"namespace":"other"}'),
        line(message="Preempted to accommodate a workload (UID: 77)"),
        json.dumps({"clusterQueue": {"name": "team"}}),
    ]
    assert tenancy.own_lines(others + own, "team", "kb-1", {"bench"}) == own
