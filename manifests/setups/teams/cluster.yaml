# Kueue with fair sharing, plain pods and JobSets, on four racks of two nodes.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
clientConnection: {qps: 300, burst: 500}
fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}
integrations: {frameworks: [batch/job, pod, jobset.x-k8s.io/jobset]}
controller:
  groupKindConcurrency: {Job.batch: 5, Pod: 5, JobSet.jobset.x-k8s.io: 5, Workload.kueue.x-k8s.io: 5}
---
apiVersion: kueuebench.io/v1alpha1
kind: Sandbox
spec:
  nodePools:
  - name: cpu
    count: 8
    allocatable: {cpu: 64, memory: 256Gi, nvidia.com/gpu: 4}
    labels: {pool: cpu}
    topology: [{label: example.com/rack, count: 4}]
