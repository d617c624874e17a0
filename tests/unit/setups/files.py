"""Set-ups to test with."""

from pathlib import Path

import yaml

from kueuebench.setups import reading

ROOT = Path(__file__).parents[3]
EXPORTED = ROOT / "tests/fixtures/setup"
TEAM = ROOT / "manifests/setups/team"
KUEUE = "kueue.x-k8s.io/v1beta2"


def kueue(kind, name, **spec):
    return {"apiVersion": KUEUE, "kind": kind, "metadata": {"name": name}, "spec": spec}


def sandbox(**spec):
    return {"apiVersion": "kueuebench.io/v1alpha1", "kind": "Sandbox", "spec": spec}


def configuration(version="v1beta2", **fields):
    return {"apiVersion": f"config.kueue.x-k8s.io/{version}", "kind": "Configuration"} | fields


def group(resource, **quotas):
    flavors = [{"name": name, "resources": [{"name": resource, "nominalQuota": q}]} for name, q in quotas.items()]
    return {"coveredResources": [resource], "flavors": flavors}


def written(file, *documents):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(yaml.safe_dump_all(documents))
    return file


def setup_of(folder, *documents):
    return reading.read([written(folder / "setup.yaml", *documents)])


def entry(setup, title):
    (found,) = (each for each in setup.entries if each.title == title)
    return found
