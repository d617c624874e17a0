# The local-safe profile: 2, 4 and 8 small Jobs, with and without Kueue.
apiVersion: kueuebench.io/v1alpha1
kind: BenchmarkRun
metadata:
  name: minimal
spec:
  queueName: bench
