"""The manifests that a command was given, by file or by flags."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kueuebench.api import documents, loading
from kueuebench.api.documents import Document
from kueuebench.api.errors import UserError
from kueuebench.api.names import API_VERSION, Json

RUN = "BenchmarkRun"


def _parse_all(file: Path, listed: list[Any]) -> tuple[list[Document], int]:
    parsed, errors = [], []
    for number, document in enumerate(listed, start=1):
        where = f"{file}, document {number}" if len(listed) > 1 else str(file)
        try:
            parsed.append(documents.parse(document))
        except UserError as error:
            errors += [f"{where}: {line}" for line in str(error).splitlines()]
    if errors:
        raise UserError("\n".join(errors))
    ours = [document for document in parsed if document]
    return ours, len(parsed) - len(ours)


def read(file: Path) -> tuple[list[Document], int]:
    """The file's manifests of our kinds, and how many others it has. Every document is checked before any is used."""
    return _parse_all(file, list(documents.flatten(loading.read_documents(file))))


@dataclass(frozen=True)
class RunFlags:
    file: Path | None
    name: str | None
    queue: str | None
    profile: str | None
    scenarios: list[str] | None
    counts: str | None
    repeats: int | None

    def _counts(self) -> list[int] | None:
        try:
            return (
                sorted({int(part) for part in self.counts.split(",") if part.strip()})
                if self.counts is not None
                else None
            )
        except ValueError:
            raise UserError(f"--counts: {self.counts!r} is not a list of whole numbers; write it like 2,4,8") from None

    def _apply(self, manifest: Json) -> Json:
        spec = manifest["spec"] | {
            key: value for key, value in (("queueName", self.queue), ("profile", self.profile)) if value
        }
        if self.scenarios or self.counts is not None or self.repeats is not None:
            if "scenarios" in spec:
                raise UserError(
                    "the file lists its scenarios; drop --scenario, --counts and --repeats, or edit the file"
                )
            spec["scenarios"] = [
                {"name": kind, "type": kind, "counts": self._counts(), "repeats": self.repeats}
                for kind in self.scenarios or ["control"]
            ]
        return manifest | {"metadata": manifest["metadata"] | ({"name": self.name} if self.name else {}), "spec": spec}

    def runs(self, default_queue: str | None = None) -> list[Document]:
        """Flags override what the file says."""
        if self.file is None:
            if not (self.queue or default_queue):
                raise UserError("nothing to run; pass -f FILE, or --queue with the name of a LocalQueue")
            metadata = {} if self.name else {"generateName": "run-"}
            manifest = {
                "apiVersion": API_VERSION,
                "kind": RUN,
                "metadata": metadata,
                "spec": {"queueName": self.queue or default_queue},
            }
            return [document for document in [documents.parse(self._apply(manifest))] if document]
        listed = list(documents.flatten(loading.read_documents(self.file)))

        def is_run(document: Any) -> bool:
            return (
                isinstance(document, dict)
                and document.get("kind") == RUN
                and all(isinstance(document.get(key), dict) for key in ("metadata", "spec"))
            )

        if self.name and sum(map(is_run, listed)) > 1:
            raise UserError(f"--name cannot name the several runs of {self.file}; drop it")
        found, _ = _parse_all(
            self.file, [self._apply(document) if is_run(document) else document for document in listed]
        )
        if not (runs := [document for document in found if document.kind == RUN]):
            raise UserError(f"{self.file} holds no {RUN}; see manifests/examples for one")
        return runs
