apiVersion: kueuebench.io/v1alpha1
kind: BenchmarkRun
metadata: {name: excluded-resource, namespace: platform}
spec:
  scenarios:
  - name: excluded-resource
    type: mix
    workloadKind: Workload
    classes:
    - {name: networked, queue: networked, count: 2, job: {cpu: 1, extendedResources: {example.com/nic: 1}, duration: 3s}}
