# For the nodes of manifests/setups/teams. Jobs of varied sizes that each need one rack, on temporary queues in a tree.
apiVersion: kueuebench.io/v1alpha1
kind: BenchmarkRun
metadata: {name: racks, namespace: platform}
spec:
  scenarios:
  - name: racks
    type: mix
    topologies:
    - {name: racks, levels: [{nodeLabel: example.com/rack}, {nodeLabel: kubernetes.io/hostname}]}
    flavors:
    - {name: racked, nodeLabels: {pool: cpu}, topologyName: racks}
    - {name: anywhere}
    cohorts:
    - {name: research, parentName: all, fairSharing: {weight: 2}}
    queues:
    - name: training
      cohortName: research
      resourceGroups:
      - coveredResources: [nvidia.com/gpu]
        flavors:
        - {name: anywhere, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}
        - {name: racked, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}
    - {name: idle, cohortName: all, quota: {nvidia.com/gpu: 16}}
    classes:
    - name: training
      count: 6
      job:
        extendedResources: {nvidia.com/gpu: 2}
        topology: {required: example.com/rack}
        vary:
          pods: {values: [2, 4], weights: [2, 1]}
          duration: {median: 1s, p95: 3s, max: 4s}
