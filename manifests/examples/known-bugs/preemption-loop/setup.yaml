# The owner needs two borrowers to leave, and they stop at different times. The first to stop is admitted again before
# the second has gone, since the owner must borrow memory and so counts for less.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}
# Spaces Kueue's writes out, so that the fault of lost-eviction does not end the loop.
clientConnection: {qps: 20, burst: 1}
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
  cohortName: loop
  preemption: {reclaimWithinCohort: Any}
  resourceGroups:
  - coveredResources: [cpu, memory]
    flavors:
    - {name: plain, resources: [{name: cpu, nominalQuota: 10}, {name: memory, nominalQuota: 0}]}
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
  cohortName: loop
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
