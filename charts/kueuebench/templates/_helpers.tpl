{{/* Names are fixed: a cluster has one operator, and tenants' bindings name its roles. */}}
{{- define "kueuebench.selector" -}}
app.kubernetes.io/name: kueuebench
{{- end }}

{{- define "kueuebench.labels" -}}
{{ include "kueuebench.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The metadata of a namespaced object, from (list $ NAME MORE_LABELS). */}}
{{- define "kueuebench.metadata" -}}
{{- $root := index . 0 -}}
name: {{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- merge (include "kueuebench.labels" $root | fromYaml) (index . 2 | default dict) | toYaml | nindent 2 }}
{{- end }}

{{- define "kueuebench.port" -}}8080{{- end }}

{{- define "kueuebench.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}
