"""Builds the Dockerfile with buildah on a debootstrap base, and has the operator in it finish a run. It needs root."""

import json
import os
import shutil
from urllib.parse import urlsplit

import pytest
import yaml

from kueuebench import __version__
from tests.e2e.harness import assert_passed, result
from tests.e2e.installation import CHART, ROOT, Pod, kueue_metrics_url, output
from tests.images import Builder
from tools.chart import helm

pytestmark = pytest.mark.image
IMAGE = "localhost/kueuebench:test"
USER = 65532


@pytest.fixture(scope="module")
def buildah():
    build = Builder()
    build.of_dockerfile(IMAGE, ROOT)
    return build


@pytest.fixture(scope="module")
def container(buildah):
    name = buildah("from", "--pull-never", IMAGE)
    yield name
    buildah("rm", name)


@pytest.fixture(scope="module")
def config(buildah):
    return json.loads(buildah("inspect", "--type=image", IMAGE))["OCIv1"]["config"]


def test_it_holds_the_pinned_packages_and_no_others_and_its_user_can_change_none(buildah, container, config):
    def inside(*command):
        return buildah("run", "--isolation=chroot", container, "--", *command)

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
        *buildah.command,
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
    owned = ["find", "/", "-xdev", "-uid", USER]
    assert buildah("run", "--isolation=chroot", "--user=0", container, "--", *owned) == ""
