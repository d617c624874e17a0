import json

import pytest

from kueuebench.api.errors import UserError
from kueuebench.diagnose.inputs.prow import Address
from tests.unit.diagnose.server import BUCKET, JOB, PREFIX, serving
from tests.unit.diagnose.trees import OTHER, SUITE, causes, diagnose, slow_exit

HEAD = "cd" * 20
UNNEEDED = [
    f"{SUITE}/kubeconfig-kind",
    f"{SUITE}/kind-worker/journal.log",
    f"{SUITE}/kind-worker/containers/picker_x_c-1.log",
    f"{SUITE}/kind-worker/pods/{OTHER}_pruner_u2/c/0.log",
    f"{SUITE}/kind-create.log",
]


@pytest.fixture
def server(tmp_path):
    tree = slow_exit()
    tree.files |= dict.fromkeys(UNNEEDED, "x\n") | {"finished.json": json.dumps({"passed": False, "revision": HEAD})}
    with serving(tree.write(tmp_path / "bucket")) as server:
        yield server


@pytest.mark.parametrize("path", [f"view/gs/{JOB}", f"gcs/{JOB}/", f"view/gs/{JOB}/build-log.txt#1:build-log.txt%3A7"])
def test_only_what_is_needed_is_fetched_and_once(server, tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        document = diagnose(f"{server.url}/{path}")
        assert causes(document) == ["SlowExit"]
    assert sorted(server.downloaded) == sorted(server.files.keys() - set(UNNEEDED))
    assert document["root"].startswith(str(tmp_path / "build-logs"))


def test_a_job_that_did_not_build_needs_no_cluster_logs(server, tmp_path):
    server.files["build-log.txt"] = b"ERROR: failed to solve: no such image\n"
    assert causes(diagnose(f"{server.url}/view/gs/{JOB}", into=tmp_path / "out")) == ["DownloadOrBuild"]
    assert sorted(server.downloaded) == [f"{SUITE}/kind-create.log", "build-log.txt", "finished.json"]


def test_a_job_that_passed_needs_no_logs(server, tmp_path):
    server.files |= {"finished.json": b'{"passed": true}', "build-log.txt": b"SUCCESS!\n"}
    assert causes(diagnose(f"{server.url}/view/gs/{JOB}", into=tmp_path / "out")) == []
    assert sorted(server.downloaded) == ["build-log.txt", "finished.json"]


def test_an_issue_leads_to_its_first_job(server, tmp_path):
    # The links' own host is never asked.
    first, second = f"http://127.0.0.1:1/view/gs/{JOB}", f"http://127.0.0.1:1/gcs/{BUCKET}/logs/periodic/77/"
    server.extra["/repos/o/r/issues/5"] = json.dumps({"body": f"Flaked in [CI]({first}).", "comments": 1}).encode()
    server.extra["/repos/o/r/issues/5/comments"] = json.dumps([{"body": f"Again: {second}, and {first}"}]).encode()
    document = diagnose(f"{server.url}/o/r/issues/5", into=tmp_path / "out")
    assert causes(document) == ["SlowExit"]
    assert document["notes"][0].endswith(f"{first} {second}")


@pytest.mark.parametrize(("commit", "flagged"), [("ab" * 20, False), (HEAD, True)])
def test_the_code_is_downloaded_at_the_tested_commit(server, tmp_path, commit, flagged):
    code = "\n" * 21 + 'It("picks", func() {\n\ta()\n\tb()\n\tc()\n\td()\n})\n'
    server.extra[f"/kubernetes-sigs/kueue/{commit}/test/e2e/orchard/picker_test.go"] = code.encode()
    document = diagnose(f"{server.url}/view/gs/{JOB}", into=tmp_path / "out")
    assert [block["text"] for block in document["subjects"][0]["code"]] == [code.strip()]
    assert any("pull request's" in note for note in document["notes"]) == flagged


def test_a_listing_cannot_lead_outside_the_folder(server, tmp_path):
    server.files["../../../kubelet.log"] = b"x\n"
    diagnose(f"{server.url}/view/gs/{JOB}", into=tmp_path / "out")
    assert not (tmp_path / "kubelet.log").exists()


def test_a_broken_download_is_not_kept(server, tmp_path):
    server.cut.add("build-log.txt")
    with pytest.raises(UserError, match="cannot get"):
        diagnose(f"{server.url}/view/gs/{JOB}", into=tmp_path / "out")
    assert not list((tmp_path / "out").rglob("*build-log*"))


@pytest.mark.parametrize(
    ("path", "error"),
    [
        ("pull/5", "not the address of a Prow job"),
        (f"view/gs/{BUCKET}/logs/gone/1", "holds no logs"),
        ("o/r/issues/6", "HTTP 404"),
        ("o/r/issues/7", "links to no Prow job"),
    ],
)
def test_a_bad_address_is_refused(server, tmp_path, path, error):
    server.extra["/repos/o/r/issues/7"] = b'{"body": null, "comments": 0}'
    with pytest.raises(UserError, match=error):
        diagnose(f"{server.url}/{path}", into=tmp_path / "out")


@pytest.mark.parametrize(
    "prefix",
    [
        PREFIX,
        "logs/periodic-kueue/2100000000000000043",
        "pr-logs/pull/batch/pull-kueue/21",
        "pr-logs/pull/o_r/12/job/34",
    ],
)
def test_a_jobs_folder_is_found_in_a_longer_address(prefix):
    assert Address.of(f"http://127.0.0.1/view/gs/{BUCKET}/{prefix}/artifacts/7/") == Address(BUCKET, prefix)
