# Lets a namespace run benchmarks. With the other files here, as a cluster admin:
#   sed s/NAMESPACE/my-team/ manifests/tenant/*.yaml | kubectl apply -n my-team -f -
# Alone, to benchmark a LocalQueue that the namespace already has:
#   kubectl apply -n my-team -f manifests/tenant/runner.yaml
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: benchmark-runner
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: benchmark-runner
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kueuebench-runner
subjects:
# A subject with no namespace is the ServiceAccount in the RoleBinding's namespace.
- kind: ServiceAccount
  name: benchmark-runner
