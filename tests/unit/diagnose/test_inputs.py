"""Folders, damaged logs, archives, reports and source code."""

import gzip
import io
import json
import random
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path
from urllib.parse import unquote
from xml.sax.saxutils import escape

import pytest

from kueuebench.api.errors import UserError
from kueuebench.diagnose import command, markdown
from kueuebench.diagnose.logs import gather, lines, reading
from tests.unit.diagnose.trees import (
    BEGINS,
    CONTAINER,
    FAILS,
    KUEUE,
    NS,
    POD,
    RULE,
    SOURCE,
    SUITE,
    TIMEOUT,
    Tree,
    causes,
    diagnose,
    ginkgo,
    iso,
    slow_exit,
    spec,
)

KUBELET = f"{SUITE}/kind-worker/kubelet.log"
FULL = "couldn't assign flavors: insufficient unused quota for cpu"
GO = """package orchard

var _ = ginkgo.Describe("Orchard", func() {
	ginkgo.BeforeEach(func() {
		plant()
	})

	ginkgo.When("it rains", func() {
		ginkgo.BeforeEach(func() {
			rain()
		})
	})

	ginkgo.When("it is autumn", func() {
		ginkgo.JustBeforeEach(func() {
			ripen()
		})
		ginkgo.It("waits", func() {
			rest()
		})

		ginkgo.It("picks every apple", func() {
			gomega.Eventually(func() int {
				return picked()
			}, util.LongTimeout).
				Should(gomega.Equal(3))
		})
	})
})
"""


def run(*args, cwd=None):
    return subprocess.run(
        [sys.executable, "-m", "kueuebench", "diagnose", *map(str, args)], capture_output=True, text=True, cwd=cwd
    )


@pytest.fixture
def root(tmp_path):
    return slow_exit().write(tmp_path / "job")


def test_a_failure_has_its_place_and_one_timeline(tmp_path):
    tree = slow_exit().containerd(632, f'TaskExit event in podsandbox handler container_id:"{CONTAINER}"')
    tree.control("controller-manager", 589, f'"Event occurred" object="{NS}/picker" reason="SuccessfulCreate"')
    (subject,) = diagnose(tree.kueue(588, "Workload successfully admitted", f"{NS}/job-picker").write(tmp_path))[
        "subjects"
    ]
    assert (subject["name"], subject["namespaces"]) == ("Orchard [It] picks every apple", [NS])
    assert subject["failingLine"] == f"{SOURCE}:26"
    assert [claim["says"] for claim in subject["placement"]] == [
        f"{KUEUE} was on kind-worker2",
        f"{POD} was on kind-worker",
    ]
    order = ["test", "kueue", "controller-manager", "scheduler", "kubelet", "containerd", "test fails"]
    assert list(dict.fromkeys(moment["source"] for moment in subject["timeline"])) == order


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: b"\xff\xfe\x00 lone\rreturn\n" + data.replace(b"status=", b"\xe9 status="),
        lambda data: data[:-25],
    ],
    ids=["crlf", "bom", "not-utf-8", "truncated"],
)
def test_untidy_files_read_like_clean_ones(root, change):
    for path in (path for path in root.rglob("*") if path.is_file()):
        path.write_bytes(change(path.read_bytes()))
    assert causes(diagnose(root)) == ["SlowExit"]


def test_rotated_and_gzipped_logs_are_read(tmp_path):
    root = Tree().kueue_dies(611, "panic: nil map").write(tmp_path)
    (log,) = root.rglob("manager/0.log")
    log.with_name("0.log.20270209-031011.gz").write_bytes(gzip.compress(log.read_bytes()))
    log.unlink()
    best = diagnose(root)["findings"][0]
    assert best["cause"] == "Crash" and best["evidence"][0]["file"].endswith(".gz")


def test_a_cut_gzip_gives_what_it_holds(root):
    (root / f"{KUBELET}.gz").write_bytes(gzip.compress((root / KUBELET).read_bytes())[:-30])
    (root / KUBELET).unlink()
    diagnosis = command.diagnose(str(root), command.Options())
    assert diagnosis.findings[0].cause == "SlowExit"
    assert any("could not be read to its end" in note for note in diagnosis.notes)


def test_a_build_log_that_ends_inside_a_failure_is_read(tmp_path):
    tree = slow_exit()
    tree.specs, tree.after = [[line for line in spec()[:-2] if " in [It] - " not in line]], []
    assert causes(diagnose(tree.write(tmp_path))) == ["SlowExit"]


@pytest.mark.parametrize("seed", range(12))
def test_mangled_files_give_a_diagnosis_whose_citations_hold(tmp_path, seed):
    chance, tree = random.Random(seed), slow_exit().kueue_dies(611, "panic: nil map")
    tree.files[f"{SUITE}/e2e.json"] = json.dumps(report(f"{TIMEOUT}\n{FULL}"), indent=2)
    for path in sorted(path for path in tree.write(tmp_path).rglob("*") if path.is_file()):
        data = bytearray(path.read_bytes())
        for _ in range(len(data) // 300):
            data[chance.randrange(len(data))] = chance.choice(b'09 "\n\r\x1b\xff\\:')
        path.write_bytes(data)
    assert diagnose(tmp_path)["findings"]


def test_a_serial_run_prints_its_timeline_first(tmp_path):
    tree, block = slow_exit(), spec()
    tree.specs = [["Orchard picks every apple", f"{SOURCE}:22", *block[5:9], *block[:4], *block[11:]]]
    document = diagnose(tree.write(tmp_path))
    assert causes(document) == ["SlowExit"] and document["subjects"][0]["namespaces"] == [NS]


def test_a_signature_deep_in_a_long_failure_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_BYTES", 30_000)
    filler = ["    field: value"] * 5000
    tree = Tree(noise=False).says(TIMEOUT, *filler, f"    message: {FULL}", *filler, output=filler)
    document = diagnose(tree.write(tmp_path))
    assert causes(document) == ["WaitingForQuotaOrTopology"]
    assert document["subjects"][0]["name"] == "Orchard [It] picks every apple"


def test_a_suite_level_failure_is_read(tmp_path):
    tree = Tree().kueue_dies(611, "panic: nil map")
    tree.specs = [
        [
            "[BeforeSuite] [FAILED] [65.000 seconds]",
            "[BeforeSuite] ",
            f"{SOURCE}:4",
            "",
            f"  [FAILED] {TIMEOUT}",
            f"  In [BeforeSuite] at: {SOURCE}:9 {ginkgo(FAILS)}",
            RULE,
        ]
    ]
    (found,) = diagnose(tree.write(tmp_path))["findings"]
    assert (found["cause"], found["subject"]) == ("Crash", "[BeforeSuite]")


def test_lines_that_did_not_fit_prove_no_absence(tmp_path, monkeypatch):
    monkeypatch.setattr(gather, "BYTES_PER_ROLE", 100)
    tree = Tree().control("scheduler", 601, f'"Unable to schedule pod; no fit; waiting" pod="{POD}"').bound(602)
    document = diagnose(tree.write(tmp_path))
    assert causes(document) == ["Undetermined"] and any("too many objects" in note for note in document["notes"])


def report(message):
    failed = {
        "ContainerHierarchyTexts": ["Orchard"],
        "LeafNodeType": "It",
        "LeafNodeLocation": {"FileName": SOURCE, "LineNumber": 22},
        "LeafNodeText": "picks every apple",
        "State": "failed",
        "StartTime": iso(BEGINS),
        "Failure": {
            "Message": message,
            "Location": {"FileName": SOURCE, "LineNumber": 26},
            "TimelineLocation": {"Time": iso(FAILS)},
        },
        "CapturedGinkgoWriterOutput": f'"level"=0 "msg"="Created namespace" "namespace"="{NS}"\n',
        "SpecEvents": [{"SpecEventType": "By", "Message": "Waiting", "TimelineLocation": {"Time": iso(600)}}],
    }
    return [
        {
            "SpecReports": [
                {"State": "passed", "CapturedGinkgoWriterOutput": "ErrImagePull"},
                failed,
                {"State": "passed"},
            ]
        }
    ]


@pytest.mark.parametrize("indent", [2, None])
@pytest.mark.parametrize("cut", [None, -12])
def test_ginkgos_report_stands_in_for_the_build_log(tmp_path, monkeypatch, indent, cut):
    monkeypatch.setattr(reading, "BLOCK_BYTES", 300)
    tree = slow_exit()
    tree.files[f"{SUITE}/e2e.json"] = json.dumps(report(f'{TIMEOUT}\nMessage: "{FULL}"'), indent=indent)[:cut]
    assert causes(diagnose(tree.write(tmp_path, build_log=False))) == ["SlowExit", "WaitingForQuotaOrTopology"]


def test_a_failure_in_both_is_told_once_and_from_its_own_suite(tmp_path):
    tree = slow_exit()
    tree.files[f"{SUITE}/e2e.json"] = json.dumps(report(TIMEOUT), indent=2)
    other = Tree().kueue_dies(611, "panic: nil map").write(tmp_path / "other", build_log=False)
    root = tree.write(tmp_path / "job")
    shutil.move(other / SUITE, root / "artifacts/another-suite")
    assert causes(diagnose(root)) == ["SlowExit"]


def test_junit_stands_in_too(tmp_path):
    body = lines.ANSI.sub("", f'[FAILED] {TIMEOUT}\nMessage: "{FULL}"\nIn [It] at: {SOURCE}:26 {ginkgo(FAILS)}')
    body = escape(body, {"\n": "&#xA;", '"': "&#34;", "'": "&#39;"})
    (tmp_path / "junit.xml").write_text(
        '<testsuites>\n<testcase name="[It] rests"/>\n<testcase name="[It] picks &amp; packs" time="65">\n'
        f'<failure message="" type="failed">{body}</failure></testcase></testsuites>'
    )
    (found,) = diagnose(tmp_path)["findings"]
    assert (found["cause"], found["subject"]) == ("WaitingForQuotaOrTopology", "[It] picks & packs")


def test_a_kubeconfig_is_never_opened(root, tmp_path, monkeypatch):
    secret = root / SUITE / "kubeconfig-kind-worker1"
    secret.write_text("token: hush\n")
    (root / SUITE / "kind-worker2/containerd.log").symlink_to(secret)
    (tmp_path / "outside").write_text("hush\n")
    (root / SUITE / "kind-control-plane/kubelet.log").symlink_to(tmp_path / "outside")
    opened, real = [], Path.open
    monkeypatch.setattr(
        Path, "open", lambda path, *args, **more: opened.append(path.resolve()) or real(path, *args, **more)
    )
    assert causes(diagnose(root)) == ["SlowExit"]
    with pytest.raises(UserError, match="kubeconfig"):
        diagnose(secret)
    assert root / KUBELET in opened and secret not in opened and tmp_path / "outside" not in opened


@pytest.mark.parametrize("form", ["gztar", "tar", "zip"])
def test_an_archive_reads_like_its_folder(root, tmp_path, form):
    (root / "kubeconfig-kind").write_text("token: hush\n")
    archive = shutil.make_archive(tmp_path / "packed", form, root)
    for _ in range(2):
        assert diagnose(archive, into=tmp_path / "out")["findings"] == diagnose(root)["findings"]
    assert not list((tmp_path / "out").rglob("kubeconfig*"))


def test_an_archive_writes_only_inside_its_folder(tmp_path):
    outside, log = tmp_path / "outside", Tree().build_log().encode()
    outside.mkdir()
    names = ["../../../outside/build-log.txt", f"{outside}/build-log.txt", "link/kubelet.log", "build-log.txt"]
    with tarfile.open(tmp_path / "a.tar", "w") as tar, zipfile.ZipFile(tmp_path / "a.zip", "w") as zipped:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, str(outside)
        tar.addfile(link)
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = len(log)
            tar.addfile(member, io.BytesIO(log))
            zipped.writestr(name, log)
    for archive in ("a.tar", "a.zip"):
        notes = diagnose(tmp_path / archive, into=tmp_path / "out")["notes"]
        assert sum("points outside" in note for note in notes) == 2
    assert not list(outside.iterdir())


def test_the_tests_code_comes_with_its_set_up(tmp_path):
    checkout = tmp_path / "kueue"
    (checkout / "test/e2e/orchard").mkdir(parents=True)
    (checkout / "test/e2e/orchard/picker_test.go").write_text(GO)
    git = ["git", "-C", checkout, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "--no-verify", "-m", "Start"], check=True)
    tree = slow_exit()
    document = diagnose(tree.write(tmp_path / "job"), source=checkout)
    code = document["subjects"][0]["code"]
    assert [(block["title"], block["line"]) for block in code] == [
        ("BeforeEach", 4),
        ("JustBeforeEach", 15),
        ("The test", 22),
    ]
    assert code[-1]["text"].split("\n") == GO.split("\n")[21:27]
    assert any("the tested commit is abababababab" in note for note in document["notes"])
    tree.before = ["GIT_COMMIT=" + subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()]
    assert diagnose(tree.write(tmp_path / "job"), source=checkout)["notes"] == []


def test_markdown_links_open_and_log_text_stays_text(tmp_path):
    root = slow_exit().says(TIMEOUT, "`` <b>bold</b>", name="<img src=x> [a](b)").write(tmp_path / "a job (1)")
    text = markdown.render(command.diagnose(str(root), command.Options()))
    links = re.findall(r"(?m)^\s*- .*?(`+) ?(.*?) ?\1 \[[^\]]*:\d+\]\((\S+)#L(\d+)\)$", text)
    assert len(links) > 10
    for _, quoted, target, line in links:
        assert quoted in Path(unquote(target)).read_text().split("\n")[int(line) - 1]
    assert r"## Orchard \[It\] \<img src=x\> \[a\](b)" in text and "\x1b" not in text


def test_the_command_exits_0_with_a_diagnosis(root):
    done = run(root, "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["findings"][0]["evidence"][0].keys() == {"file", "line", "text"}


def test_the_command_exits_2_for_bad_input(tmp_path):
    done = run(tmp_path / "absent")
    assert (done.returncode, done.stdout) == (2, "") and "does not exist" in done.stderr


def test_bad_input_names_the_fix(tmp_path):
    with pytest.raises(UserError, match="holds no logs"):
        diagnose(tmp_path)
    with pytest.raises(UserError, match="--source"):
        diagnose(tmp_path, source=tmp_path / "absent")
    (tmp_path / "a.tgz").write_bytes(b"\x1f\x8b broken")
    with pytest.raises(UserError, match="damaged archive"):
        diagnose(tmp_path / "a.tgz")
