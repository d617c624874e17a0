# One of each per cluster, used by every benchmark queue. Keep them when you remove a tenant.
# The priorities are below the default of 0, so naming one puts nobody ahead of real work.
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: kueuebench
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata:
  name: bench-low
value: -30
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata:
  name: bench-medium
value: -20
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata:
  name: bench-high
value: -10
