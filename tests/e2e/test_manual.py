"""The tutorial and the kubectl guide, typed as they stand."""

import re

from tests.e2e import how_to
from tests.e2e.harness import eventually

SUMMARY = "kueuebench.io/summary"


def typed(script, folder, tenant):
    folder.mkdir()
    tools = f"PATH={tenant.cluster.sandbox.kubectl.parent}:$PATH\n"
    # A busy machine must not decide a verdict.
    script = script.replace("  thresholds:", "  policy: {apiserverFloor: 1m}\n  thresholds:")
    process = how_to.shell(tools + script, folder, KUBECONFIG=str(tenant.kubeconfig))
    shown, said = process.communicate(timeout=600)
    assert process.returncode == 0, shown + said
    return shown, said


def test_the_tutorial(tenant, tmp_path):
    script = "".join(block for block in how_to.blocks("tutorial.md") if "first.yaml" in block)
    shown, said = typed(script.replace("team-a", tenant.namespace), tmp_path / "work", tenant)
    first, second = shown[shown.index("Thresholds") :].split("first: Passed\n")
    assert re.match(r"Thresholds\n  Passed  sweep: admissionLatency.p95 is \S+ s \(6 Jobs through Kueue\)", first)
    assert first.index("Findings") < first.index("Jobs\n") < first.index("Checks: ")
    assert second.startswith("Thresholds\n  Failed  sweep: ") and "second: Failed\n" in second
    assert "exit code 1" in second and re.search(r"\nsecond +Completed +Failed .* ChecksFailed +Threshold\n", second)
    assert re.search(r"sweep: 6 Jobs through Kueue \(\d/8 Jobs, about ", said)
    assert "above the max of 1s" in (tmp_path / "work/second/report.html").read_text()


def test_the_kubectl_guide(tenant, tmp_path):
    start, read, download, replace, again = how_to.blocks("kubectl.md")
    download = re.sub(r"OPERATOR=.*", f"OPERATOR={tenant.cluster.sandbox.artifacts_url}", download)
    shown, _ = typed(start + read + download, tmp_path / "first", tenant)
    described = " ".join(shown.partition(SUMMARY)[2].split())
    assert re.search(r": Passed\. 4 of 4 Jobs completed .* Threshold passed in sweep: \S+ is \d", described)
    page = (tmp_path / "first/report.html").read_text()
    assert "<h1>Passed</h1>" in page and "Where the time went" in page and "pip install" not in page

    first = tenant.get("smoke")
    eventually(lambda: not tenant.get("smoke")["metadata"].get("finalizers"))
    typed(f"cp ../first/smoke.yaml .\n{replace}{again}", tmp_path / "again", tenant)
    runs = [tenant.wait(run["metadata"]["name"]) for run in tenant.api.items(tenant.runs)]
    assert [run["status"]["verdict"] for run in runs] == ["Passed", "Passed"]
    assert first["metadata"]["uid"] not in [run["metadata"]["uid"] for run in runs]
