# Borrowers that have just been admitted are preempted at once. If the admission is written after the eviction, it erases
# that, and Kueue waits for the victim for as long as it runs. It is a race, so there are many tries.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}
clientConnection: {qps: 1000, burst: 1000}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: plain}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: owner}
spec:
  namespaceSelector: {}
  cohortName: race
  preemption: {reclaimWithinCohort: Any}
  resourceGroups:
  - coveredResources: [cpu, memory]
    flavors:
    - {name: plain, resources: [{name: cpu, nominalQuota: 20}, {name: memory, nominalQuota: 0}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: owner, namespace: platform}
spec: {clusterQueue: owner}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: borrowers}
spec:
  namespaceSelector: {}
  cohortName: race
  queueingStrategy: StrictFIFO
  resourceGroups:
  - coveredResources: [cpu, memory]
    flavors:
    - {name: plain, resources: [{name: cpu, nominalQuota: 0}, {name: memory, nominalQuota: 10Gi}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: borrowers, namespace: platform}
spec: {clusterQueue: borrowers}
