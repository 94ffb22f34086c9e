# promtool test rules deploy/prometheus/rules.test.yaml
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: stuck_call alerts while it fails, and only then
    interval: 1m
    input_series:
      - {series: 'trtmon_gate_failing{pod="p", workload="w", worker="0", gate="stuck_call"}', values: 0 0 stale _ 0}
      - {series: 'trtmon_gate_failing{pod="p", workload="w", worker="0", gate="stuck_call", subject="infer"}', values: _ _ 1 1 stale}
    alert_rule_test:
      - {alertname: TrtmonStuckCall, eval_time: 1m, exp_alerts: []}
      - alertname: TrtmonStuckCall
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: page, pod: p, workload: w, worker: "0", gate: stuck_call, subject: infer}
            exp_annotations:
              summary: "Worker 0 of w on p is stuck in infer"
              runbook: docs/alerts.md#trtmonstuckcall
      - {alertname: TrtmonStuckCall, eval_time: 4m, exp_alerts: []}

  - name: stale_worker alerts while it fails, and only then
    interval: 1m
    input_series:
      - {series: 'trtmon_gate_failing{pod="p", workload="w", worker="0", gate="stale_worker"}', values: 0 0 stale _ 0}
      - {series: 'trtmon_gate_failing{pod="p", workload="w", worker="0", gate="stale_worker", subject="heartbeat"}', values: _ _ 1 1 stale}
    alert_rule_test:
      - {alertname: TrtmonStaleWorker, eval_time: 1m, exp_alerts: []}
      - alertname: TrtmonStaleWorker
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: page, pod: p, workload: w, worker: "0", gate: stale_worker, subject: heartbeat}
            exp_annotations:
              summary: "Worker 0 of w on p lives, but its heartbeat has stopped"
              runbook: docs/alerts.md#trtmonstaleworker
      - {alertname: TrtmonStaleWorker, eval_time: 4m, exp_alerts: []}

  - name: call_failures alerts while it fails, and only then
    interval: 1m
    input_series:
      - {series: 'trtmon_gate_failing{pod="p", workload="w", worker="0", gate="call_failures"}', values: 0 0 stale _ 0}
      - {series: 'trtmon_gate_failing{pod="p", workload="w", worker="0", gate="call_failures", subject="allocate"}', values: _ _ 1 1 stale}
    alert_rule_test:
      - {alertname: TrtmonCallFailures, eval_time: 1m, exp_alerts: []}
      - alertname: TrtmonCallFailures
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: page, pod: p, workload: w, worker: "0", gate: call_failures, subject: allocate}
            exp_annotations:
              summary: "Worker 0 of w on p fails most calls of allocate"
              runbook: docs/alerts.md#trtmoncallfailures
      - {alertname: TrtmonCallFailures, eval_time: 4m, exp_alerts: []}

  - name: memory_leak alerts while it fails, and only then
    interval: 1m
    input_series:
      - {series: 'trtmon_gate_failing{pod="p", workload="w", worker="0", gate="memory_leak"}', values: 0 0 stale _ 0}
      - {series: 'trtmon_gate_failing{pod="p", workload="w", worker="0", gate="memory_leak", subject="torch"}', values: _ _ 1 1 stale}
    alert_rule_test:
      - {alertname: TrtmonMemoryLeak, eval_time: 1m, exp_alerts: []}
      - alertname: TrtmonMemoryLeak
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: ticket, pod: p, workload: w, worker: "0", gate: memory_leak, subject: torch}
            exp_annotations:
              summary: "Worker 0 of w on p leaks: torch"
              runbook: docs/alerts.md#trtmonmemoryleak
      - {alertname: TrtmonMemoryLeak, eval_time: 4m, exp_alerts: []}

  - name: memory_headroom alerts while it fails, and only then
    interval: 1m
    input_series:
      - {series: 'trtmon_gate_failing{pod="p", workload="w", worker="0", gate="memory_headroom"}', values: 0 0 stale _ 0}
      - {series: 'trtmon_gate_failing{pod="p", workload="w", worker="0", gate="memory_headroom", subject="device"}', values: _ _ 1 1 stale}
    alert_rule_test:
      - {alertname: TrtmonMemoryHeadroom, eval_time: 1m, exp_alerts: []}
      - alertname: TrtmonMemoryHeadroom
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: ticket, pod: p, workload: w, worker: "0", gate: memory_headroom, subject: device}
            exp_annotations:
              summary: "Worker 0 of w on p is nearly out of memory: device"
              runbook: docs/alerts.md#trtmonmemoryheadroom
      - {alertname: TrtmonMemoryHeadroom, eval_time: 4m, exp_alerts: []}

  - name: graph_memory alerts while it fails, and only then
    interval: 1m
    input_series:
      - {series: 'trtmon_gate_failing{pod="p", workload="w", worker="0", gate="graph_memory"}', values: 0 0 stale _ 0}
      - {series: 'trtmon_gate_failing{pod="p", workload="w", worker="0", gate="graph_memory", subject="graph"}', values: _ _ 1 1 stale}
    alert_rule_test:
      - {alertname: TrtmonGraphMemory, eval_time: 1m, exp_alerts: []}
      - alertname: TrtmonGraphMemory
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: ticket, pod: p, workload: w, worker: "0", gate: graph_memory, subject: graph}
            exp_annotations:
              summary: "Worker 0 of w on p has graph memory over its budget or its watermarks"
              runbook: docs/alerts.md#trtmongraphmemory
      - {alertname: TrtmonGraphMemory, eval_time: 4m, exp_alerts: []}

  - name: closure alerts while it fails, and only then
    interval: 1m
    input_series:
      - {series: 'trtmon_gate_failing{pod="p", workload="w", worker="0", gate="closure"}', values: 0 0 stale _ 0}
      - {series: 'trtmon_gate_failing{pod="p", workload="w", worker="0", gate="closure", subject="deallocate"}', values: _ _ 1 1 stale}
    alert_rule_test:
      - {alertname: TrtmonClosureBlocked, eval_time: 1m, exp_alerts: []}
      - alertname: TrtmonClosureBlocked
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: info, pod: p, workload: w, worker: "0", gate: closure, subject: deallocate}
            exp_annotations:
              summary: "Worker 0 of w on p has an unsafe callback: deallocate"
              runbook: docs/alerts.md#trtmonclosureblocked
      - {alertname: TrtmonClosureBlocked, eval_time: 4m, exp_alerts: []}

  - name: a leak pages under four hours, stays on while the estimate wavers, and ends with the leak
    interval: 1m
    input_series:
      - {series: 'trtmon_memory_exhaustion_seconds{pod="p", workload="w", worker="0", source="torch"}', values: 15000 14000 14500 stale}
    alert_rule_test:
      - {alertname: TrtmonMemoryExhaustion, eval_time: 0m, exp_alerts: []}
      - alertname: TrtmonMemoryExhaustion
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: page, pod: p, workload: w, worker: "0", source: torch}
            exp_annotations:
              summary: "Worker 0 of w on p leaks torch memory, which runs out within 4 hours"
              runbook: docs/alerts.md#trtmonmemoryexhaustion
      - alertname: TrtmonMemoryExhaustion
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: page, pod: p, workload: w, worker: "0", source: torch}
            exp_annotations:
              summary: "Worker 0 of w on p leaks torch memory, which runs out within 4 hours"
              runbook: docs/alerts.md#trtmonmemoryexhaustion
      - {alertname: TrtmonMemoryExhaustion, eval_time: 3m, exp_alerts: []}

  - name: a trip that no scrape saw is reported
    interval: 1m
    input_series:
      - {series: 'trtmon_gate_trips_total{pod="p", workload="w", gate="stuck_call"}', values: 0x20 1x20}
      - {series: 'trtmon_gate_failing{pod="p", workload="w", worker="0", gate="stuck_call"}', values: 0x40}
    alert_rule_test:
      - {alertname: TrtmonGateTripped, eval_time: 20m, exp_alerts: []}
      - alertname: TrtmonGateTripped
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: ticket, pod: p, workload: w, gate: stuck_call}
            exp_annotations:
              summary: "stuck_call failed between two scrapes for w on p"
              runbook: docs/alerts.md#trtmongatetripped
      - {alertname: TrtmonGateTripped, eval_time: 32m, exp_alerts: []}

  - name: a trip that had its own alert is not reported twice
    interval: 1m
    input_series:
      - {series: 'trtmon_gate_trips_total{pod="p", workload="w", gate="stuck_call"}', values: 0x20 1x20}
      - {series: 'trtmon_gate_failing{pod="p", workload="w", worker="0", gate="stuck_call", subject="infer"}', values: _x21 1 stale}
    alert_rule_test:
      - {alertname: TrtmonGateTripped, eval_time: 21m, exp_alerts: []}
      - {alertname: TrtmonGateTripped, eval_time: 29m, exp_alerts: []}

  - name: a crash alerts for ten minutes
    interval: 1m
    input_series:
      - {series: 'trtmon_worker_exits_total{pod="p", workload="w", reason="error", busy="false"}', values: 0x20 1x20}
    alert_rule_test:
      - {alertname: TrtmonWorkerCrashed, eval_time: 20m, exp_alerts: []}
      - alertname: TrtmonWorkerCrashed
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: ticket, pod: p, workload: w, reason: error, busy: "false"}
            exp_annotations:
              summary: "A worker of w on p died of an uncaught exception"
              runbook: docs/alerts.md#trtmonworkercrashed
      - {alertname: TrtmonWorkerKilledInCall, eval_time: 21m, exp_alerts: []}
      - {alertname: TrtmonWorkerCrashed, eval_time: 32m, exp_alerts: []}

  - name: a counter that first appears above 0 alerts
    interval: 1m
    input_series:
      - {series: 'trtmon_worker_exits_total{pod="p", workload="w", reason="error", busy="false"}', values: _x20 1x20}
      - {series: 'trtmon_last_sample_timestamp_seconds{pod="p"}', values: 0+60x40}
      - {series: 'process_start_time_seconds{pod="p"}', values: -86400x60}
    alert_rule_test:
      - alertname: TrtmonWorkerCrashed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: ticket, pod: p, workload: w, reason: error, busy: "false"}
            exp_annotations:
              summary: "A worker of w on p died of an uncaught exception"
              runbook: docs/alerts.md#trtmonworkercrashed
      - {alertname: TrtmonWorkerCrashed, eval_time: 31m, exp_alerts: []}

  - name: a crash before a new Pod's first scrape alerts
    interval: 1m
    input_series:
      - {series: 'trtmon_worker_exits_total{pod="p", workload="w", reason="error", busy="false"}', values: 1x5}
      - {series: 'trtmon_last_sample_timestamp_seconds{pod="p"}', values: 0+60x5}
      - {series: 'process_start_time_seconds{pod="p"}', values: -20x5}
    alert_rule_test:
      - alertname: TrtmonWorkerCrashed
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: ticket, pod: p, workload: w, reason: error, busy: "false"}
            exp_annotations:
              summary: "A worker of w on p died of an uncaught exception"
              runbook: docs/alerts.md#trtmonworkercrashed

  - name: old crashes are no news to a new Prometheus
    interval: 1m
    input_series:
      - {series: 'trtmon_worker_exits_total{pod="p", workload="w", reason="error", busy="false"}', values: 3x20}
      - {series: 'trtmon_last_sample_timestamp_seconds{pod="p"}', values: 0+60x20}
      - {series: 'process_start_time_seconds{pod="p"}', values: -86400x60}
    alert_rule_test:
      - {alertname: TrtmonWorkerCrashed, eval_time: 1m, exp_alerts: []}
      - {alertname: TrtmonWorkerCrashed, eval_time: 11m, exp_alerts: []}

  - name: old crashes are no news after a restart of the daemon
    interval: 1m
    input_series:
      - {series: 'trtmon_worker_exits_total{pod="p", workload="w", reason="error", busy="false"}', values: 3x20 stale _x5 3x20}
      - {series: 'trtmon_last_sample_timestamp_seconds{pod="p"}', values: 0+60x20 stale _x5 1620+60x20}
      - {series: 'process_start_time_seconds{pod="p"}', values: -86400x20 stale _x5 1600x20}
    alert_rule_test:
      - {alertname: TrtmonWorkerCrashed, eval_time: 28m, exp_alerts: []}
      - {alertname: TrtmonWorkerCrashed, eval_time: 33m, exp_alerts: []}

  - name: a kill during a call alerts
    interval: 1m
    input_series:
      - {series: 'trtmon_worker_exits_total{pod="p", workload="w", reason="killed", busy="true"}', values: 0x20 1x20}
    alert_rule_test:
      - {alertname: TrtmonWorkerKilledInCall, eval_time: 20m, exp_alerts: []}
      - alertname: TrtmonWorkerKilledInCall
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: ticket, pod: p, workload: w, reason: killed, busy: "true"}
            exp_annotations:
              summary: "A worker of w on p was killed in the middle of a call"
              runbook: docs/alerts.md#trtmonworkerkilledincall
      - {alertname: TrtmonWorkerCrashed, eval_time: 21m, exp_alerts: []}

  - name: a rollout that ends eight idle workers, and workers that are recycled, alert no one
    interval: 1m
    input_series:
      - {series: 'trtmon_worker_exits_total{pod="p", workload="w", reason="killed", busy="false"}', values: 0x20 2 5 8x20}
      - {series: 'trtmon_worker_exits_total{pod="p", workload="w", reason="clean", busy="false"}', values: 0+1x40}
    alert_rule_test:
      - {alertname: TrtmonWorkerCrashed, eval_time: 25m, exp_alerts: []}
      - {alertname: TrtmonWorkerKilledInCall, eval_time: 25m, exp_alerts: []}
      - {alertname: TrtmonWorkersKeepDying, eval_time: 25m, exp_alerts: []}

  - name: a death every three minutes pages, even of idle workers
    interval: 1m
    input_series:
      - {series: 'trtmon_worker_exits_total{pod="p", workload="w", reason="killed", busy="false"}', values: 0 0 0 1 1 1 2 2 2 3 3 3 4x40}
    alert_rule_test:
      - {alertname: TrtmonWorkersKeepDying, eval_time: 11m, exp_alerts: []}
      - alertname: TrtmonWorkersKeepDying
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: page, pod: p, workload: w}
            exp_annotations:
              summary: "Workers of w on p keep dying"
              runbook: docs/alerts.md#trtmonworkerskeepdying
      - {alertname: TrtmonWorkersKeepDying, eval_time: 40m, exp_alerts: []}

  - name: a segment that stays rejected alerts
    interval: 1m
    input_series:
      - {series: 'trtmon_rejected_segments{pod="p", reason="permission"}', values: 0 1 0 1x10}
    alert_rule_test:
      - {alertname: TrtmonRejectedSegments, eval_time: 7m, exp_alerts: []}
      - alertname: TrtmonRejectedSegments
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: ticket, pod: p, reason: permission}
            exp_annotations:
              summary: "trtmon on p cannot read some workers: permission"
              runbook: docs/alerts.md#trtmonrejectedsegments

  - name: a source in error alerts, and one that is not installed does not
    interval: 1m
    input_series:
      - {series: 'trtmon_source_status{pod="p", workload="w", worker="0", source="device", status="error"}', values: 1x20}
      - {series: 'trtmon_source_status{pod="p", workload="w", worker="0", source="graph", status="missing"}', values: 1x20}
    alert_rule_test:
      - {alertname: TrtmonSourceFailing, eval_time: 14m, exp_alerts: []}
      - alertname: TrtmonSourceFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: info, pod: p, workload: w, worker: "0", source: device, status: error}
            exp_annotations:
              summary: "Worker 0 of w on p cannot read its device memory figures"
              runbook: docs/alerts.md#trtmonsourcefailing

  - name: dropped series alert
    interval: 1m
    input_series:
      - {series: 'trtmon_dropped_series{pod="p"}', values: 0x19 7x20}
    alert_rule_test:
      - {alertname: TrtmonSeriesDropped, eval_time: 19m, exp_alerts: []}
      - alertname: TrtmonSeriesDropped
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: ticket, pod: p}
            exp_annotations:
              summary: "trtmon on p is at its limit of series and leaves some out"
              runbook: docs/alerts.md#trtmonseriesdropped

  - name: a daemon with no workers alerts, whatever other daemons see
    interval: 1m
    input_series:
      - {series: 'trtmon_last_sample_timestamp_seconds{pod="p"}', values: 0+60x40}
      - {series: 'trtmon_workers{pod="p", workload="w", state="live"}', values: 1x19 0x20}
      - {series: 'trtmon_last_sample_timestamp_seconds{pod="q"}', values: 0+60x40}
      - {series: 'trtmon_workers{pod="q", workload="w", state="live"}', values: 1x40}
    alert_rule_test:
      - {alertname: TrtmonNoWorkers, eval_time: 34m, exp_alerts: []}
      - alertname: TrtmonNoWorkers
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: ticket, pod: p}
            exp_annotations:
              summary: "trtmon on p sees no workers"
              runbook: docs/alerts.md#trtmonnoworkers

  - name: a daemon that never saw a worker alerts
    interval: 1m
    input_series:
      - {series: 'trtmon_last_sample_timestamp_seconds{pod="p"}', values: 0+60x40}
    alert_rule_test:
      - alertname: TrtmonNoWorkers
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: ticket, pod: p}
            exp_annotations:
              summary: "trtmon on p sees no workers"
              runbook: docs/alerts.md#trtmonnoworkers

  - name: totals that stay unsaved alert; a short spell does not
    interval: 1m
    input_series:
      - {series: 'trtmon_totals_saved{pod="p"}', values: 1x4 0x20 1x5}
      - {series: 'trtmon_totals_saved{pod="q"}', values: 1x4 0x9 1x16}
    alert_rule_test:
      - {alertname: TrtmonTotalsNotSaved, eval_time: 19m, exp_alerts: []}
      - alertname: TrtmonTotalsNotSaved
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: ticket, pod: p}
            exp_annotations:
              summary: "trtmon on p cannot save its totals"
              runbook: docs/alerts.md#trtmontotalsnotsaved
      - {alertname: TrtmonTotalsNotSaved, eval_time: 27m, exp_alerts: []}

  - name: a sample that no longer advances alerts
    interval: 1m
    input_series:
      - {series: 'trtmon_last_sample_timestamp_seconds{pod="p"}', values: 0+60x10 600x10}
    alert_rule_test:
      - {alertname: TrtmonNotSampling, eval_time: 10m, exp_alerts: []}
      - alertname: TrtmonNotSampling
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: ticket, pod: p}
            exp_annotations:
              summary: "trtmon on p answers, but has stopped sampling"
              runbook: docs/alerts.md#trtmonnotsampling

  - name: a daemon that stays down alerts; a restart and other jobs do not
    interval: 1m
    input_series:
      - {series: 'up{job="trtmon", instance="host:10940"}', values: 1 0 1 0x10}
      - {series: 'up{job="node", instance="host:9100"}', values: 0x15}
    alert_rule_test:
      - {alertname: TrtmonDown, eval_time: 7m, exp_alerts: []}
      - alertname: TrtmonDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: ticket, job: trtmon, instance: "host:10940"}
            exp_annotations:
              summary: "trtmon on host:10940 cannot be scraped"
              runbook: docs/alerts.md#trtmondown

  - name: having no target alerts
    interval: 1m
    input_series:
      - {series: 'up{job="trtmon"}', values: 1x19 stale}
      - {series: 'up{job="node"}', values: 1x40}
    alert_rule_test:
      - {alertname: TrtmonNotScraped, eval_time: 19m, exp_alerts: []}
      - alertname: TrtmonNotScraped
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: "Prometheus has no trtmon target"
              runbook: docs/alerts.md#trtmonnotscraped
