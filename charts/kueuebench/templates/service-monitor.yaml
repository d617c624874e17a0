{{- if .Values.serviceMonitor.enabled }}
{{- /* The scrape is plain HTTP, so it carries a token that is good for nothing else, not Prometheus's own. */}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kueuebench.metadata" (list . "kueuebench-metrics-reader" dict) | nindent 2 }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  {{- include "kueuebench.metadata" (list . "kueuebench-metrics-reader" dict) | nindent 2 }}
  annotations:
    kubernetes.io/service-account.name: kueuebench-metrics-reader
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueuebench-metrics-reader
  labels:
    {{- include "kueuebench.labels" . | nindent 4 }}
rules:
- nonResourceURLs: [/metrics]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kueuebench-metrics-reader
  labels:
    {{- include "kueuebench.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kueuebench-metrics-reader}
subjects:
- {kind: ServiceAccount, name: kueuebench-metrics-reader, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "kueuebench.metadata" (list . "kueuebench" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "kueuebench.selector" . | nindent 6 }}
  endpoints:
  - port: http
    path: /metrics
    interval: {{ .Values.serviceMonitor.interval }}
    {{- /* The label `namespace` is the run's, not the operator's. */}}
    honorLabels: true
    authorization:
      credentials: {name: kueuebench-metrics-reader, key: token}
{{- end }}
