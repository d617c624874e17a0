"""Stories from the controllers' lines, the test before, and several jobs at once."""

import json
from xml.sax.saxutils import escape, quoteattr

import pytest

from kueuebench.diagnose import command, markdown
from kueuebench.diagnose.logs import lines
from tests.unit.diagnose.trees import RULE, assert_cited, causes, diagnose, ginkgo, iso, ref, zap

FILE = "/go/src/kueue/test/integration/shed/shed_test.go"
FULL = "couldn't assign flavors to pod set main: insufficient unused quota for cpu in flavor spot, 1 more needed"
MESSAGE = ["Timed out after 10.000s.", "Workload should be admitted", "Expected", "    <bool>: false", "to be true"]


def workload(at, event, name, **fields):
    return zap(at, f"Workload {event}", workload=ref(name), **fields)


def opening(at, namespace):
    return [
        f'"level"=0 "msg"="Created namespace" "namespace"="{namespace}"',
        f"STEP: Storing a crate in {namespace} {ginkgo(at)}",
        workload(at + 0.1, "create event", f"{namespace}/crate", queue="main", status="pending"),
    ]


def passing(at=0, namespace="shed-b7kqx"):
    admitted = {"status": "admitted", "prevStatus": "pending", "clusterQueue": "shed"}
    return [
        *opening(at, namespace),
        workload(at + 0.2, "update event", f"{namespace}/crate", **admitted),
        f"STEP: Shipping it {ginkgo(at + 0.5)}",
    ]


FAILING = [
    zap(20, "ClusterQueue create event", clusterQueue={"name": "shed"}),
    zap(20, "ClusterQueue create event", clusterQueue={"name": "unused"}),
    *opening(20, "shed-x2lpz"),
    *(
        workload(at, "evaluated for admission", "shed-x2lpz/crate", clusterQueue={"name": "shed"}, reason=FULL)
        for at in (20.2, 21, 22)
    ),
    workload(31, "delete event", "shed-x2lpz/crate", status="pending"),
]


def block(name, output, line=None):
    """As Ginkgo prints a spec in a serial run. `line` is where it fails."""
    head = [f"Shed {name} [slow]", f"{FILE}:7", *(f"  {each}" for each in output)]
    if line is None:
        return [*head, "• [1.000 seconds]", RULE]
    message = [f"  [FAILED] {MESSAGE[0]}", *(f"  {each}" for each in MESSAGE[1:])]
    ending = f"  In [It] at: {FILE}:{line} {ginkgo(30.1)}"
    return [*head, "• [FAILED] [10.100 seconds]", f"Shed [It] {name} [slow]", f"{FILE}:7", "", *message, ending, RULE]


def write_job(folder, *specs, junit=True, log=True):
    folder.mkdir(exist_ok=True)
    has_failed = any(len(spec) == 3 for spec in specs)
    text = ["Running Suite: Shed", RULE, *(line for spec in specs for line in block(*spec))]
    if log:
        (folder / "build-log.txt").write_text("\n".join([*text, "FAIL!" if has_failed else "SUCCESS!"]))
    cases = ['<testcase name="[It] Shed stores [slow]"><skipped/></testcase>']
    for name, output, *line in specs:
        said = "\n".join([*MESSAGE, f"In [It] at: {FILE}:{line[0]} {ginkgo(30.1)}"]) if line else ""
        failure = f'<failure type="failed">{escape(lines.ANSI.sub("", said))}</failure>' if line else ""
        timeline = escape(lines.ANSI.sub("", "\n".join(output)))
        title = quoteattr(f"[It] Shed {name} [slow]")
        cases.append(f'<testcase name={title} time="10.1">{failure}<system-err>{timeline}</system-err></testcase>')
    if junit:
        (folder / "junit-shed.xml").write_text(f"<testsuites>{''.join(cases)}</testsuites>")
    return folder


def says(claims):
    return [claim["says"] for claim in claims]


def test_each_workload_and_its_queue_have_a_story_until_the_failure(tmp_path):
    (subject,) = diagnose(write_job(tmp_path, ("stores", FAILING, 9)))["subjects"]
    assert says(subject["stories"]) == [
        "Workload shed-x2lpz/crate: created at 03:00:20.100; "
        "refused (insufficient unused quota for cpu in flavor spot, 1 more needed) at 03:00:20.200",
        "ClusterQueue shed: created at 03:00:20.000",
    ]
    (found,) = subject["findings"]
    assert (found["cause"], found["missing"], found["notRuledOut"]) == ("WaitingForQuotaOrTopology", [], [])


def test_a_workload_that_outlived_the_test_before_holds_the_quota(tmp_path):
    document = diagnose(write_job(tmp_path, ("opens", []), ("ships", passing()), ("stores", FAILING, 9)))
    assert causes(document)[0] == "LeftoverObject"
    assert says(document["subjects"][0]["earlier"]) == [
        "The test before it passed: Shed ships [slow]",
        "Workload shed-b7kqx/crate outlived an earlier test",
    ]
    tidy = [*passing(), workload(1, "delete event", "shed-b7kqx/crate", status="admitted")]
    document = diagnose(write_job(tmp_path, ("ships", tidy), ("stores", FAILING, 9)))
    assert "LeftoverObject" not in causes(document) and len(document["subjects"][0]["earlier"]) == 1


def test_in_parallel_only_the_report_knows_the_test_before(tmp_path):
    log = write_job(tmp_path, ("ships", passing()), ("stores", FAILING, 9), junit=False) / "build-log.txt"
    log.write_text(f"Running in parallel across 2 processes\n{log.read_text()}")
    assert diagnose(tmp_path)["subjects"][0]["earlier"] == []

    def spec(name, process, state="passed", **more):
        return {"LeafNodeType": "It", "LeafNodeText": name, "ParallelProcess": process, "State": state} | more

    failure = {"Message": "x", "Location": {"FileName": FILE, "LineNumber": 9}, "TimelineLocation": {"Time": iso(30.1)}}
    failed = spec("stores", 1, "failed", Failure=failure, LeafNodeLocation={"FileName": FILE, "LineNumber": 7})
    specs = [spec("opens", 1), spec("ships", 2), spec("rests", 1, "skipped"), failed]
    (tmp_path / "integration.json").write_text(json.dumps([{"SpecReports": specs}], indent=1))
    assert says(diagnose(tmp_path)["subjects"][0]["earlier"]) == ["The test before it passed: [It] opens"]


@pytest.mark.parametrize("log", [True, False])
@pytest.mark.parametrize("as_one_folder", [True, False])
def test_several_jobs_are_grouped_by_test_and_line(tmp_path, log, as_one_folder):
    specs = {
        "1": ("stores", FAILING, 9),
        "2": ("stores", passing()),
        "3": ("stores", FAILING, 12),
        "4": ("stores", FAILING, 9),
    }
    folders = [str(write_job(tmp_path / name, spec, log=log)) for name, spec in specs.items()]
    diagnosis = command.diagnose(str(tmp_path) if as_one_folder else folders, command.Options())
    document = diagnosis.wire()
    assert_cited(document)
    groups = [(each["failingLine"][-7:], each["jobs"], each["runs"], each["rate"]) for each in document["groups"]]
    assert groups == [("st.go:9", ["1", "4"], 4, 0.5), ("t.go:12", ["3"], 4, 0.25)]
    assert says(document["subjects"][0]["parting"]) == [
        'Both runs reach the step "Storing a crate in shed-x2lpz". This one then failed after 10.1 s, '
        'and the run that passed (2) went on to the step "Shipping it" after 0.5 s.',
        "In the run that passed (2), Workload crate became admitted at 03:00:00.200. Here that never happened.",
        "Only here, Workload crate was refused (insufficient unused quota for cpu in flavor spot, 1 more needed) "
        "at 03:00:20.200.",
    ]
    answers = markdown.render(diagnosis).partition("# Details")[0]
    assert "2 of 4 runs, 50%" in answers and answers.count("\n## ") == 2


def test_a_job_without_junit_counts_in_no_rate(tmp_path):
    write_job(tmp_path / "1", ("stores", FAILING, 9), junit=False)
    write_job(tmp_path / "2", ("stores", passing()))
    document = diagnose(tmp_path)
    assert "rate" not in document["groups"][0] and "count in no rate: 1." in document["notes"][-1]
