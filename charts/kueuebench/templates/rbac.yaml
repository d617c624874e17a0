{{- $package := .Files.Get "files/package.yaml" | fromYaml }}
{{- $labels := include "kueuebench.labels" . | fromYaml }}
{{- $operator := list (dict "kind" "ServiceAccount" "name" "kueuebench" "namespace" .Release.Namespace) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kueuebench.metadata" (list . "kueuebench" dict) | nindent 2 }}
{{- range $package.clusterRoles }}
{{- $aggregation := ternary (.metadata.labels | default dict) dict $.Values.rbac.aggregate }}
{{- $_ := set .metadata "labels" (merge dict $labels $aggregation) }}
---
{{ toYaml . }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kueuebench-operator
  labels:
    {{- toYaml $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kueuebench-operator}
subjects:
  {{- toYaml $operator | nindent 2 }}
---
{{- /* Kueue's metrics port cannot always be verified, so it gets a token that is good for nothing else. */}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kueuebench.metadata" (list . "kueuebench-scraper" dict) | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kueuebench-scraper
  labels:
    {{- toYaml $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kueuebench-scraper}
subjects:
- {kind: ServiceAccount, name: kueuebench-scraper, namespace: {{ .Release.Namespace | quote }}}

{{- $settings := .Values.settings | default dict }}
{{- $kueueRules := $package.kueueRules }}
{{- range append (values ($settings.namespaces | default dict)) $settings.limits }}
{{- if and . .kueueLogs }}
{{- $kueueRules = $package.kueueRulesWithLogs }}
{{- end }}
{{- end }}
{{- $kueueNamespace := ($settings.kueue).namespace | default $package.kueueNamespace }}
{{- range list
  (dict "name" "kueuebench-lease" "namespace" .Release.Namespace "rules" $package.leaseRules "subjects" $operator)
  (dict "name" "kueuebench-kueue-reader" "namespace" $kueueNamespace "rules" $kueueRules "subjects" $operator)
  (dict "name" "kueuebench-download" "namespace" .Release.Namespace "rules" $package.downloadRules "subjects" .Values.rbac.downloadSubjects)
}}
{{- if .subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .name }}
  namespace: {{ .namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
rules:
  {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .name }}
  namespace: {{ .namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .name }}}
subjects:
  {{- toYaml .subjects | nindent 2 }}
{{- end }}
{{- end }}
