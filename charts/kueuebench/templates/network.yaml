apiVersion: v1
kind: Service
metadata:
  {{- include "kueuebench.metadata" (list . "kueuebench" dict) | nindent 2 }}
spec:
  selector:
    {{- include "kueuebench.selector" . | nindent 4 }}
  ports:
  - {name: http, port: 80, targetPort: http}
{{- with .Values.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "kueuebench.metadata" (list $ "kueuebench" dict) | nindent 2 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
  - hosts: [{{ quote .host }}]
    secretName: {{ quote .tlsSecret }}
  {{- end }}
  rules:
  - host: {{ required "ingress.enabled needs ingress.host, such as kueuebench.example.org" .host | quote }}
    http:
      paths:
      {{- /* Downloads and preflight only: not /metrics or the probes. */}}
      - path: /namespaces
        pathType: Prefix
        backend:
          service:
            name: kueuebench
            port: {name: http}
{{- end }}
{{- end }}
{{- with .Values.networkPolicy }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "kueuebench.metadata" (list $ "kueuebench" dict) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "kueuebench.selector" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  ingress:
  - ports:
    - port: {{ include "kueuebench.port" $ }}
    {{- with .ingressFrom }}
    from:
      {{- toYaml . | nindent 6 }}
    {{- end }}
  {{- with .egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
