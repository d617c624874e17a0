{{- /* The operator writes the spec. The Lease is in the chart so that uninstalling removes it. */}}
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "kueuebench.metadata" (list . "kueuebench" dict) | nindent 2 }}
