{{- define "trtmon.name" -}}
{{- ternary .Release.Name (printf "%s-trtmon" .Release.Name) (contains "trtmon" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "trtmon.selector" -}}
app.kubernetes.io/name: trtmon
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes (list context extraLabels). */}}
{{- define "trtmon.metadata" -}}
{{- $root := first . -}}
name: {{ include "trtmon.name" $root }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- merge (include "trtmon.selector" $root | fromYaml) (last .) | toYaml | nindent 2 }}
{{- end -}}

{{- define "trtmon.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}
