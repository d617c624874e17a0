apiVersion: kueuebench.io/v1alpha1
kind: BenchmarkRun
metadata: {name: crash-without-cohort, namespace: platform}
spec:
  policy: {stallTimeout: 15s}
  scenarios:
  - name: crash-without-cohort
    type: mix
    workloadKind: Workload
    classes:
    - {name: low, queue: alone, count: 1, priority: 1, job: {cpu: 1, duration: 5s}}
    - {name: high, queue: alone, count: 1, priority: 3, waitFor: low, job: {cpu: 2, duration: 5s}}
    - {name: middle, queue: alone, count: 1, priority: 2, waitFor: high, job: {cpu: 3, duration: 1s}}
