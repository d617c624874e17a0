# A resource that is left out of the quota is also left out of topology, so the node's one device is given to two Jobs.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
resources: {excludeResourcePrefixes: [example.com/]}
---
apiVersion: kueuebench.io/v1alpha1
kind: Sandbox
spec:
  nodePools:
  - name: networked
    count: 1
    allocatable: {cpu: 8, example.com/nic: 1}
    labels: {pool: networked}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata: {name: networked}
spec:
  levels: [{nodeLabel: kubernetes.io/hostname}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: networked}
spec: {nodeLabels: {pool: networked}, topologyName: networked}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: networked}
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - {name: networked, resources: [{name: cpu, nominalQuota: 8}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: networked, namespace: platform}
spec: {clusterQueue: networked}
