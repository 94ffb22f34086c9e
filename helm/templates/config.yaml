{{- with .Values.sidecar.config }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "trtmon.metadata" (list $ dict) | nindent 2 }}
data:
  trtmon.toml: {{ toToml . | quote }}
{{- end }}
