# The demo, with Prometheus and Grafana: docker compose -f deploy/compose.yaml up --build
name: trtmon

services:
  trtmon:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [demo, --listen, "0.0.0.0:10940"]
    ports: ["127.0.0.1:10940:10940"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro"]

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/trtmon.json
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/trtmon.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/trtmon.yaml:ro
      - ./grafana/alerts.yaml:/etc/grafana/provisioning/alerting/trtmon.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/trtmon.json:ro
