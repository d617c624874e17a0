{{- /* The operator writes the spec. It is here so that it goes with the release. */}}
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "kueuebench.metadata" (list . "kueuebench" dict) | nindent 2 }}
