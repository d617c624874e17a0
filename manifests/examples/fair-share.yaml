# For the set-up manifests/setups/teams. Each team has 4 CPUs, and their weights divide 8 more by 3 to 1.
apiVersion: kueuebench.io/v1alpha1
kind: BenchmarkRun
metadata: {name: fair-share, namespace: platform}
spec:
  job: {cpu: 1, vary: {duration: {min: 5s, max: 10s}}}
  scenarios:
  - name: shares
    type: fairShare
    window: 20s
    classes:
    - {name: vision, namespace: vision, queue: main}
    - {name: speech, namespace: speech, queue: main}
