{{/* The worker's container in this chart's own Deployment. */}}
{{- define "trtmon.worker" -}}
{{- $worker := .Values.worker -}}
{{- $container := pick $worker "image" "command" "args" "envFrom" "ports" "resources" "startupProbe" "readinessProbe" "livenessProbe" "securityContext" -}}
{{- $inject := and .Values.inject (not (empty $worker.image)) -}}

{{- if not $worker.image }}
  {{- if or $worker.command $worker.args }}{{ fail "worker.command and worker.args need worker.image" }}{{ end }}
  {{- $_ := merge $container (dict "image" (include "trtmon.image" .) "imagePullPolicy" .Values.image.pullPolicy "args" (list "demo" "--workers-only")) }}
{{- end }}

{{- /* A variable in the Pod would hide the image's own PYTHONPATH. A shell in front of the command can extend it. */}}
{{- $byShell := and $inject (not (empty $worker.command)) }}
{{- if $byShell }}
  {{- $script := printf "export PYTHONPATH=%s${PYTHONPATH:+:$PYTHONPATH}; exec \"$@\"" (include "trtmon.boot" .) }}
  {{- $_ := set $container "command" (concat (list "sh" "-c" $script "trtmon") $worker.command) }}
{{- end }}
{{- $byVariable := and $inject (not $byShell) }}

{{- $env := list }}
{{- $given := dict }}
{{- range $worker.env }}
  {{- $_ := set $given .name true }}
  {{- if and $byVariable (eq .name "PYTHONPATH") }}
    {{- $own := required "PYTHONPATH in worker.env needs a plain value, or set worker.command" .value }}
    {{- $env = append $env (dict "name" .name "value" (printf "%s:%s" (include "trtmon.boot" $) $own)) }}
  {{- else }}
    {{- $env = append $env . }}
  {{- end }}
{{- end }}
{{- range include "trtmon.workerEnv" . | fromYamlArray }}
  {{- if and (not (hasKey $given .name)) (or $byVariable (ne .name "PYTHONPATH")) }}
    {{- $env = append $env . }}
  {{- end }}
{{- end }}
{{- $_ := set $container "env" $env }}
{{- $_ := set $container "volumeMounts" (concat (include "trtmon.workerMounts" . | fromYamlArray) $worker.volumeMounts) }}

{{- if $worker.restartOn }}
  {{- if $worker.livenessProbe }}{{ fail "a container has one liveness probe: set worker.restartOn or worker.livenessProbe" }}{{ end }}
  {{- $_ := set $container "livenessProbe" (include "trtmon.workerProbe" . | fromYaml) }}
{{- end -}}

name: worker
{{- include "trtmon.given" $container }}
{{- end -}}

{{/* The entries of a map that are not empty. */}}
{{- define "trtmon.given" -}}
{{- range $key, $value := . }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end -}}
