"""Failures as issues quote them: among prose, cut short, several at once, and in Kueue's own matchers' words."""

import random
import textwrap

import pytest

from tests.unit.diagnose.test_assertions import FALSE, FULL, named, subject_of
from tests.unit.diagnose.test_what_maintainers_have import AT, BODY, NAME, RACE, of_text
from tests.unit.diagnose.trees import causes

FILE = "/go/src/kueue/test/integration/shed/shed_test.go"
MAKE = "make: *** [Makefile:9: verify] Error 1\n"
GINKGO = f"• [FAILED] [5.1 seconds]\nShed [It] stores a crate\n{FILE}:7\n\n"
GINKGO += textwrap.indent(f"[FAILED] {BODY}\n{AT}\n", "  ")
PENDING = f"""status:
  conditions:
  - message: {FULL}
    status: "False"
    type: QuotaReserved
"""
RESERVED = PENDING.replace(FULL, "It fits").replace("False", "True")
CONDITIONS = [
    "Expected",
    "    <[]v1.Condition | len:1, cap:1>: [",
    '        {Type: "Admitted", Status: "True", ObservedGeneration: 1, Reason: "Fits", Message: "It is so"},',
    "    ]",
]


def page(body=BODY, ending="failed [FAILED]"):
    return f"{{{body} {ending} {body}\n{AT}\n}}\n"


def fenced(text):
    return f"```shell\n{text}```\n\n**What you expected to happen**:\nNo failure\n"


def told(tmp_path, text):
    subjects = of_text(tmp_path, text)["subjects"]
    return [(each["observed"], each["expected"], each.get("failingLine", "").rpartition("/")[2]) for each in subjects]


@pytest.mark.parametrize(
    ("before", "after", "name"),
    [
        (f'It failed on "Shed Suite: node:v1.35.0: {NAME}".', "", NAME),
        (f"flaked: Shed Suite.{NAME}", "", NAME),
        (f"[Shed Suite: {NAME}](https://example.com/1)", "", NAME),
        (f"<details><summary>**Shed Suite: {NAME}**</summary>", "", NAME),
        ("", f"In `Shed Suite: {NAME}`", NAME),
        ("", f"  [FAIL] Shed [It] stores a crate\n  {FILE}:9", "Shed [It] stores a crate"),
        ("Flaky test `Shed when full should refuse a crate`", "", "Shed when full should refuse a crate"),
        ("# [Flaky] Shed when full should refuse a crate", "", "Shed when full should refuse a crate"),
        ("**Which test is flaking?**:\n<!-- Its name -->\nShed stores a crate", "", "Shed stores a crate"),
        ("**Which test is flaking?**:\n\n**First observed in** (if known):", "", "The test at shed_test.go:9"),
    ],
)
def test_the_name_is_found_in_the_prose(tmp_path, before, after, name):
    (subject,) = of_text(tmp_path, f"{before}\n{fenced(page())}{after}\n")["subjects"]
    assert subject["name"] == name


WHOLE = ("1", "2", "shed_test.go:9")
OTHER = page(BODY.replace("2", "3")).replace(".go:9", ".go:19")
PASTES = {
    "quoted": (textwrap.indent(page(), "> "), [WHOLE]),
    "own words": (page("the shed fell"), [("the shed fell", "the test to pass", "shed_test.go:9")]),
    "timeout": (page("It hung", "timedout [TIMEDOUT]"), [("It hung", "the test to pass", "shed_test.go:9")]),
    "no start": (fenced(f"    <int>: 1\nto equal\n    <int>: 2\n{AT}\n"), [WHOLE]),
    "no second copy": (fenced(f"{{{BODY} failed\n"), [("1", "2", "")]),
    "no end": (fenced(GINKGO.partition("  In [")[0]), [("1", "2", "")]),
    "no end, then another": (page().partition("In [")[0] + OTHER, [("1", "2", ""), ("1", "3", "shed_test.go:19")]),
    "two of a log": (fenced(GINKGO) * 2 + GINKGO * 2, [WHOLE] * 4),
    "a log and a page": (fenced(GINKGO) + fenced(OTHER), [WHOLE, ("1", "3", "shed_test.go:19")]),
    "broken colours": (GINKGO.replace("[FAILED]", "\ufffd[38;5;9m[FAILED]").replace("\n", "[0m\n"), [WHOLE]),
    "old Ginkgo": (
        f"• [FAILED] [5.1 seconds]\nShed\n{FILE}:3\n  [It] stores\n  {FILE}:7\n\n{BODY}\n{AT}\n",
        [WHOLE],
    ),
    "older Ginkgo": (f"• Failure [5.1 seconds]\nShed\n\n{BODY}\n\n  {FILE}:9\n", [WHOLE]),
    "fields": (
        page("Expected\n    <string>: x\nto match fields: {\n.N:\n\tExpected\n\t    1\n\tto equal\n\t    2\n}\n"),
        [WHOLE],
    ),
    "logged first": (
        "--- FAIL: TestShed (0s)\n    shed_test.go:3: seed 4\n    shed_test.go:9: got 1, want 2\n",
        [WHOLE],
    ),
    "empty string": (
        page("Expected\n    <string>: \nto equal\n    <string>: oak"),
        [('""', "oak", "shed_test.go:9")],
    ),
    "twice": (
        "{Failed  === RUN   TestShed\n    shed_test.go:9: got 1, want 2\n--- FAIL: TestShed (0s)\n}\n"
        "=== FAIL: pkg/shed TestShed (0s)\n    shed_test.go:9: got 1, want 2\n",
        [WHOLE],
    ),
}


@pytest.mark.parametrize("form", PASTES)
def test_a_paste(tmp_path, form):
    text, expected = PASTES[form]
    assert told(tmp_path, text) == expected


def test_a_paste_that_is_cut_anywhere_is_still_told(tmp_path):
    dice = random.Random(5)
    for text, _ in PASTES.values():
        for _ in range(4):
            cut = text[dice.randrange(len(text) // 2) : dice.randrange(len(text) // 2, len(text))]
            assert all(observed and expected for observed, expected, _ in told(tmp_path, f"{cut}\n"))


def test_a_name_and_an_error_alone(tmp_path):
    error = 'failed calling webhook "mcrate.kb.io": connection refused\n'
    document = of_text(tmp_path, f"Shed Suite: {NAME}\n{fenced(error)}")
    assert (document["subjects"][0]["name"], causes(document)) == (NAME, ["WebhookUnreachable"])


@pytest.mark.parametrize(
    ("message", "observed", "expected", "differences"),
    [
        (
            [*CONDITIONS, "to have condition type Finished and status True"],
            "Conditions: Admitted=True (Fits)",
            "to have condition type Finished and status True",
            [("[Finished].Status", "(absent)", "True")],
        ),
        (
            [*CONDITIONS, "to have condition type Admitted, status True and reason Forced"],
            "Conditions: Admitted=True (Fits)",
            "to have condition type Admitted, status True and reason Forced",
            [("[Admitted].Reason", "Fits", "Forced")],
        ),
        (
            [
                *(*CONDITIONS, "to contain element matching", "    <*matchers.BeComparableToMatcher | 0xc1>: {"),
                '        Expected: {Type: "Admitted", ObservedGeneration: 0, Reason: "Forced"}, Options: [{fnc: 0x1}]}',
            ],
            "Conditions: Admitted=True (Fits)",
            "to contain element matching {Type: Admitted, Reason: Forced}",
            [("Reason", "Fits", "Forced")],
        ),
        (
            [
                "Expected object to be comparable, diff:   []v1.Condition{",
                *("  \t{", '  \t\tType: "A",', '- \t\tReason: "x",', '+ \t\tReason: "y",', "  \t},", "  }"),
            ],
            'Reason: "x"',
            'Reason: "y"',
            [("[A].Reason", '"x"', '"y"')],
        ),
        (
            ["Expected", "    <string>:   v1.Shed{", "    - \tN: 2,", "    + \tN: 1,", "      }", "to be empty"],
            "N: 1",
            "N: 2",
            [("N", "1", "2")],
        ),
        (
            ["Expected ForbiddenError, but got:", "    <*errors.StatusError | 0xc1>: ", "    it is shut", "    {"],
            "it is shut",
            "ForbiddenError",
            [],
        ),
        (
            [
                *("Expected to contain metric:", '    <[]string | len:1>: ["crates"]', "Actual:"),
                *("    <string>: # HELP crates", "    pears 7", "    crates 3"),
            ],
            "crates 3",
            'to contain metric ["crates"]',
            [],
        ),
        (
            ["Expected", '    <[]string | len:9>: ["a", ...', "Gomega truncated this one", "to have length 2"],
            'length 9: ["a", ...',
            "to have length 2",
            [],
        ),
        (
            [
                "The function passed to Eventually failed at /go/src/kueue/test/util/util.go:5 with:",
                *("Error matcher expects an error.  Got:", "    <nil>: nil"),
            ],
            "an object that still exists",
            "it to be deleted",
            [],
        ),
    ],
)
def test_kueues_matchers(tmp_path, message, observed, expected, differences):
    subject = subject_of(tmp_path, *message)
    assert (subject["observed"], subject["expected"]) == (observed, expected)
    assert [tuple(each.values()) for each in subject["differences"]] == differences


@pytest.mark.parametrize("copied", [("", ""), (" ", "\xa0"), ("\n", "  \n")])
def test_yaml_with_no_type_before_it(tmp_path, copied):
    held = "metadata:\n  deletionTimestamp: now\n  finalizers:\n  - a/b\n  name: cider\nspec:\n  queueingStrategy: x\n"
    other = f"apiVersion: v1\nkind: Workload\nmetadata:\n  name: picker\n{PENDING}"
    text = page(f"Object still exists\n{held}\n{other}\nNotFoundError expects an error")
    document = of_text(tmp_path, text.replace(*copied))
    (subject,) = document["subjects"]
    assert [(each["kind"], each["name"]) for each in subject["objects"]] == [
        ("ClusterQueue", "cider"),
        ("Workload", "picker"),
    ]
    assert (subject["description"], causes(document)) == ("Object still exists", ["DeletionHeldByFinalizer"])


def waiting(lead, words, *comparison):
    return page("\n".join([f"{lead} after 5.000s.", words, f"metadata:\n  name: big\n{PENDING}", *comparison]))


UNIT = "--- FAIL: TestShed (0s)\n    shed_test.go:9: admitted (-want,+got):\n        + \t{},\n"
CAUSES = {
    "waits": (waiting("Timed out", "not admitted", *FALSE), "WaitingForQuotaOrTopology"),
    "Consistently": (waiting("Failed", "not admitted", *FALSE), None),
    "too many": (waiting("Timed out", "admitted", "Expected", named("a", "b"), "to have length 1"), None),
    "the wrong one": (waiting("Timed out", "admitted", "Expected", named("small"), "to equal", named("big")), None),
    "a worker that is full": (
        waiting("Timed out", f"not admitted\nmetadata:\n  name: big\n{RESERVED}", *FALSE),
        None,
    ),
    "envtest's pods": (waiting("Timed out", "pods are not ready", *FALSE), None),
    "a unit test's state": (UNIT.format(FULL), None),
    "a unit test's conflict": (UNIT.format("the object has been modified"), None),
    "another field of a condition": (
        waiting(
            *("Timed out", "not admitted", "Expected object to be comparable, diff:   []v1.Condition{", "  \t{"),
            *('  \t\tType: "Admitted",', "- \t\tObservedGeneration: 1,", "+ \t\tObservedGeneration: 2,"),
        ),
        None,
    ),
    "a guess": ("It may have been OOMKilled.\n", None),
    "a guess beside a log": (
        f"Is it toomanyrequests?\n{fenced('make: *** [Makefile:9: chart] Error 1' + chr(10))}",
        None,
    ),
    "an echo": ("retry.sh --continue-if \"grep -qiE 'toomanyrequests'\" -- docker build\n", None),
    "a module": (f'a.go:3:2: read "https://proxy.golang.org/a.zip": stream error: ID 5\n{MAKE}', "DownloadOrBuild"),
    "npm": (f"npm error code ECONNRESET\n{MAKE}", "DownloadOrBuild"),
    "a layer": (f'layer verification failed\nERROR: unknown cluster "kind"\n{MAKE}', "DownloadOrBuild"),
    "a lost process": (
        "Ginkgo timed out waiting for all parallel procs\nOutput from proc 1:\n  --- FAIL: TestAPIs (6s)\n  FAIL\n",
        "DataRaceOrLostProcess",
    ),
}


@pytest.mark.parametrize("form", CAUSES)
def test_what_is_blamed(tmp_path, form):
    text, cause = CAUSES[form]
    assert causes(of_text(tmp_path, text)) == [cause or "Undetermined"]


def test_a_go_test_that_hangs_did_not_crash(tmp_path):
    document = of_text(tmp_path, "panic: test timed out after 9m0s\n\trunning tests:\n\t\tTestShed (9m0s)\n")
    (subject,) = document["subjects"]
    assert (subject["name"], subject["observed"]) == ("TestShed", "test timed out after 9m0s")
    assert causes(document) == ["Undetermined"]


def test_a_job_with_no_cause_still_has_its_last_error(tmp_path):
    ((observed, _, _),) = told(tmp_path, "go tool cover: it is busy\nmake: *** [Makefile:9: test] Error 1\n")
    assert observed == "go tool cover: it is busy"


def test_long_objects_do_not_run_into_each_other(tmp_path):
    managed = ["  managedFields:", "  - fieldsV1:", *["      f:spec: {}"] * 700]
    crate = ["metadata:", *managed, "  name: {0}", "spec:", "  rayClusterSpec:", "    a: b", "status:", "  state: {0}"]
    lines = [line.replace("{0}", name) for name in ("oak", "elm", "ash") for line in crate]
    subject = subject_of(tmp_path, *lines, *FALSE)
    assert [(each["kind"], each["name"], each["phase"]) for each in subject["objects"]] == [
        ("RayJob", name, name) for name in ("oak", "elm", "ash")
    ]


def test_a_stack_goes_on_past_a_generated_method(tmp_path):
    race = RACE.replace("+0xbe\n", "+0xbe\n  testr.(*logger).Info()\n      <autogenerated>:1 +0x17c\n")
    ((observed, _, _),) = told(tmp_path, f"=== FAIL: pkg/shed TestCount (0.0s)\n{race}")
    assert observed == "a read at shed.go:14 races a write at shed.go:21"


def test_a_race_whose_test_is_named_in_the_prose(tmp_path):
    (subject,) = of_text(tmp_path, f"pkg/shed: TestCount\n{fenced(RACE)}")["subjects"]
    assert (subject["name"], subject["expected"], len(subject["stacks"])) == ("TestCount", "no data race", 2)
