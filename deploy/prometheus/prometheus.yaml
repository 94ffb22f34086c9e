# The Compose demo uses this file as it is. On a host, the target is 127.0.0.1:10940.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yaml

scrape_configs:
  - job_name: trtmon # TrtmonDown and TrtmonNotScraped look for a job with "trtmon" in its name
    static_configs:
      - targets: ["trtmon:10940"]
