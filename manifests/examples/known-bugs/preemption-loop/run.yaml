apiVersion: kueuebench.io/v1alpha1
kind: BenchmarkRun
metadata: {name: preemption-loop, namespace: platform}
spec:
  scenarios:
  - name: preemption-loop
    type: mix
    workloadKind: Workload
    classes:
    - {name: quick, queue: borrowers, count: 1, background: true, job: {cpu: 1, memory: 0, duration: 1m, stopDelay: 1s}}
    - {name: slow, queue: borrowers, count: 1, background: true, job: {cpu: 1, memory: 0, duration: 1m, stopDelay: 9s}}
    - {name: owner, queue: owner, count: 1, waitFor: slow, startAfter: 1s, job: {cpu: 10, memory: 10Gi, duration: 5s}}
    # The loop would never end. This Job never fits, and blocks the borrowers' queue so that the run can finish.
    - {name: stopper, queue: borrowers, count: 1, background: true, priority: 1, startAfter: 12s, job: {cpu: 99, memory: 0}}
