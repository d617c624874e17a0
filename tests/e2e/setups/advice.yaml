# For test_advice.py, whose other queues are temporary.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
clientConnection: {qps: 1000, burst: 1000}
resources:
  excludeResourcePrefixes: [example.com/]
  transformations:
  - {input: nvidia.com/gpu, strategy: Replace, outputs: {accounting.example/credits: 10}}
---
apiVersion: kueuebench.io/v1alpha1
kind: Sandbox
spec:
  nodePools:
  - {name: large, count: 2, allocatable: {cpu: 500, memory: 1Ti, nvidia.com/gpu: 8, example.com/nic: 8}, labels: {pool: large}}
  - {name: two, count: 2, allocatable: {cpu: 3}, labels: {pool: two}, topology: [{label: example.com/rack, count: 2}]}
  - {name: tight, count: 1, allocatable: {cpu: 1}, labels: {pool: tight}}
  - {name: full, count: 1, allocatable: {cpu: 1}, labels: {pool: full}}
  # Those of manifests/examples/known-bugs, as a later Sandbox replaces an earlier one.
  - {name: shared, count: 1, allocatable: {cpu: 4}, labels: {pool: shared}}
  - {name: networked, count: 1, allocatable: {cpu: 8, example.com/nic: 1}, labels: {pool: networked}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: large}
spec: {nodeLabels: {pool: large}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: scaled}
spec: {nodeLabels: {pool: scaled}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata: {name: slow, annotations: {kueuebench.io/stand-in-delay: 4s}}
spec: {controllerName: example.com/slow}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: checked}
spec:
  namespaceSelector: {}
  admissionChecksStrategy: {admissionChecks: [{name: slow}]}
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - {name: large, resources: [{name: cpu, nominalQuota: 2}]}
    - {name: scaled, resources: [{name: cpu, nominalQuota: 0}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: checked, namespace: platform}
spec: {clusterQueue: checked}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata: {name: high}
value: 100
