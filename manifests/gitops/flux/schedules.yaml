# Keeps the schedules in the folder `benchmarks` of your repository applied to one namespace.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: benchmarks
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./benchmarks
  targetNamespace: team-a
  interval: 10m
  prune: true
  wait: true
  timeout: 2m
