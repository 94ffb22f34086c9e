{{- /* Helm reads every number as a float, and a count written as 7.0 would be refused. */}}
{{- define "trtmon.restoreIntegers" }}
  {{- range $key, $value := . }}
    {{- if kindIs "map" $value }}
      {{- include "trtmon.restoreIntegers" $value }}
    {{- else if and (kindIs "float64" $value) (eq (floor $value) $value) }}
      {{- $_ := set $ $key (int64 $value) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- with deepCopy .Values.sidecar.config }}
{{- include "trtmon.restoreIntegers" . }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "trtmon.metadata" (list $ dict) | nindent 2 }}
data:
  trtmon.toml: {{ toToml . | quote }}
{{- end }}
