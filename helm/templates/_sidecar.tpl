{{/*
The four lists that add trtmon to a Pod: initContainers, volumes, workerEnv and workerMounts.
A parent chart passes .Subcharts.trtmon to each.
*/}}

{{- define "trtmon.initContainers" -}}
{{- $sidecar := .Values.sidecar -}}
{{- if and $sidecar.tls (not $sidecar.webConfigSecret) }}
{{- fail "sidecar.tls needs sidecar.webConfigSecret, the Secret that holds the certificate" }}
{{- end -}}
- name: trtmon-setup
  image: {{ include "trtmon.image" . | quote }}
  imagePullPolicy: {{ .Values.image.pullPolicy }}
  command:
    - python3
    - -c
    - |
      import os, shutil, trtmon
      # Setgid gives every segment the daemon's group, so the Pod needs no fsGroup, whoever the worker is.
      os.makedirs("/run/trtmon/segments", exist_ok=True)
      os.chmod("/run/trtmon/segments", 0o2777)
      shutil.copytree(trtmon.__path__[0], "/run/trtmon/lib/trtmon", dirs_exist_ok=True)
  volumeMounts:
    - {name: trtmon, mountPath: /run/trtmon}
  resources: {{- toYaml $sidecar.resources | nindent 4 }}
  securityContext: {{- toYaml $sidecar.securityContext | nindent 4 }}
- name: trtmon
  image: {{ include "trtmon.image" . | quote }}
  imagePullPolicy: {{ .Values.image.pullPolicy }}
  restartPolicy: Always
  args:
    - serve
    {{- if $sidecar.config }}
    - --config=/run/trtmon-config/trtmon.toml
    {{- end }}
    {{- if $sidecar.webConfigSecret }}
    - --web-config-file=/run/trtmon-web/web-config.yaml
    {{- end }}
  env:
    - {name: TRTMON_DIR, value: /run/trtmon}
    - {name: TRTMON_LISTEN, value: ":{{ $sidecar.port }}"}
  ports:
    - {name: trtmon, containerPort: {{ $sidecar.port }}}
  {{- /* Readiness would count toward the Pod's, and a startup probe would delay the worker. */}}
  livenessProbe:
    httpGet: {path: /-/healthy, port: {{ $sidecar.port }}, scheme: {{ ternary "HTTPS" "HTTP" $sidecar.tls }}}
    initialDelaySeconds: 30
    timeoutSeconds: 5
    failureThreshold: 6
  volumeMounts:
    - {name: trtmon, mountPath: /run/trtmon, subPath: segments}
    {{- if $sidecar.config }}
    - {name: trtmon-config, mountPath: /run/trtmon-config, readOnly: true}
    {{- end }}
    {{- if $sidecar.webConfigSecret }}
    - {name: trtmon-web, mountPath: /run/trtmon-web, readOnly: true}
    {{- end }}
  resources: {{- toYaml $sidecar.resources | nindent 4 }}
  securityContext: {{- toYaml $sidecar.securityContext | nindent 4 }}
{{- end -}}

{{- define "trtmon.volumes" -}}
- name: trtmon
  emptyDir: {medium: Memory, sizeLimit: {{ .Values.sidecar.volumeSize }}}
{{- if .Values.sidecar.config }}
- name: trtmon-config
  configMap: {name: {{ include "trtmon.name" . }}}
{{- end }}
{{- with .Values.sidecar.webConfigSecret }}
- name: trtmon-web
  secret: {secretName: {{ quote . }}}
{{- end }}
{{- end -}}

{{- define "trtmon.boot" -}}
/run/trtmon-lib/trtmon/worker/boot
{{- end -}}

{{- define "trtmon.workerEnv" -}}
- {name: TRTMON_DIR, value: /run/trtmon}
- {name: TRTMON_LISTEN, value: "127.0.0.1:{{ .Values.sidecar.port }}"}
{{- with .Values.workload }}
- {name: TRTMON_WORKLOAD, value: {{ quote . }}}
{{- end }}
{{- if .Values.inject }}
- {name: PYTHONPATH, value: {{ include "trtmon.boot" . }}}
{{- end }}
{{- end -}}

{{- define "trtmon.workerMounts" -}}
- {name: trtmon, mountPath: /run/trtmon, subPath: segments}
- {name: trtmon, mountPath: /run/trtmon-lib, subPath: lib, readOnly: true}
{{- end -}}

{{/* Optional: a liveness probe for the worker, on the gates in worker.restartOn. */}}
{{- define "trtmon.workerProbe" -}}
exec:
  command: {{ concat (list "env" "PYTHONPATH=/run/trtmon-lib" "PYTHONSAFEPATH=1" .Values.worker.python "-m" "trtmon" "probe") .Values.worker.restartOn | toJson }}
{{- /* Longer than the probe's own wait, so that a hung daemon restarts no worker. */}}
timeoutSeconds: 15
periodSeconds: 15
failureThreshold: 2
{{- end -}}
