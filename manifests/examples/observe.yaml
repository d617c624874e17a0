# How long do users wait? This run sends nothing, and records this namespace and those that allow it.
apiVersion: kueuebench.io/v1alpha1
kind: BenchmarkRun
metadata: {name: observe}
spec:
  scenarios:
  - {name: users, type: observe, window: 1m}
