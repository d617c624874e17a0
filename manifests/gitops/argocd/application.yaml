# Keeps the schedules in the folder `benchmarks` of your repository applied to one namespace.
# Their runs carry no tracking label or annotation, so Argo CD shows them as children and never prunes them.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: benchmarks
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.org/platform/clusters.git
    targetRevision: main
    path: benchmarks
  destination:
    server: https://kubernetes.default.svc
    namespace: team-a
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [ServerSideApply=true]
