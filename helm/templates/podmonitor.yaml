{{- $monitor := .Values.podMonitor }}
{{- if $monitor.enabled }}
{{- if not (or .Values.worker.enabled $monitor.selector) }}
{{- fail "with no worker in this release, podMonitor.selector must give the labels of the Pods to scrape" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "trtmon.metadata" (list . $monitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- $monitor.selector | default (include "trtmon.selector" . | fromYaml) | toYaml | nindent 6 }}
  podTargetLabels: {{ toJson $monitor.podTargetLabels }}
  {{- $endpoint := merge (dict "port" "trtmon" "scheme" (ternary "https" "http" .Values.sidecar.tls)) $monitor.endpoint }}
  {{- /* TrtmonDown knows its targets by their job. */}}
  {{- $job := dict "action" "replace" "targetLabel" "job" "replacement" "trtmon" }}
  {{- $_ := set $endpoint "relabelings" (prepend ($endpoint.relabelings | default list) $job) }}
  podMetricsEndpoints: {{- list $endpoint | toYaml | nindent 4 }}
{{- end }}
