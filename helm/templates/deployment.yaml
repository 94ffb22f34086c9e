{{- if .Values.worker.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "trtmon.metadata" (list . dict) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "trtmon.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "trtmon.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- $own := dict "kubectl.kubernetes.io/default-container" "worker" "checksum/trtmon-config" (toJson .Values.sidecar.config | sha256sum) }}
      annotations: {{- merge dict .Values.podAnnotations $own | toYaml | nindent 8 }}
    spec:
      {{- $pod := pick .Values "imagePullSecrets" "serviceAccountName" "runtimeClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- include "trtmon.given" (set $pod "securityContext" .Values.podSecurityContext) | indent 6 }}
      automountServiceAccountToken: {{ not (empty .Values.serviceAccountName) }}
      initContainers: {{- include "trtmon.initContainers" . | nindent 8 }}
      containers:
        - {{- include "trtmon.worker" . | nindent 10 }}
      volumes: {{- concat (include "trtmon.volumes" . | fromYamlArray) .Values.volumes | toYaml | nindent 8 }}
{{- end }}
