{{- if .Values.dashboard.enabled }}
{{- $metadata := include "trtmon.metadata" (list . .Values.dashboard.labels) | fromYaml }}
apiVersion: v1
kind: ConfigMap
metadata: {{- set $metadata "name" (printf "%s-dashboard" $metadata.name) | toYaml | nindent 2 }}
data:
  trtmon.json: | {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
