"""The made-up flakes of ../shared/cases. Their answers are model-labelled."""

from pathlib import Path

import pytest

from tests.unit.diagnose.trees import diagnose

CASES = Path(__file__).parents[4] / "shared/cases/flakes"
pytestmark = pytest.mark.skipif(not CASES.is_dir(), reason="../shared is absent")
ANSWERS = {
    "intended-state-blamed/preempted": ("Undetermined", "got Succeeded, wanted Failed"),
    "intended-state-blamed/unschedulable": ("Undetermined", "ObservedGeneration: got 7, wanted 0."),
    "controller-conflict-blamed-on-test": ("ControllerLoggedAnError", "basket-reconciler"),
    "preemptor-named-as-victim": ("Undetermined", "got 5, wanted 4"),
    "values-cut-from-message": ("Undetermined", "got 3, wanted 4"),
    "asks-for-cluster-logs-that-cannot-exist": ("Undetermined", "got false, wanted true"),
    "leftover-object": ("LeftoverObject", "ResourceFlavor russet was left by an earlier test"),
    "deletion-held-by-finalizer": ("DeletionHeldByFinalizer", "with 2 pending Workloads"),
    "read-before-visible": ("TestRace", "50 ms"),
    "envtest-did-not-start": ("DownloadOrBuild", "502"),
    "set-up-or-teardown-step/rollout": ("SetUpFailed", "Deployment press-operator was not ready"),
    "set-up-or-teardown-step/teardown": ("TeardownFailed", "deleting the cluster failed"),
    "set-up-or-teardown-step/teardown-tail-only": ("TeardownFailed", "deleting the cluster failed"),
    "set-up-or-teardown-step/lint": ("LintFailed", "verify-shell-lint failed at hack/pick.sh:3"),
    "other-controller-restarted": ("LeaseLost", "press-operator"),
    "go-test-not-read/log-only": ("Undetermined", 'got "anjou", wanted "bosc"'),
    "go-test-not-read/with-junit": ("Undetermined", 'got "anjou", wanted "bosc"'),
    "race-without-its-accesses": ("DataRaceOrLostProcess", "a write at scale.go:14 races a read at scale.go:21"),
    "pasted-from-prow-page": ("Undetermined", "got 3, wanted 4"),
    "flat-download-folder": ("Image", "crate-0"),
    "set-up-failure-loses-its-code": ("Undetermined", "the shed is locked"),
    "multikueue-report-skipped": ("Undetermined", "Timed out"),
}


def subject_of(name):
    (subject,) = diagnose(CASES / name, source=CASES / "_source")["subjects"]
    return subject


@pytest.mark.parametrize("name", ANSWERS)
def test_the_answer(name):
    cause, words = ANSWERS[name]
    best = subject_of(name)["findings"][0]
    assert best["cause"] == cause and words in best["message"]


def test_what_goes_with_the_answers():
    assert "/idle was evicted" in subject_of("preemptor-named-as-victim")["leads"][0]["message"]
    assert subject_of("asks-for-cluster-logs-that-cannot-exist")["findings"][0]["missing"] == []
    assert subject_of("values-cut-from-message")["code"][-1]["file"].endswith("test/util/crates.go")
    of_set_up = subject_of("set-up-failure-loses-its-code")
    assert of_set_up["name"] == "Orchard [BeforeEach] sorts crates"
    assert {"The test", "BeforeEach"} <= {block["title"] for block in of_set_up["code"]}
    assert "cmp.Diff" in subject_of("go-test-not-read/with-junit")["code"][0]["text"]
