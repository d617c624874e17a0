{{- $listen := dict "host" "0.0.0.0" "port" (include "kueuebench.port" . | int) }}
{{- $own := dict "artifactsDir" "/var/lib/kueuebench" "leaseNamespace" .Release.Namespace "listen" $listen }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kueuebench.metadata" (list . "kueuebench" dict) | nindent 2 }}
data:
  settings.yaml: |
    {{- merge $own (.Values.settings | default dict) | toYaml | nindent 4 }}
