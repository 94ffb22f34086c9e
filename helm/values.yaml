# trtmon's image. Build it from deploy/Dockerfile, and push it where the cluster can pull it.
image:
  repository: trtmon
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent

# Copy trtmon into the worker's container, and turn it on in every Python process there.
# Set to false if the image has trtmon, and uses `trtmon run` or `trtmon.attach()` itself.
inject: true

# The `workload` label. Empty: the application's own name.
workload: ""

sidecar:
  port: 10940
  # The daemon's settings, with the keys of its config file, such as `stuck_after: 30s`.
  config: {}
  # A Secret with `web-config.yaml` and the files that it names, for TLS and authentication.
  webConfigSecret: ""
  # Whether that file turns TLS on. The liveness probe and the PodMonitor have to know.
  tls: false
  # The requests cover 64 workers in the Pod; the limit leaves room for `trtmon top` beside the daemon.
  # No CPU limit: a throttled daemon would report late.
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 192Mi}
  # The shared volume. Workers use at most half, about 128 KiB each.
  volumeSize: 64Mi
  securityContext:
    runAsNonRoot: true
    runAsUser: 10940
    runAsGroup: 10940
    readOnlyRootFilesystem: true
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}

worker:
  # False leaves out the Deployment: for a parent chart, or a release with only the rules and the dashboard.
  enabled: true
  # Empty: trtmon's simulated workers, which need no GPU.
  image: ""
  # With `inject`, give the command if the image sets PYTHONPATH, which is then kept.
  command: []
  args: []
  env: []
  envFrom: []
  ports: []
  resources: {} # such as limits: {nvidia.com/gpu: 1}
  volumeMounts: []
  startupProbe: {}
  readinessProbe: {}
  livenessProbe: {}
  # Restart the container while one of these gates fails, such as [stuck_call, stale_worker]. Replaces livenessProbe.
  restartOn: []
  # The Python in the worker's image that runs that probe.
  python: python3
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}

replicas: 1
podLabels: {}
podAnnotations: {}
podSecurityContext: {}
imagePullSecrets: []
serviceAccountName: ""
runtimeClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
volumes: []

# These two need the Prometheus Operator's CRDs.
podMonitor:
  enabled: false
  labels: {}
  # The Pods to scrape, by label. Empty: this release's.
  selector: {}
  # Pod labels to copy onto every series, such as the one that marks a canary.
  podTargetLabels: [app.kubernetes.io/version]
  # Merged into the endpoint: interval, tlsConfig, basicAuth and so on.
  endpoint:
    interval: 15s

# The rules cover every daemon that Prometheus scrapes, so turn them on in one release only.
prometheusRule:
  enabled: false
  labels: {}
  # The `severity` label that your Alertmanager routes, such as {page: critical, ticket: warning}.
  severities: {page: page, ticket: ticket, info: info}
  # Alerts to leave out, by name.
  disabled: []
  # Where your copy of docs/alerts.md is served. Adds `runbook_url` to each alert.
  runbookUrl: ""

dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# Admits only `from` to the daemon's port. A policy closes all other ports too, but for those in worker.ports.
networkPolicy:
  enabled: false
  from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
