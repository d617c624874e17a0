# What placement rules cost the scheduler, and how long a gang takes to start.
apiVersion: kueuebench.io/v1alpha1
kind: BenchmarkRun
metadata:
  name: placement
spec:
  queueName: bench
  job: {duration: 5s}
  scenarios:
  - {name: rules, type: affinity, counts: [12], variants: [podAffinity, podAntiAffinity, topologySpread]}
  - {name: gangs, type: gang, counts: [2], job: {pods: 8}}
