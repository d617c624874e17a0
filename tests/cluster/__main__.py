"""`make test-cluster`: the tests of this folder, on a cluster with a real node that is made from nothing.

Arguments go to pytest. With `--shell` alone, the cluster is started and a shell opens in it instead.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from kueuebench.sandbox import cache
from tests.cluster import programs, supplies, world

if os.geteuid():
    sys.exit("make test-cluster needs root, to build images and to map the users of its namespaces")

folder = Path(tempfile.mkdtemp(prefix="kueuebench-cluster-"))
# Pods' users must be able to reach their files.
folder.chmod(0o755)
path = [Path(sys.executable).parent, *programs.path(), "/usr/sbin", "/usr/bin", "/sbin", "/bin"]
environment = {"PATH": os.pathsep.join(map(str, path)), "KUEUEBENCH_CACHE": cache.root(), "LANG": "C.UTF-8"}
environment["KUBECONFIG"] = folder / "plane" / "kubeconfig"
if sys.argv[1:] == ["--shell"]:
    command = ["bash", "-c", "python -c 'from tests.cluster import node; node.start_cluster()' && bash"]
else:
    command = ["pytest", "-p", "no:cacheprovider", "--durations=10", "-o", "testpaths=tests/cluster", *sys.argv[1:]]
try:
    supplies.gather(folder)
    code = world.run(folder, command, environment)
finally:
    for large in ("images", "var/lib/containerd"):
        shutil.rmtree(folder / large, ignore_errors=True)
if code:
    print(f"The logs of the cluster's components and pods stay in {folder}/plane/logs and {folder}/var/log/pods")
else:
    shutil.rmtree(folder)
sys.exit(code)
