# 2,000 nodes in 100 racks. Two teams share them, with every feature on that a check looks at.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
clientConnection: {qps: 1000, burst: 1000}
fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}
waitForPodsReady: {timeout: 10m}
controller:
  groupKindConcurrency: {Job.batch: 5, Workload.kueue.x-k8s.io: 5}
---
apiVersion: kueuebench.io/v1alpha1
kind: Sandbox
spec:
  nodePools:
  - name: east
    count: 1000
    allocatable: {cpu: 64, nvidia.com/gpu: 8}
    labels: {pool: east}
    topology: [{label: example.com/block, count: 5}, {label: example.com/rack, count: 10}]
  - name: west
    count: 1000
    allocatable: {cpu: 64, nvidia.com/gpu: 8}
    labels: {pool: west}
    topology: [{label: example.com/block, count: 5}, {label: example.com/rack, count: 10}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata: {name: racks}
spec:
  levels: [{nodeLabel: example.com/block}, {nodeLabel: example.com/rack}, {nodeLabel: kubernetes.io/hostname}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: east}
spec: {nodeLabels: {pool: east}, topologyName: racks}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: west}
spec: {nodeLabels: {pool: west}, topologyName: racks}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata: {name: budget}
spec: {controllerName: example.com/budget}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata: {name: urgent}
value: 100
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: research}
spec:
  cohortName: fleet
  namespaceSelector: {}
  queueingStrategy: StrictFIFO
  preemption: {withinClusterQueue: LowerPriority}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - {name: east, resources: [{name: nvidia.com/gpu, nominalQuota: 6400}]}
    - {name: west, resources: [{name: nvidia.com/gpu, nominalQuota: 6400}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: product}
spec:
  cohortName: fleet
  namespaceSelector: {}
  admissionChecksStrategy: {admissionChecks: [{name: budget}]}
  preemption: {reclaimWithinCohort: Any}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - {name: east, resources: [{name: nvidia.com/gpu, nominalQuota: 1600}]}
    - {name: west, resources: [{name: nvidia.com/gpu, nominalQuota: 1600}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: research, namespace: platform}
spec: {clusterQueue: research}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: product, namespace: platform}
spec: {clusterQueue: product}
