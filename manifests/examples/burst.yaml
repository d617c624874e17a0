# For the set-up manifests/setups/team: more writes per second than Kueue may make at a client QPS of 50.
apiVersion: kueuebench.io/v1alpha1
kind: BenchmarkRun
metadata: {name: burst}
spec:
  queueName: main
  job: {cpu: 10m, memory: 16Mi, duration: 100ms}
  scenarios:
  - {name: burst, type: control, counts: [400], workloadKind: Workload, arrivals: {perSecond: 50}}
