"""One seed's set-up and run. Every name carries the seed, so that many cases can share a sandbox."""

import random
from dataclasses import dataclass, field

import yaml

KUEUE = "kueue.x-k8s.io/v1beta2"
GPU = "nvidia.com/gpu"
RACK = "example.com/rack"
PRIORITIES = {"low": 10, "medium": 100, "high": 1000}
FINAL, INITIAL = "LessThanOrEqualToFinalShare", "LessThanInitialShare"
# Kueue reads its Configuration once, so only seeds with the same remainder can share a sandbox.
CONFIGURATIONS = [
    {"fairSharing": {"preemptionStrategies": [FINAL, INITIAL]}, "waitForPodsReady": {"timeout": "1m"}},
    {},
    {"fairSharing": {"preemptionStrategies": [FINAL]}},
    {"waitForPodsReady": {"timeout": "1m", "blockAdmission": True}},
    {"fairSharing": {"preemptionStrategies": [INITIAL]}},
]
HOME = 4
"""The CPUs and GPUs that each queue has of its first flavor, at least. A Job that must finish asks for no more."""


def kueue_object(kind, name, **fields):
    return {"apiVersion": KUEUE, "kind": kind, "metadata": {"name": name} | fields.pop("metadata", {})} | fields


def setup_text(cases, version=None):
    """Of cases with one Configuration."""
    configuration = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}
    configuration |= {"clientConnection": {"qps": 1000, "burst": 1000}, "integrations": {"frameworks": ["batch/job"]}}
    spec = {"nodePools": [pool for case in cases for pool in case.pools]}
    if version:
        spec["kueue"] = {"version": version}
    documents = [
        configuration | cases[0].configuration,
        {"apiVersion": "kueuebench.io/v1alpha1", "kind": "Sandbox", "spec": spec},
        *(kueue_object("WorkloadPriorityClass", name, value=value) for name, value in PRIORITIES.items()),
        *(each for case in cases for each in case.objects),
    ]
    return yaml.safe_dump_all(documents, sort_keys=False)


@dataclass
class Case:
    seed: int
    objects: list = field(default_factory=list)
    pools: list = field(default_factory=list)

    def __post_init__(self):
        self.name = f"s{self.seed}"
        self.dice = random.Random(self.seed)
        self.configuration = CONFIGURATIONS[self.seed % len(CONFIGURATIONS)]
        self.is_fair = "fairSharing" in self.configuration
        self.measures_shares = self.is_fair and self.chance(0.25)
        self.has_topology = not self.measures_shares and self.chance(0.3)
        self.resources = ["cpu", GPU] if self.chance(0.3) else ["cpu"]
        self.is_abroad = self.chance(0.3)
        self.flavors = [self._flavor(number) for number in range(self.dice.choice([1, 1, 2, 3]))]
        cohorts = self._cohorts()
        count = self.dice.randint(2, 4) if cohorts else self.dice.randint(1, 2)
        queues = [self._queue(number, cohorts) for number in range(count)]
        self.spec = self._spec(queues)

    def chance(self, probability):
        return self.dice.random() < probability

    def run_text(self):
        metadata = {"name": self.name, "namespace": "platform"}
        run = {"apiVersion": "kueuebench.io/v1alpha1", "kind": "BenchmarkRun", "metadata": metadata, "spec": self.spec}
        return yaml.safe_dump(run, sort_keys=False)

    def _flavor(self, number):
        name = f"{self.name}-f{number}"
        spec = {"nodeLabels": {"pool": name}}
        pool = {"name": name, "count": 1, "allocatable": {"cpu": 200, GPU: 200}, "labels": {"pool": name}}
        if number and self.chance(0.3):
            spec["nodeTaints"] = pool["taints"] = [{"key": "spot", "effect": "NoSchedule"}]
        if self.has_topology:
            racks, size = self.dice.randint(2, 3), self.dice.choice([2, 3, 4])
            pool |= {"count": racks * 2, "allocatable": {"cpu": size, GPU: size}}
            pool["topology"] = [{"label": RACK, "count": racks}]
            levels = [{"nodeLabel": RACK}, {"nodeLabel": "kubernetes.io/hostname"}]
            self.objects.append(kueue_object("Topology", name, spec={"levels": levels}))
            spec["topologyName"] = name
        self.pools.append(pool)
        self.objects.append(kueue_object("ResourceFlavor", name, spec=spec))
        return name

    def _groups(self, least, has_parent):
        flavors = []
        for flavor in self.flavors:
            quotas = []
            for resource in self.resources:
                nominal = self.dice.randint(least if flavor == self.flavors[0] else 0, 8)
                quota = {"name": resource, "nominalQuota": nominal}
                if has_parent and self.chance(0.25):
                    quota["borrowingLimit"] = self.dice.randint(0, 6)
                if has_parent and self.chance(0.25):
                    quota["lendingLimit"] = self.dice.randint(0, nominal)
                quotas.append(quota)
            flavors.append({"name": flavor, "resources": quotas})
        return [{"coveredResources": list(self.resources), "flavors": flavors}]

    def _weight(self):
        return {"fairSharing": {"weight": self.dice.choice([1, 1, 2, 3])}} if self.is_fair else {}

    def _cohorts(self):
        names = []
        # Under fair sharing, a queue with no cohort can crash Kueue 0.17.0, and every other case with it.
        for number in range(self.dice.choice([1, 1, 3, 4] if self.is_fair else [0, 1, 1, 3, 4])):
            spec = self._weight()
            if names:
                spec["parentName"] = self.dice.choice(names)
            if self.chance(0.4) or (self.measures_shares and not names):
                spec["resourceGroups"] = self._groups(8 if self.measures_shares else 0, bool(names))
            names.append(f"{self.name}-c{number}")
            self.objects.append(kueue_object("Cohort", names[-1], spec=spec))
        return names

    def _policies(self, has_cohort):
        pick = self.dice.choice
        preemption = {"withinClusterQueue": pick(["Never", "LowerPriority", "LowerOrNewerEqualPriority"])}
        if has_cohort:
            preemption["reclaimWithinCohort"] = pick(["Never", "LowerPriority", "Any", "Any"])
        if preemption.get("reclaimWithinCohort", "Never") != "Never" and not self.is_fair and self.chance(0.4):
            preemption["borrowWithinCohort"] = {"policy": "LowerPriority", "maxPriorityThreshold": pick([10, 100])}
        fungibility = {key: pick(["MayStopSearch", "TryNextFlavor"]) for key in ("whenCanBorrow", "whenCanPreempt")}
        if set(fungibility.values()) == {"TryNextFlavor"}:
            fungibility["preference"] = pick(["BorrowingOverPreemption", "PreemptionOverBorrowing"])
        strategy = pick(["BestEffortFIFO", "BestEffortFIFO", "StrictFIFO"])
        # A StrictFIFO queue takes more than its share from a BestEffortFIFO one: see found/strict-sibling.
        if self.measures_shares:
            strategy = "StrictFIFO" if self.seed % 2 else "BestEffortFIFO"
        return {"queueingStrategy": strategy, "preemption": preemption, "flavorFungibility": fungibility}

    def _queue(self, number, cohorts):
        name = f"{self.name}-q{number}"
        spec = {"namespaceSelector": {}, "resourceGroups": self._groups(HOME, bool(cohorts))}
        spec |= self._policies(bool(cohorts)) | self._weight()
        if cohorts:
            spec["cohortName"] = self.dice.choice(cohorts)
        if not self.measures_shares and self.chance(0.12):
            rule = {"name": name} | ({"onFlavors": self.flavors[:1]} if self.chance(0.5) else {})
            spec["admissionChecksStrategy"] = {"admissionChecks": [rule]}
            self.objects.append(kueue_object("AdmissionCheck", name, spec={"controllerName": "example.com/check"}))
        namespace = name if self.is_abroad else "platform"
        self.objects.append(kueue_object("ClusterQueue", name, spec=spec))
        local = kueue_object("LocalQueue", name, metadata={"namespace": namespace}, spec={"clusterQueue": name})
        self.objects.append(local)
        return {"queue": name} | ({"namespace": namespace} if self.is_abroad else {})

    def _job(self, is_background):
        pick = self.dice.choice
        pods, cpu = pick([(1, 1), (1, 1), (1, 2), (2, 1), (3, 1), (2, 2), *([(5, 2)] if is_background else [])])
        job = {"pods": pods, "cpu": cpu, "priorityClassName": pick(list(PRIORITIES))}
        job["duration"] = pick(["8s", "12s"] if is_background else ["1s", "1s", "2s", "3s"])
        if GPU in self.resources and self.chance(0.6):
            job["extendedResources"] = {GPU: 1}
        if self.chance(0.3):
            job["tolerations"] = [{"key": "spot", "operator": "Exists"}]
        if self.chance(0.2):
            job["nodeSelector"] = {"pool": pick(self.flavors) if is_background else self.flavors[0]}
        if self.chance(0.25):
            job["stopDelay"] = pick(["1s", "2s"])
        if self.has_topology and self.chance(0.7):
            job["topology"] = {pick(["required", "required", "preferred"]): RACK}
        return job

    def _class(self, number, queues, before):
        is_background = bool(number) and self.chance(0.25)
        entry = {"name": f"k{number}", **self.dice.choice(queues), "job": self._job(is_background)}
        entry["count"] = self.dice.randint(2, 4) if is_background else self.dice.randint(3, 12)
        if is_background:
            entry["background"] = True
        if before and self.chance(0.4):
            entry["waitFor"] = self.dice.choice(before)["name"]
        elif self.chance(0.5):
            entry["startAfter"] = f"{self.dice.randint(1, 4)}s"
        if self.chance(0.3):
            entry["arrivals"] = {"perSecond": self.dice.choice([1, 2, 5])}
        return entry

    def _spec(self, queues):
        scenario = {"name": "soak", "type": "mix", "workloadKind": "Job" if self.chance(0.3) else "Workload"}
        classes = []
        if self.measures_shares:
            scenario |= {"type": "fairShare", "workloadKind": "Workload", "window": "15s"}
            job = {"cpu": 2, "vary": {"duration": {"min": "8s", "max": "15s"}}}
            classes = [{"name": f"k{number}", **queue, "job": dict(job)} for number, queue in enumerate(queues)]
        else:
            for number in range(self.dice.randint(2, 5)):
                classes.append(self._class(number, queues, classes))
        policy = {"stallTimeout": "35s", "apiserverFloor": "1m"}
        return {"timeout": "4m", "policy": policy, "scenarios": [scenario | {"classes": classes}]}
