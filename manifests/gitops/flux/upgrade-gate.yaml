# A new Kueue reaches production only after a run on staging has passed.
# One commit changes the version under ./kueue and the run's name in ./gate/run.yaml. All three read the same source,
# so each waits until the one before it is ready at that very commit.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: kueue-staging
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./kueue
  kubeConfig:
    secretRef: {name: staging-kubeconfig}
  interval: 10m
  prune: true
  wait: true
  timeout: 10m
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: kueue-gate
  namespace: flux-system
spec:
  dependsOn:
  - name: kueue-staging
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./gate
  kubeConfig:
    secretRef: {name: staging-kubeconfig}
  targetNamespace: team-a
  interval: 10m
  prune: true
  wait: true
  # Longer than the run's own timeout. Leave `force` off: it would delete a run whose spec was edited, with its results.
  timeout: 30m
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: kueue-production
  namespace: flux-system
spec:
  dependsOn:
  - name: kueue-gate
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./kueue
  interval: 10m
  prune: true
  wait: true
  timeout: 10m
