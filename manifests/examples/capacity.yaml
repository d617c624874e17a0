# The highest arrival rate at which 95% of Jobs are admitted within 2 s.
apiVersion: kueuebench.io/v1alpha1
kind: BenchmarkRun
metadata:
  name: capacity
spec:
  queueName: bench
  scenarios:
  - name: rate
    type: capacity
    job: {cpu: 500m, duration: 1s}
    search: {minPerSecond: 1, window: 15s}
  thresholds:
  - {scenario: rate, metric: admissionLatency.p95, max: 2s}
