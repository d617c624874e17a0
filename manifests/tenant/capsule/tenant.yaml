# A Capsule tenant that can run benchmarks in all its namespaces. It needs ../common.yaml.
---
apiVersion: capsule.clastix.io/v1beta2
kind: Tenant
metadata:
  name: astro
  labels:
    kueuebench.io/tenant: astro
spec:
  owners:
  - {kind: Group, name: astro-admins}
  additionalRoleBindings:
  - clusterRoleName: kueuebench-runner
    subjects:
    # A subject with no namespace is the ServiceAccount in each RoleBinding's namespace.
    - {kind: ServiceAccount, name: benchmark-runner}
---
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalTenantResource
metadata:
  name: kueuebench-astro
spec:
  tenantSelector:
    matchLabels:
      kueuebench.io/tenant: astro
  resyncPeriod: 60s
  resources:
  - rawItems:
    - apiVersion: v1
      kind: ServiceAccount
      metadata:
        name: benchmark-runner
      automountServiceAccountToken: false
    - apiVersion: kueue.x-k8s.io/v1beta2
      kind: LocalQueue
      metadata:
        name: bench
      spec:
        clusterQueue: bench-tenant-astro
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: bench-tenant-astro
spec:
  namespaceSelector:
    matchLabels:
      capsule.clastix.io/tenant: astro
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
