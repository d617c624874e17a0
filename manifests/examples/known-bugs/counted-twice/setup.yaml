# After the autoscaler's check, Kueue places the Job in a second pass. That counts its memory against the quota again,
# so a Job that takes over half of the quota is never admitted.
apiVersion: kueuebench.io/v1alpha1
kind: Sandbox
spec:
  nodePools:
  - name: scaled
    count: 1
    allocatable: {cpu: 8, memory: 8Gi}
    labels: {pool: scaled}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata: {name: scaled}
spec:
  levels: [{nodeLabel: kubernetes.io/hostname}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: scaled}
spec: {nodeLabels: {pool: scaled}, topologyName: scaled}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata: {name: autoscaler}
spec: {controllerName: kueue.x-k8s.io/provisioning-request}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: scaled}
spec:
  namespaceSelector: {}
  admissionChecksStrategy: {admissionChecks: [{name: autoscaler}]}
  resourceGroups:
  - coveredResources: [cpu, memory]
    flavors:
    - {name: scaled, resources: [{name: cpu, nominalQuota: 4}, {name: memory, nominalQuota: 4Gi}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: scaled, namespace: platform}
spec: {clusterQueue: scaled}
