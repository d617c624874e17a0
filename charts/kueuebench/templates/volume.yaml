{{- if not .Values.persistence.existingClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: kueuebench-artifacts
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kueuebench.selector" . | nindent 4 }}
  annotations:
    {{- (.Files.Get "files/package.yaml" | fromYaml).keep | toYaml | nindent 4 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ toJson .Values.persistence.size }}
{{- end }}
