apiVersion: kueuebench.io/v1alpha1
kind: BenchmarkRun
metadata: {name: lost-eviction, namespace: platform}
spec:
  scenarios:
  - name: lost-eviction
    type: mix
    workloadKind: Workload
    classes:
    - {name: borrowers, queue: borrowers, count: 20, background: true, job: {cpu: 1, memory: 0, duration: 50s, stopDelay: 500ms}}
    - {name: owner, queue: owner, count: 1, waitFor: borrowers, job: {cpu: 20, memory: 10Gi, duration: 1s}}
    # This Job never fits. It blocks the borrowers' queue, which ends the tries.
    - {name: stopper, queue: borrowers, count: 1, background: true, priority: 1, startAfter: 10s, job: {cpu: 99, memory: 0}}
