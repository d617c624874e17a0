apiVersion: kueuebench.io/v1alpha1
kind: BenchmarkRun
metadata: {name: strict-sibling, namespace: platform}
spec:
  scenarios:
  - name: strict-sibling
    type: fairShare
    workloadKind: Workload
    window: 30s
    queues:
    - {name: strict, cohort: both, quota: {cpu: 4}, strategy: StrictFIFO}
    - {name: best-effort, cohort: both, quota: {cpu: 4}, strategy: BestEffortFIFO}
    classes:
    - {name: strict, queue: strict, job: {cpu: 1, vary: {duration: {min: 8s, max: 20s}}}}
    - {name: best-effort, queue: best-effort, job: {cpu: 1, vary: {duration: {min: 8s, max: 20s}}}}
