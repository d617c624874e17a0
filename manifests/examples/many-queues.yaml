# For the set-up manifests/setups/team. Kueue writes the status of each queue that a Workload passes through, so even
# a low rate into many queues needs more than 50 requests a second. The load is light enough for a small machine.
apiVersion: kueuebench.io/v1alpha1
kind: BenchmarkRun
metadata: {name: many-queues}
spec:
  job: {cpu: 100m, duration: 1s}
  scenarios:
  - name: trickle
    type: mix
    workloadKind: Workload
    classes:
    - name: small
      count: 10
      arrivals: {perSecond: 0.6, pattern: Poisson}
      queues: [a, b, c, d, e, f, g, h, i, j, k, l, m, "n", o, p, q, r, s, t, u, v, w, x]
    queues:
    - {name: a, quota: {cpu: 4}}
    - {name: b, quota: {cpu: 4}}
    - {name: c, quota: {cpu: 4}}
    - {name: d, quota: {cpu: 4}}
    - {name: e, quota: {cpu: 4}}
    - {name: f, quota: {cpu: 4}}
    - {name: g, quota: {cpu: 4}}
    - {name: h, quota: {cpu: 4}}
    - {name: i, quota: {cpu: 4}}
    - {name: j, quota: {cpu: 4}}
    - {name: k, quota: {cpu: 4}}
    - {name: l, quota: {cpu: 4}}
    - {name: m, quota: {cpu: 4}}
    - {name: "n", quota: {cpu: 4}}
    - {name: o, quota: {cpu: 4}}
    - {name: p, quota: {cpu: 4}}
    - {name: q, quota: {cpu: 4}}
    - {name: r, quota: {cpu: 4}}
    - {name: s, quota: {cpu: 4}}
    - {name: t, quota: {cpu: 4}}
    - {name: u, quota: {cpu: 4}}
    - {name: v, quota: {cpu: 4}}
    - {name: w, quota: {cpu: 4}}
    - {name: x, quota: {cpu: 4}}
