apiVersion: kueuebench.io/v1alpha1
kind: BenchmarkRun
metadata: {name: counted-twice, namespace: platform}
spec:
  policy: {stallTimeout: 35s}
  scenarios:
  - name: counted-twice
    type: mix
    workloadKind: Workload
    classes:
    - {name: scaled, queue: scaled, count: 1, job: {cpu: 3, memory: 3Gi, duration: 1s}}
