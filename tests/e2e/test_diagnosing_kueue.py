"""Kueue's own tests, from its Go module, with faults put in. `diagnose` reads what they really print.

It builds for about 3 minutes, and the integration suite runs on the sandbox's etcd and apiserver.
"""

import os
import shutil
import subprocess

import pytest

from kueuebench.sandbox import install
from kueuebench.sandbox.cache import silent
from tests.unit.diagnose.trees import causes, diagnose

pytestmark = pytest.mark.faults
SUITE = "test/integration/singlecluster/scheduler"
ADMITS = "Should admit workloads as number of pods allows it"
NEXT = "Should admit two small workloads after a big one finishes"
PREEMPTS = "Should preempt Workloads with lower priority when there is not enough quota"
# In each file: the line before which a fault goes, and the fault. The variable FAULT picks one.
FAULTS = {
    "pkg/scheduler/scheduler.go": (
        "\tvar snapshotOpts []",
        'if os.Getenv("FAULT") == "stall" && s.schedulingCycle > 1 { return wait.SlowDown }',
    ),
    "pkg/controller/core/resourceflavor_controller.go": (
        "\t\t\tcontrollerutil.RemoveFinalizer(",
        'if os.Getenv("FAULT") == "finalizer" { return ctrl.Result{}, nil }',
    ),
    "pkg/scheduler/preemption/preemption.go": (
        "\t\tworkload.ReportPreemption(",
        'if os.Getenv("FAULT") == "twice" { workload.ReportPreemption(preemptor.ClusterQueue, target.Reason, '
        "target.WorkloadInfo.ClusterQueue, p.roleTracker, p.customLabels) }",
    ),
}


def go(module, *arguments, **variables):
    environment = os.environ | {"GOTOOLCHAIN": "local", "GOFLAGS": "-mod=mod", "GOWORK": "off"} | variables
    return subprocess.run([install.go(), *arguments], cwd=module, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source") / "kueue"
    shutil.copytree(install.module_folder(install.KUEUE, silent), folder, copy_function=shutil.copyfile)
    for path in [folder, *folder.rglob("*/")]:
        path.chmod(0o755)
    for name, (before, fault) in FAULTS.items():
        text = (folder / name).read_text()
        assert before in text, name
        (folder / name).write_text(text.replace(before, f"{fault}\n{before}", 1).replace("import (", 'import ("os"', 1))
    return folder


@pytest.fixture(scope="module")
def run_suite(module, tmp_path_factory):
    built = go(module, "test", "-trimpath", "-vet=off", "-c", "-o", "suite", f"./{SUITE}", CGO_ENABLED="0")
    assert built.returncode == 0, built.stderr
    definitions = module / "config/components/crd"
    (definitions / "_output").mkdir(exist_ok=True)
    kustomize = install.conda_tool("kustomize", "kustomize")
    (definitions / "_output/crds.yaml").write_bytes(subprocess.check_output([kustomize, "build", definitions]))
    programs, assets = install.programs(None, silent), tmp_path_factory.mktemp("assets")
    for program in (programs.etcd, programs.kubernetes / "kube-apiserver", programs.kubectl):
        (assets / program.name).symlink_to(program)

    def run(job, fault, *specs, assets=assets):
        (job / "artifacts").mkdir(parents=True)
        line = [module / "suite", "-ginkgo.v", f"-ginkgo.focus={'|'.join(specs)}"]
        line.append(f"-ginkgo.json-report={job}/artifacts/integration.json")
        environment = os.environ | {"FAULT": fault, "KUBEBUILDER_ASSETS": assets, "ARTIFACTS": job / "artifacts"}
        with (job / "build-log.txt").open("w") as log:
            subprocess.run(line, cwd=module / SUITE, env=environment, stdout=log, stderr=log, timeout=600)
        return job

    return run


def test_a_stalled_scheduler_parts_from_the_run_that_passed(run_suite, module, tmp_path):
    run_suite(tmp_path / "bad", "stall", ADMITS)
    run_suite(tmp_path / "good", "", ADMITS)
    document = diagnose(tmp_path, source=module)
    (subject,) = document["subjects"]
    assert causes(document) == ["Undetermined"] and document["groups"][0]["rate"] == 0.5
    assert "wl3" in subject["expected"] and "wl3" not in subject["observed"]
    assert any("/wl3: created" in story["says"] and "no decision" in story["says"] for story in subject["stories"])
    assert "Here that never happened" in subject["parting"][1]["says"]
    assert subject["code"][-1]["text"].startswith("func ExpectWorkloadsToHaveQuotaReservation")


def test_a_finalizer_that_stays_fails_the_next_test_too(run_suite, tmp_path):
    first, second = diagnose(run_suite(tmp_path, "finalizer", ADMITS, NEXT))["subjects"]
    assert [subject["findings"][0]["cause"] for subject in (first, second)] == [
        "DeletionHeldByFinalizer",
        "LeftoverObject",
    ]
    assert ADMITS in second["earlier"][0]["says"]


def test_a_preemption_that_is_counted_twice_is_not_blamed_on_the_preemption(run_suite, tmp_path):
    document = diagnose(run_suite(tmp_path, "twice", PREEMPTS))
    (subject,) = document["subjects"]
    assert causes(document) == ["Undetermined"] and (subject["observed"], subject["expected"]) == ("4", "2")
    assert any("preempted by high-wl-2" in story["says"] for story in subject["stories"])


def test_envtest_without_its_programs(run_suite, tmp_path):
    assert causes(diagnose(run_suite(tmp_path, "", ADMITS, assets=tmp_path / "absent"))) == ["EnvtestDidNotStart"]


@pytest.mark.parametrize("flags", [[], ["-v"]])
def test_unit_tests_with_a_wrong_result_and_a_race(module, tmp_path, flags):
    file = module / "pkg/util/slices/slices.go"
    text = file.read_text()
    racing = "n := 0; done := make(chan bool); go func() { n++; done <- true }(); if n > 5 { return false }; <-done"
    faulty = text.replace("(a, b S) bool {", f"(a, b S) bool {{\n{racing}", 1)
    file.write_text(faulty.replace("keep func(*E) bool) S {", "keep func(*E) bool) S {\nif len(s) > 2 { s = s[:2] }"))
    done = go(module, "test", "-race", "-vet=off", *flags, "./pkg/util/slices", CGO_ENABLED="1")
    file.write_text(text)
    (tmp_path / "build-log.txt").write_text(done.stdout + done.stderr)
    subjects = {each["name"].partition("/")[0]: each for each in diagnose(tmp_path, source=module)["subjects"]}
    assert subjects["TestPick"]["expected"] == "4, 6, 8"
    assert subjects["TestPick"]["code"][0]["title"] == "The table's case"
    raced = subjects["TestToCmpNoOrder"]
    assert raced["observed"].count("slices.go:") == 2 and len(raced["stacks"]) == 2
