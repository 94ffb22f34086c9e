{{- if .Values.networkPolicy.enabled }}
{{- if not .Values.worker.enabled }}
{{- fail "networkPolicy covers this chart's own Pods; for others, admit the daemon's port in their own policy" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "trtmon.metadata" (list . dict) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "trtmon.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{- toYaml .Values.networkPolicy.from | nindent 8 }}
      ports:
        - port: {{ .Values.sidecar.port }}
    {{- with .Values.worker.ports }}
    - ports:
        {{- range . }}
        - {port: {{ .containerPort }}, protocol: {{ .protocol | default "TCP" }}}
        {{- end }}
    {{- end }}
{{- end }}
