{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "kueuebench.metadata" (list . "kueuebench" .Values.alerts.labels) | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboards.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kueuebench.metadata" (list . "kueuebench-dashboard" .Values.dashboards.labels) | nindent 2 }}
data:
  kueuebench.json: {{ .Files.Get "files/grafana.json" | toJson }}
{{- end }}
{{- if .Values.kubeStateMetrics.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kueuebench.metadata" (list . "kueuebench-kube-state-metrics" .Values.kubeStateMetrics.labels) | nindent 2 }}
data:
  config.yaml: {{ .Files.Get "files/kube-state-metrics.yaml" | toJson }}
{{- end }}
