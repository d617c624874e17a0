# What `make demo` runs: three scenarios on the sandbox's 4-CPU queue.
apiVersion: kueuebench.io/v1alpha1
kind: BenchmarkRun
metadata:
  name: demo
spec:
  queueName: bench
  scenarios:
  - name: sweep
    type: control
    counts: [4, 16]
    compareDirect: true
    job: {duration: 2s}
  - name: deep
    type: backlog
    pressure: 3
    arrivals: {perSecond: 10, pattern: Poisson}
    job: {cpu: 400m, duration: 3s}
  - name: evict
    type: preemption
    priorityClasses: [low, medium, high]
  thresholds:
  - {scenario: sweep, metric: admissionLatency.p95, max: 5s}
