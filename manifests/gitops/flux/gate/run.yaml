# The load of the schedule in manifests/examples/schedule.yaml, judged against that schedule's history.
apiVersion: kueuebench.io/v1alpha1
kind: BenchmarkRun
metadata:
  name: kueue-v0.17.0  # A run happens once. Rename it with every upgrade, or the old verdict opens the gate.
spec:
  queueName: bench
  job: {duration: 2s}
  scenarios:
  - {name: sweep, type: control, counts: [8, 32], repeats: 3}
  baseline: {schedule: nightly, lastPassed: 5}
  timeout: 20m
