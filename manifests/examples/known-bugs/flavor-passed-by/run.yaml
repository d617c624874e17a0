apiVersion: kueuebench.io/v1alpha1
kind: BenchmarkRun
metadata: {name: flavor-passed-by, namespace: platform}
spec:
  scenarios:
  - name: flavor-passed-by
    type: mix
    workloadKind: Workload
    classes:
    - name: borrower
      queue: neighbour
      count: 1
      background: true
      job: {cpu: 4, duration: 35s, nodeSelector: {pool: reserved}}
    - {name: team, queue: team, count: 2, waitFor: borrower, job: {cpu: 1, duration: 1s}}
