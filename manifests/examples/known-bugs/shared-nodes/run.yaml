apiVersion: kueuebench.io/v1alpha1
kind: BenchmarkRun
metadata: {name: shared-nodes, namespace: platform}
spec:
  scenarios:
  - name: shared-nodes
    type: mix
    workloadKind: Workload
    classes:
    - {name: first, queue: first, count: 1, job: {cpu: 4, duration: 4s}}
    - {name: second, queue: second, count: 1, waitFor: first, job: {cpu: 4, duration: 1s}}
