# Two temporary queues that lend to each other, loaded with bare Workloads. Needs the platform's runner.
apiVersion: kueuebench.io/v1alpha1
kind: BenchmarkRun
metadata:
  name: cohort
spec:
  scenarios:
  - name: lending
    type: mix
    workloadKind: Workload
    queues:
    - {name: batch, cohort: lab, quota: {cpu: 10}, borrowingLimit: {cpu: 10}}
    - {name: urgent, cohort: lab, quota: {cpu: 10}, preemption: {reclaimWithinCohort: Any}}
    classes:
    - {name: small, queue: batch, count: 100, job: {cpu: 1, duration: 2s}, arrivals: {perSecond: 10}}
    - {name: large, queue: urgent, count: 5, priority: 100, job: {cpu: 8, duration: 1s}, arrivals: {perSecond: 0.4}}
  thresholds:
  - {className: large, metric: admissionLatency.p95, max: 5s}
