# For the set-up manifests/setups/teams. Does vision get its quota back from speech within a minute?
apiVersion: kueuebench.io/v1alpha1
kind: BenchmarkRun
metadata: {name: reclaim, namespace: platform}
spec:
  job: {cpu: 2}
  scenarios:
  - name: back
    type: reclaim
    classes:
    - {name: speech, namespace: speech, queue: main}
    - {name: vision, namespace: vision, queue: main}
  thresholds:
  - {className: vision, metric: startLatency.max, max: 60s}
