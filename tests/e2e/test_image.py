"""Builds the Dockerfile with buildah on a debootstrap base, and has the operator in it finish a run. It needs root."""

import json
import os
import shutil
import ssl
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from kueuebench import __version__
from kueuebench.sandbox import cache
from tests.e2e.harness import assert_passed, result
from tests.e2e.installation import CHART, ROOT, Pod, kueue_metrics_url, output
from tools.chart import helm

pytestmark = pytest.mark.image
IMAGE = "localhost/kueuebench:test"
USER = 65532


def debootstrap(folder):
    output("debootstrap", "--variant=minbase", "--include=python3,python3-venv", "bookworm", folder)
    for package in (folder / "var/cache/apt/archives").glob("*.deb"):
        package.unlink()


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    """The start of a command line, on a store of its own that holds the image."""
    assert os.geteuid() == 0, "debootstrap and buildah's chroot isolation need root"
    assert shutil.which("buildah") and shutil.which("debootstrap"), "run: apt-get install buildah debootstrap"
    store = tmp_path_factory.mktemp("buildah")
    command = ["buildah", "--storage-driver=vfs", f"--root={store}/root", f"--runroot={store}/run"]
    base = output(*command, "from", "scratch").strip()
    output(*command, "copy", base, cache.entry("bookworm-python3", debootstrap, print), "/")
    # The base gets this machine's way to its package index.
    output(*command, "copy", base, Path(ssl.get_default_verify_paths().cafile).resolve(), "/etc/ssl/build-ca.crt")
    variables = ["PATH=/usr/bin:/bin:/usr/sbin:/sbin", "PIP_CERT=/etc/ssl/build-ca.crt"]
    variables += [f"{name}={os.environ[name]}" for name in ("PIP_INDEX_URL",) if name in os.environ]
    output(*command, "config", *(f"--env={variable}" for variable in variables), base)
    output(*command, "commit", "--rm", base, "localhost/base")
    options = ["--isolation=chroot", "--pull-never", "--build-arg=BASE_IMAGE=localhost/base"]
    output(*command, "build", *options, f"--tag={IMAGE}", ROOT)
    yield command
    shutil.rmtree(store)


@pytest.fixture(scope="module")
def container(buildah):
    return output(*buildah, "from", "--pull-never", IMAGE).strip()


@pytest.fixture(scope="module")
def config(buildah):
    return json.loads(output(*buildah, "inspect", "--type=image", IMAGE))["OCIv1"]["config"]


def test_it_holds_the_pinned_packages_and_no_others_and_its_user_can_change_none(buildah, container, config):
    def inside(*command):
        return output(*buildah, "run", "--isolation=chroot", container, "--", *command).strip()

    assert config["User"] == f"{USER}:{USER}" and inside("id", "-u") == str(USER)
    assert inside(*config["Entrypoint"], "--version") == f"kueuebench {__version__}"
    listing = "from importlib.metadata import distributions as d; print(*(f'{p.name}=={p.version}' for p in d()))"
    pins = (ROOT / "requirements/operator.txt").read_text().splitlines()[1:]
    assert set(inside("python3", "-c", listing).split()) == {*pins, f"kueuebench=={__version__}"}
    assert inside("find", "/opt", "-writable") == ""


def test_its_operator_finishes_a_run_on_in_cluster_credentials_and_writes_only_to_volumes(
    buildah, container, config, cluster, tenant, tmp_path
):
    url = kueue_metrics_url(cluster.sandbox)
    rendered = output(helm(), "template", CHART, "-n", "kueuebench-system", f"--set=settings.kueue.metricsUrl={url}")
    objects = {item["kind"]: item for item in yaml.safe_load_all(rendered) if item}
    pod = Pod(objects["Deployment"], tmp_path)
    pod.project(objects["ConfigMap"], in_container=True)
    account = tmp_path / "account"
    account.mkdir()
    (account / "token").write_text(cluster.token("kueuebench-system", pod.spec["serviceAccountName"]))
    (account / "namespace").write_text("kueuebench-system")
    shutil.copy(cluster.admin.ca, account / "ca.crt")
    for folder in (pod.artifacts, pod.outside("/tmp")):
        os.chown(folder, USER, USER)
    # /var/run is a link to /run, and buildah does not follow it within the container.
    mounts = pod.mounts | {"/run/secrets/kubernetes.io/serviceaccount": account}
    command = [
        *buildah,
        "run",
        "--isolation=chroot",
        *(f"--volume={source}:{target}" for target, source in mounts.items()),
        "--env=KUBERNETES_SERVICE_HOST=127.0.0.1",
        f"--env=KUBERNETES_SERVICE_PORT={urlsplit(cluster.admin.server).port}",
        container,
        "--",
        *config["Entrypoint"],
        *pod.args,
    ]
    cluster.sandbox.stop("operator")
    try:
        with pod.running(command):
            run = tenant.run({"type": "control", "counts": [4]})
            fetched = tenant.cli("fetch", run["metadata"]["name"], "-o", tmp_path / "files", "--url", pod.url)
    finally:
        cluster.sandbox.restart("operator")
    assert_passed(run)
    assert result(run)["completed"] == 4 and "kueueCpuMillicores" in result(run)["controlPlane"]
    assert fetched.returncode == 0, fetched.stderr
    stored = pod.artifacts / tenant.namespace / run["metadata"]["uid"] / "events.parquet"
    assert stored.stat().st_uid == USER and stored.read_bytes() == (tmp_path / "files/events.parquet").read_bytes()
    assert "Traceback" not in pod.log.read_text()
    assert output("find", output(*buildah, "mount", container).strip(), "-uid", USER) == ""
