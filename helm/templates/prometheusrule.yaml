{{- $options := .Values.prometheusRule }}
{{- if $options.enabled }}
{{- $group := first (.Files.Get "files/rules.yaml" | fromYaml).groups }}
{{- $rules := list }}
{{- $unknown := $options.disabled }}
{{- range $group.rules }}
  {{- $unknown = without $unknown .alert }}
  {{- $_ := set .labels "severity" (get $options.severities .labels.severity) }}
  {{- if $options.runbookUrl }}
    {{- $_ := set .annotations "runbook_url" (printf "%s#%s" $options.runbookUrl (lower .alert)) }}
  {{- end }}
  {{- if not (has .alert $options.disabled) }}{{ $rules = append $rules . }}{{ end }}
{{- end }}
{{- with $unknown }}{{ fail (printf "prometheusRule.disabled names no alert of docs/alerts.md: %s" (join ", " .)) }}{{ end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "trtmon.metadata" (list . $options.labels) | nindent 2 }}
spec:
  groups: {{- list (set $group "rules" $rules) | toYaml | nindent 4 }}
{{- end }}
