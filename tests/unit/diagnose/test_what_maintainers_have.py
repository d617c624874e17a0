"""Pasted text, standard input, Go's own output, renamed files, and the code behind a failure."""

import json
import subprocess
import sys

import pytest

from kueuebench.api.errors import UserError
from kueuebench.diagnose import command, markdown
from tests.unit.diagnose.test_inputs import report
from tests.unit.diagnose.trees import RULE, SOURCE, SUITE, TIMEOUT, Tree, assert_cited, causes, diagnose, slow_exit

AT = "In [It] at: /go/src/kueue/test/integration/shed/shed_test.go:9 @ 02/09/27 03:10:45.5"
BODY = "Timed out after 5.000s.\nExpected\n    <int>: 1\nto equal\n    <int>: 2"
NAME = "[It] Shed stores a crate"
PASTES = {
    "page": f"Shed Suite: node:v1.35.0: {NAME} expand_less\t7s\n{{ failed [FAILED] {BODY}\n{AT}\n}}\n",
    "older page": f"Shed Suite: {NAME} expand_less\t7s\n{{{BODY} failed [FAILED] {BODY}\n{AT}\n}}\n",
    "issue": f"**Which test is flaking?**:\n\n`Shed Suite: {NAME}`\n\nIt failed.\n\n"
    f"```\n[FAILED] {BODY}\n{AT}\n```\nExpected\n",
    "form": f"**Which test is flaking?**:\r\n{NAME}\r\n```\r\n{BODY}\r\n{AT}\r\n```\r\n",
}
DIFF = 'shed_test.go:7: stored (-want,+got):\n{0}  []string{{\n{0}- \t"bosc",\n{0}+ \t"anjou",\n{0}  }}\n'
LOGGED = 'shed.go:40: "level"=2 "msg"="want one, got another"\n'
GO_TESTS = {
    "plain": f"--- FAIL: TestStore (0.00s)\n    --- FAIL: TestStore/one_crate (0.00s)\n"
    f"        {LOGGED}        {DIFF.format(' ' * 12)}"
    "FAIL\nFAIL\tsigs.k8s.io/kueue/pkg/shed\t0.1s\n",
    "verbose": f"=== RUN   TestStore\n=== RUN   TestStore/one_crate\n=== RUN   TestOther\n    other_test.go:1: fine\n"
    f"=== NAME  TestStore/one_crate\n    {DIFF.format(' ' * 8)}"
    "--- PASS: TestOther (0.00s)\n--- FAIL: TestStore (0.00s)\n"
    "    --- FAIL: TestStore/one_crate (0.00s)\nFAIL\nFAIL\tsigs.k8s.io/kueue/pkg/shed\t0.1s\n",
    "gotestsum": f"=== Failed\n=== FAIL: pkg/shed TestStore/one_crate (0.00s)\n    {DIFF.format(' ' * 8)}\n"
    "=== FAIL: pkg/shed TestStore (0.01s)\n\nDONE 9 tests, 2 failures in 1.0s\n",
    "issue": f"`sigs.k8s.io/kueue/pkg/shed: TestStore/one_crate` failed:\n```\n    {DIFF.format(' ' * 8)}```\n",
}
RACE = """==================
WARNING: DATA RACE
Read at 0x00c000000010 by goroutine 8:
  testing.(*common).log()
      /usr/local/go/src/testing/testing.go:1036 +0xbe
  sigs.k8s.io/kueue/pkg/shed.(*Shed).Count()
      /go/src/kueue/pkg/shed/shed.go:14 +0x30

Previous write at 0x00c000000010 by goroutine 7:
  sigs.k8s.io/kueue/pkg/shed.(*Shed).Store()
      /go/src/kueue/pkg/shed/shed.go:21 +0x20

Goroutine 8 (running) created at:
  testing.(*T).Run()
      /usr/local/go/src/testing/testing.go:2101 +0xb12
==================
"""
SPECS = """package shed

var _ = ginkgo.Describe("Shed", func() {
	ginkgo.BeforeEach(func() {
		open()
	})
	ginkgo.It("stores a crate", func() {
		store()
		expectCrates(2)
	})
	ginkgo.DescribeTable("weighs",
		func(weight int) {
			expectCrates(weight)
		},
		ginkgo.Entry("a light one", 1),
		ginkgo.Entry("a heavy one", 9),
	)
})

func expectCrates(n int) {
	gomega.Eventually(func(g gomega.Gomega) {
		g.Expect(crates()).To(gomega.Equal(n))
	}).Should(gomega.Succeed())
}
"""


def of_text(tmp_path, text, name="pasted.md", **options):
    (tmp_path / name).write_text(text)
    return diagnose(tmp_path / name, **options)


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "kueue/test/integration/shed").mkdir(parents=True)
    (tmp_path / "kueue/test/integration/shed/shed_test.go").write_text(SPECS)
    return tmp_path / "kueue"


@pytest.mark.parametrize("form", PASTES)
def test_pasted_text(tmp_path, checkout, form):
    (subject,) = of_text(tmp_path, PASTES[form], source=checkout)["subjects"]
    assert (subject["name"], subject["observed"], subject["expected"]) == (NAME, "1", "2")
    assert subject["failingLine"].endswith("shed_test.go:9")
    assert [block["title"] for block in subject["code"]] == ["BeforeEach", "The test"]
    assert subject["findings"][0]["missing"] == ["artifacts/integration.json"]


def test_standard_input_is_kept_so_that_citations_open(tmp_path):
    line = [sys.executable, "-m", "kueuebench", "diagnose", "-", "--json"]
    done = subprocess.run(line, input=PASTES["page"], capture_output=True, text=True, cwd=tmp_path)
    document = json.loads(done.stdout)
    assert_cited(document)
    assert document["subjects"][0]["name"] == NAME
    empty = subprocess.run(line, input="\n", capture_output=True, text=True, cwd=tmp_path)
    assert empty.returncode == 2 and "standard input is empty" in empty.stderr


@pytest.mark.parametrize("form", GO_TESTS)
def test_a_go_test(tmp_path, form):
    (subject,) = of_text(tmp_path, GO_TESTS[form], "build-log.txt")["subjects"]
    assert (subject["name"], subject["observed"], subject["expected"]) == ("TestStore/one_crate", '"anjou"', '"bosc"')
    assert subject["failingLine"].endswith("pkg/shed/shed_test.go:7") and not subject["findings"][0]["missing"]


@pytest.mark.parametrize("is_apart", [False, True])
def test_a_race_has_both_stacks(tmp_path, is_apart):
    log = f"=== FAIL: pkg/shed TestCount (0.0s)\n{'' if is_apart else RACE}"
    log += "    testing.go:9: race detected during execution of test\n"
    (tmp_path / "build-log.txt").write_text(log)
    if is_apart:
        (tmp_path / "race-shard-1.4711").write_text(RACE)
    document = diagnose(tmp_path)
    (subject,) = document["subjects"]
    assert causes(document) == ["DataRaceOrLostProcess"] and subject["name"] == "TestCount"
    assert subject["observed"] == "a read at shed.go:14 races a write at shed.go:21"
    assert [len(stack["evidence"]) for stack in subject["stacks"]] == [2, 1]


def test_a_flat_folder_of_renamed_files(tmp_path):
    root = slow_exit().write(tmp_path / "job", build_log=False)
    flat = tmp_path / "Downloads"
    flat.mkdir()
    (root / SUITE / "kind-worker/kubelet.log").rename(flat / "kubelet (1).txt")
    (flat / "results.json").write_text(json.dumps(report(TIMEOUT)))
    for name in ("notes.txt", "settings.json", "photo.png"):
        (flat / name).write_text("{}\n")
    document = diagnose(flat)
    assert causes(document) == ["SlowExit"]
    assert any(note.endswith("read: notes.txt, photo.png, settings.json.") for note in document["notes"])
    (flat / "kubelet (1).txt").unlink()
    (flat / "results.json").unlink()
    with pytest.raises(UserError, match=r"holds no logs.*notes\.txt"):
        diagnose(flat)


def test_a_tables_body_and_the_helper_are_shown(tmp_path, checkout):
    file = "/go/src/kueue/test/integration/shed/shed_test.go"
    block = ["• [FAILED] [5.0 seconds]", "Shed weighs [It] a heavy one", f"{file}:16", "", f"  [FAILED] {TIMEOUT}"]
    block += [f"  The function passed to Eventually failed at {file}:22 with:", f"  In [It] at: {file}:13", RULE]
    (subject,) = of_text(tmp_path, "\n".join(block), source=checkout)["subjects"]
    assert [(each["title"], each["line"], each["text"].count("\n") + 1) for each in subject["code"]] == [
        ("BeforeEach", 4, 3),
        ("The table's body", 11, 4),
        ("The test", 16, 1),
        ("The helper in which it failed", 20, 5),
    ]


def test_a_pasted_failure_of_a_before_each_leads_to_its_test(tmp_path, checkout):
    text = PASTES["page"].replace("In [It]", "In [BeforeEach]").replace(".go:9", ".go:5")
    (subject,) = of_text(tmp_path, text, source=checkout)["subjects"]
    assert [(block["title"], block["line"]) for block in subject["code"]] == [("BeforeEach", 4), ("The test", 7)]


def test_each_answer_fits_a_screen_and_comes_before_any_detail(tmp_path):
    tree = slow_exit().says(TIMEOUT, "Expected", *(f"    field{n}: {'x' * 300}" for n in range(400)), "to be empty")
    tree.specs += Tree().says(name="prunes", namespace="other").specs
    answers, details = markdown.render(command.diagnose(str(tree.write(tmp_path)), command.Options())).split(
        "# Details"
    )
    screens = answers.split("\n## ")[1:]
    assert len(screens) == 2 and "**SlowExit**" in screens[0] and "Timeline" in details and SOURCE in details
    assert all(len(screen.splitlines()) <= 24 and len(screen) < 2400 for screen in screens)
