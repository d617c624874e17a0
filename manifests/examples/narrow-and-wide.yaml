# For the set-up manifests/setups/team: a steady stream of narrow Jobs, and a wide one that needs the whole queue.
apiVersion: kueuebench.io/v1alpha1
kind: BenchmarkRun
metadata: {name: narrow-and-wide}
spec:
  queueName: main
  job: {memory: 1Gi}
  scenarios:
  - name: mixed
    type: mix
    classes:
    - {name: narrow, count: 24, job: {cpu: 1, duration: 1s}, arrivals: {perSecond: 4}}
    # Without the delay, the first Job of each class would race for the empty queue, and the winner would decide the result.
    - {name: wide, count: 2, job: {cpu: 8, duration: 1500ms}, arrivals: {perSecond: 1}, startAfter: 1s}
