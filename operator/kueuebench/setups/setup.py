"""A set-up that has been read."""

from pydantic import Field

from kueuebench.api.base import Model
from kueuebench.api.names import KUEUE_GROUP, Json
from kueuebench.kube import kueue_versions
from kueuebench.setups.kinds import KINDS
from kueuebench.setups.spec import SandboxSpec


class Entry(Model):
    """One object, in the version of the API that it was written in."""

    obj: Json
    file: str
    was_inactive: bool = False
    """If it names an object that is missing, it did so in its own cluster too."""

    @property
    def kind(self) -> str:
        return str(self.obj["kind"])

    @property
    def name(self) -> str:
        return str(self.obj["metadata"]["name"])

    @property
    def namespace(self) -> str:
        """Empty for an object of the whole cluster."""
        return str(self.obj["metadata"].get("namespace", ""))

    @property
    def title(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"

    @property
    def place(self) -> str:
        """What a message about one of its fields starts with."""
        return f"{self.file}: {self.title}"

    @property
    def newest(self) -> Json:
        return kueue_versions.newest(self.obj) if KINDS[self.kind].group == KUEUE_GROUP else self.obj

    @property
    def spec(self) -> Json:
        """In the newest form."""
        spec: Json = self.newest.get("spec", {})
        return spec


class Setup(Model):
    entries: list[Entry] = Field(default_factory=list)
    configuration: Json | None = None
    configuration_file: str | None = None
    sandbox: SandboxSpec = Field(default_factory=SandboxSpec)
    notes: list[str] = Field(default_factory=list, exclude=True)
    """What was skipped or replaced while reading."""

    def of(self, kind: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind == kind]

    def on_top_of(self, base: list[Entry]) -> "Setup":
        entries = {entry.title: entry for entry in [*base, *self.entries]}
        return self.model_copy(update={"entries": list(entries.values())})

    @property
    def queue_namespaces(self) -> list[str]:
        return sorted({entry.namespace for entry in self.of("LocalQueue")})

    def comparable(self) -> Json:
        """Its objects by title, in the newest form."""
        found: Json = {"Sandbox": {"nodePools": [pool.wire() for pool in self.sandbox.node_pools or []]}}
        for entry in self.entries:
            fields = {key: value for key, value in entry.newest.items() if key not in ("apiVersion", "kind")}
            found[entry.title] = fields | {"metadata": {"labels": entry.obj["metadata"].get("labels", {})}}
            # A comparison knows the items of a list by their names, and Kueue tries flavors in their order.
            groups = entry.spec.get("resourceGroups", [])
            found[entry.title]["flavorOrder"] = [flavor["name"] for group in groups for flavor in group["flavors"]]
        return found
