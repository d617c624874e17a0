"""Which files of a tree are worth reading, by their paths, or for a few endings by how they begin."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from kueuebench.diagnose.logs import sniffing
from kueuebench.diagnose.logs.entry import Role

KUEUE_NAMESPACE = "kueue-system"
_ROTATED = r"(?:[.-][-\d]+)?"
_BY_NAME: list[tuple[str, Role]] = [
    (r".*build-log[^/]*\.(?:txt|log)", "build"),
    (r"(?:started|finished|prowjob|clone-records)\.json", "metadata"),
    (r".*(?:e2e|integration)[^/]*\.json", "report"),
    (r"junit[^/]*\.xml", "junit"),
    (r"race[-\w]*\.\d+", "race"),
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
    (r"(?!kube-system/)(?:[^/]+-system/.*|cert-manager/.*|[^/]+/.*(?:operator|controller).*)", "controller"),
]
# What a kind export holds twice, or in no form that tells of a failure.
_NEVER_READ = re.compile(
    r"(?:.*/)?(?:containers/.*|(?:journal|serial|images|alternatives|.*-nodes|.*-pods)\.log|clone-log\.txt"
    r"|(?:docker-info|.*version)\.txt|(?:inspect|podinfo|sidecar-logs)\.json)"
)
_MAY_BE_READ = re.compile(r".*\.(?:log|txt|md|out|json|xml)(?:[.-][-\d]+)?(?:\.gz)?", re.IGNORECASE)
_OF_A_CONTAINER = re.compile(r"([^/_]+)_([^/_]+)_[^/]+-[0-9a-f]{64}\.log")
MOST_SKIPPED = 12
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


def _role_of_pod(pod: str) -> Role:
    return next((role for pattern, role in _BY_POD if re.fullmatch(pattern, pod)), "pod")


def may_be_read(name: str) -> bool:
    """Whether it is worth a look at its beginning."""
    return bool(_MAY_BE_READ.fullmatch(name)) and not _NEVER_READ.fullmatch(name) and not is_secret(name)


def _by_content(path: Path, name: str) -> LogFile | None:
    found = sniffing.sniff(path)
    return found and LogFile(name, found[0], name.rpartition("/")[0], found[1])


def skipped_note(names: list[str]) -> list[str]:
    """Files of one name, such as each node's journal, are told together."""
    counts = Counter("containers/*" if "containers/" in name else name.rpartition("/")[2] for name in names)
    ordered = sorted(counts, key=lambda name: (bool(_NEVER_READ.fullmatch(name)), name))
    told = [f"{name} ({counts[name]})" if counts[name] > 1 else name for name in ordered[:MOST_SKIPPED]]
    more = f", and {len(counts) - MOST_SKIPPED} more" if len(counts) > MOST_SKIPPED else ""
    return [f"These files were skipped, as they are of no kind that is read: {', '.join(told)}{more}."] if names else []


def classify(name: str) -> LogFile | None:
    plain = name.removesuffix(".gz")
    if is_secret(name):
        return None
    if found := _POD_LOG.fullmatch(plain):
        pod, (folder, _, node) = f"{found[2]}/{found[3]}", (found[1] or "").rpartition("/")
        return LogFile(name, _role_of_pod(pod), folder, node or None, pod, int(found[4]))
    parent, _, base = plain.rpartition("/")
    if (found := _OF_A_CONTAINER.fullmatch(base)) and not parent.endswith("containers"):
        pod = f"{found[2]}/{found[1]}"
        return LogFile(name, _role_of_pod(pod), parent, pod=pod)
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


def _are_copies(files: list[LogFile]) -> bool:
    """Whether they were downloaded from several jobs, and so differ only in a number. A job's shards do too."""
    return len({re.sub(r"[-_ ()\d]", "", file.name) for file in files}) == 1 and "shard" not in files[0].name


@dataclass(frozen=True)
class Tree:
    root: Path
    files: list[LogFile]
    skipped: list[str] = field(default_factory=list)

    @classmethod
    def of_folder(cls, root: Path) -> "Tree":
        tree = cls(root.resolve(), [])
        for folder, _, names in os.walk(tree.root):
            for path in (Path(folder, name) for name in names):
                name = path.relative_to(tree.root).as_posix()
                if file := tree._admit(path, name):
                    tree.files.append(file)
                else:
                    tree.skipped.append(name.encode(errors="replace").decode())
        tree.files.sort(key=lambda file: file.name)
        return tree

    def _admit(self, path: Path, name: str) -> LogFile | None:
        target = path.resolve()
        # A name that is not UTF-8 could not be cited.
        if not (name.isprintable() and path.is_file() and target.is_relative_to(self.root)) or is_secret(target.name):
            return None
        file = classify(name)
        if file and not file.node and file.role in ("kubelet", "containerd"):
            return _by_content(path, name) or file
        return file or (_by_content(path, name) if may_be_read(name) else None)

    @classmethod
    def of_file(cls, path: Path) -> "Tree":
        """A file of no known name or beginning is taken for a build log."""
        file = classify(path.name) or _by_content(path, path.name) or LogFile(path.name, "build", "")
        return cls(path.parent.resolve(), [file])

    def under(self, root: Path) -> "Tree":
        """With its files named from a folder further up."""
        prefix = self.root.relative_to(root)
        files = [
            replace(file, name=(prefix / file.name).as_posix(), folder=(prefix / file.folder).as_posix())
            for file in self.files
        ]
        return Tree(root, files, self.skipped) if prefix.parts else self

    def jobs(self) -> dict[str, "Tree"]:
        """By name, if it is a folder of several jobs. A job has at most one build log, and that at its top."""
        told = self.having("build", "metadata") or self.having("report", "junit")
        tops = {file.name.rpartition("/")[0] for file in told}
        if not self.having("build", "metadata"):
            tops = {top.partition("/artifacts")[0] for top in tops if not top.startswith(("artifacts", "run-"))}
        if len(tops) > 1 and "" not in tops:
            parts = {top: [file for file in self.files if file.name.startswith(f"{top}/")] for top in sorted(tops)}
            return {top: Tree(self.root, files) for top, files in parts.items()}
        logs = self.having("build") or (self.having("junit") if _are_copies(self.having("junit")) else [])
        if len(logs) > 1 and all("/" not in file.name for file in logs) and len(logs) == len(self.files):
            return {file.name: Tree(self.root, [file]) for file in logs}
        return {}

    def having(self, *roles: Role) -> list[LogFile]:
        return [file for file in self.files if file.role in roles]

    def path(self, file: LogFile) -> Path:
        return self.root / file.name
