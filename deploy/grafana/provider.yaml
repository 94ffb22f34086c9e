apiVersion: 1
providers:
  - name: trtmon
    folder: trtmon
    options:
      path: /etc/grafana/dashboards
