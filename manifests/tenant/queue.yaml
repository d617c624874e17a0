# A small queue for one namespace's benchmarks. It is in no cohort, so a run can fill it and preempt within it
# without touching other work. The placeholder in capitals must be replaced:
#   sed s/NAMESPACE/my-team/ manifests/tenant/*.yaml | kubectl apply -n my-team -f -
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: bench-NAMESPACE
spec:
  namespaceSelector:
    matchLabels:
      kubernetes.io/metadata.name: "NAMESPACE"
  preemption:
    withinClusterQueue: LowerPriority
  resourceGroups:
  - coveredResources: [cpu, memory, ephemeral-storage]
    flavors:
    - name: kueuebench
      resources:
      - {name: cpu, nominalQuota: 4}
      - {name: memory, nominalQuota: 16Gi}
      - {name: ephemeral-storage, nominalQuota: 16Gi}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: bench
spec:
  clusterQueue: bench-NAMESPACE
