# Every night, fail if Kueue is slower than in the last five runs that passed.
apiVersion: kueuebench.io/v1alpha1
kind: BenchmarkSchedule
metadata:
  name: nightly
spec:
  schedule: "30 2 * * *"
  timeZone: Europe/Berlin
  startingDeadlineSeconds: 3600
  runTemplate:
    spec:
      queueName: bench
      job: {duration: 2s}
      scenarios:
      - {name: sweep, type: control, counts: [8, 32], repeats: 3}
      baseline: {lastPassed: 5}
