"""Which files of a tree are worth reading, by their paths. Nothing else is ever opened, unpacked or downloaded."""

import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from kueuebench.diagnose.logs.entry import Role

KUEUE_NAMESPACE = "kueue-system"
_ROTATED = r"(?:[.-][-\d]+)?"
_BY_NAME: list[tuple[str, Role]] = [
    (r"build-log[^/]*\.txt", "build"),
    (r"(?:started|finished|prowjob|clone-records)\.json", "metadata"),
    (r"(?:e2e|integration)[^/]*\.json", "report"),
    (r"junit[^/]*\.xml", "junit"),
    (r"race\.\d+", "race"),
    (r".+-create\.log(?:\.failed-\d+)?", "create"),
    (r".+-kueue-system-pods\.log", "describe"),
    (rf"kubelet\.log{_ROTATED}", "kubelet"),
    (rf"containerd\.log{_ROTATED}", "containerd"),
    (r"minimalkueue\.(?:err|out)\.log", "kueue"),
]
_BY_POD: list[tuple[str, Role]] = [
    (r"[^/]+/kueue-controller-manager-.*|kueue-system/.*controller-manager.*", "kueue"),
    (r"kube-system/kube-apiserver.*", "apiserver"),
    (r"kube-system/kube-controller-manager.*", "controller-manager"),
    (r"kube-system/etcd.*", "etcd"),
    (r"(?:kube-system|volcano-system|scheduler-plugins|kai-scheduler)/.*scheduler.*", "scheduler"),
]
_POD_LOG = re.compile(rf"(?:(.*)/)?pods/([^/_]+)_([^/_]+)_[^/]*/[^/]+/(\d+)\.log{_ROTATED}")


@dataclass(frozen=True)
class LogFile:
    name: str
    """Relative to the tree."""
    role: Role
    folder: str
    """The suite's folder."""
    node: str | None = None
    pod: str | None = None
    restart: int = 0

    @property
    def namespace(self) -> str | None:
        return self.pod and self.pod.partition("/")[0]

    @property
    def container(self) -> str:
        return self.name.rpartition("/")[0]


def is_secret(name: str) -> bool:
    return "kubeconfig" in name.rpartition("/")[2].lower()


def classify(name: str) -> LogFile | None:
    plain = name.removesuffix(".gz")
    if is_secret(name):
        return None
    if found := _POD_LOG.fullmatch(plain):
        pod, (folder, _, node) = f"{found[2]}/{found[3]}", (found[1] or "").rpartition("/")
        role: Role = next((role for pattern, role in _BY_POD if re.fullmatch(pattern, pod)), "pod")
        return LogFile(name, role, folder, node or None, pod, int(found[4]))
    parent, _, base = plain.rpartition("/")
    for pattern, role in _BY_NAME:
        if re.fullmatch(pattern, base):
            folder, _, node = parent.rpartition("/") if role in ("kubelet", "containerd") else (parent, "", "")
            return LogFile(name, role, folder, node or None)
    return None


def is_plain(name: str) -> bool:
    """Whether a path from an archive or a listing stays inside the folder that it is written to."""
    path = PurePosixPath(name)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts and not re.search(r"[\\\0]", name)


def cluster_of(node: str | None) -> str:
    """kind names a cluster's nodes CLUSTER-control-plane and CLUSTER-worker, with a number from the second on."""
    return re.sub(r"-(?:control-plane|worker)\d*$", "", node or "")


@dataclass(frozen=True)
class Tree:
    root: Path
    files: list[LogFile]

    @classmethod
    def of_folder(cls, root: Path) -> "Tree":
        root, files = root.resolve(), []
        for folder, _, names in os.walk(root):
            for path in (Path(folder, name) for name in names):
                name = path.relative_to(root).as_posix()
                # A name that is not UTF-8 could not be cited.
                if (file := classify(name)) and name.isprintable() and path.is_file():
                    target = path.resolve()
                    if target.is_relative_to(root) and not is_secret(target.name):
                        files.append(file)
        return cls(root, sorted(files, key=lambda file: file.name))

    @classmethod
    def of_file(cls, path: Path) -> "Tree":
        """A file of no known name is taken for a build log."""
        return cls(path.parent.resolve(), [classify(path.name) or LogFile(path.name, "build", "")])

    def having(self, *roles: Role) -> list[LogFile]:
        return [file for file in self.files if file.role in roles]

    def path(self, file: LogFile) -> Path:
        return self.root / file.name
