# Written by `python -m deploy.source` from deploy/source/alerts.py.
groups:
- name: trtmon
  rules:
  - alert: TrtmonStuckCall
    expr: trtmon_gate_failing{gate="stuck_call"} == 1
    for: 0s
    labels:
      severity: page
    annotations:
      summary: Worker {{ $labels.worker }} of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} is stuck in {{ $labels.subject }}
      runbook: docs/alerts.md#trtmonstuckcall
  - alert: TrtmonStaleWorker
    expr: trtmon_gate_failing{gate="stale_worker"} == 1
    for: 0s
    labels:
      severity: page
    annotations:
      summary: Worker {{ $labels.worker }} of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} lives, but its heartbeat has stopped
      runbook: docs/alerts.md#trtmonstaleworker
  - alert: TrtmonCallFailures
    expr: trtmon_gate_failing{gate="call_failures"} == 1
    for: 0s
    labels:
      severity: page
    annotations:
      summary: Worker {{ $labels.worker }} of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} fails most calls of {{ $labels.subject }}
      runbook: docs/alerts.md#trtmoncallfailures
  - alert: TrtmonMemoryLeak
    expr: trtmon_gate_failing{gate="memory_leak"} == 1
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: 'Worker {{ $labels.worker }} of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} leaks: {{ $labels.subject }}'
      runbook: docs/alerts.md#trtmonmemoryleak
  - alert: TrtmonMemoryExhaustion
    expr: min_over_time(trtmon_memory_exhaustion_seconds[10m]) < 4 * 3600 and trtmon_memory_exhaustion_seconds
    for: 0s
    labels:
      severity: page
    annotations:
      summary: Worker {{ $labels.worker }} of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} leaks {{ $labels.source }} memory, which runs out within 4 hours
      runbook: docs/alerts.md#trtmonmemoryexhaustion
  - alert: TrtmonMemoryHeadroom
    expr: trtmon_gate_failing{gate="memory_headroom"} == 1
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: 'Worker {{ $labels.worker }} of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} is nearly out of memory: {{ $labels.subject }}'
      runbook: docs/alerts.md#trtmonmemoryheadroom
  - alert: TrtmonGraphMemory
    expr: trtmon_gate_failing{gate="graph_memory"} == 1
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: Worker {{ $labels.worker }} of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} has graph memory over its budget or its watermarks
      runbook: docs/alerts.md#trtmongraphmemory
  - alert: TrtmonClosureBlocked
    expr: trtmon_gate_failing{gate="closure"} == 1
    for: 0s
    labels:
      severity: info
    annotations:
      summary: 'Worker {{ $labels.worker }} of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} has an unsafe callback: {{ $labels.subject }}'
      runbook: docs/alerts.md#trtmonclosureblocked
  - alert: TrtmonGateTripped
    expr: |-
      (
      increase(trtmon_gate_trips_total{gate!="closure"}[10m]) > 0
      or (
        trtmon_gate_trips_total{gate!="closure"} > 0
        unless last_over_time(trtmon_gate_trips_total{gate!="closure"}[1h] offset 10m)
        unless ignoring (workload, gate) (process_start_time_seconds < time() - 900 unless trtmon_last_sample_timestamp_seconds offset 10m)
      )
      )
      unless ignoring (worker, subject) max_over_time(trtmon_gate_failing[15m]) == 1
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: '{{ $labels.gate }} failed between two scrapes for {{ $labels.workload }} on {{ or $labels.pod $labels.instance }}'
      runbook: docs/alerts.md#trtmongatetripped
  - alert: TrtmonWorkerCrashed
    expr: |-
      increase(trtmon_worker_exits_total{reason="error"}[10m]) > 0
      or (
        trtmon_worker_exits_total{reason="error"} > 0
        unless last_over_time(trtmon_worker_exits_total{reason="error"}[1h] offset 10m)
        unless ignoring (workload, reason, busy) (process_start_time_seconds < time() - 900 unless trtmon_last_sample_timestamp_seconds offset 10m)
      )
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: A worker of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} died of an uncaught exception
      runbook: docs/alerts.md#trtmonworkercrashed
  - alert: TrtmonWorkerKilledInCall
    expr: |-
      increase(trtmon_worker_exits_total{reason="killed", busy="true"}[10m]) > 0
      or (
        trtmon_worker_exits_total{reason="killed", busy="true"} > 0
        unless last_over_time(trtmon_worker_exits_total{reason="killed", busy="true"}[1h] offset 10m)
        unless ignoring (workload, reason, busy) (process_start_time_seconds < time() - 900 unless trtmon_last_sample_timestamp_seconds offset 10m)
      )
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: A worker of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} was killed in the middle of a call
      runbook: docs/alerts.md#trtmonworkerkilledincall
  - alert: TrtmonWorkersKeepDying
    expr: changes(sum without (reason, busy) (trtmon_worker_exits_total{reason!="clean"})[30m:2m]) >= 4
    for: 0s
    labels:
      severity: page
    annotations:
      summary: Workers of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} keep dying
      runbook: docs/alerts.md#trtmonworkerskeepdying
  - alert: TrtmonRejectedSegments
    expr: trtmon_rejected_segments > 0
    for: 5m
    labels:
      severity: ticket
    annotations:
      summary: 'trtmon on {{ or $labels.pod $labels.instance }} cannot read some workers: {{ $labels.reason }}'
      runbook: docs/alerts.md#trtmonrejectedsegments
  - alert: TrtmonSourceFailing
    expr: trtmon_source_status{status="error"} == 1
    for: 15m
    labels:
      severity: info
    annotations:
      summary: Worker {{ $labels.worker }} of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} cannot read its {{ $labels.source }} memory figures
      runbook: docs/alerts.md#trtmonsourcefailing
  - alert: TrtmonSeriesDropped
    expr: trtmon_dropped_series > 0
    for: 15m
    labels:
      severity: ticket
    annotations:
      summary: trtmon on {{ or $labels.pod $labels.instance }} is at its limit of series and leaves some out
      runbook: docs/alerts.md#trtmonseriesdropped
  - alert: TrtmonTotalsNotSaved
    expr: trtmon_totals_saved == 0
    for: 15m
    labels:
      severity: ticket
    annotations:
      summary: trtmon on {{ or $labels.pod $labels.instance }} cannot save its totals
      runbook: docs/alerts.md#trtmontotalsnotsaved
  - alert: TrtmonNoWorkers
    expr: trtmon_last_sample_timestamp_seconds unless ignoring (workload, state) trtmon_workers > 0
    for: 15m
    labels:
      severity: ticket
    annotations:
      summary: trtmon on {{ or $labels.pod $labels.instance }} sees no workers
      runbook: docs/alerts.md#trtmonnoworkers
  - alert: TrtmonNotSampling
    expr: trtmon_last_sample_timestamp_seconds == trtmon_last_sample_timestamp_seconds offset 2m
    for: 3m
    labels:
      severity: ticket
    annotations:
      summary: trtmon on {{ or $labels.pod $labels.instance }} answers, but has stopped sampling
      runbook: docs/alerts.md#trtmonnotsampling
  - alert: TrtmonDown
    expr: up{job=~".*trtmon.*"} == 0
    for: 5m
    labels:
      severity: ticket
    annotations:
      summary: trtmon on {{ or $labels.pod $labels.instance }} cannot be scraped
      runbook: docs/alerts.md#trtmondown
  - alert: TrtmonNotScraped
    expr: absent(up{job=~".*trtmon.*"})
    for: 15m
    labels:
      severity: ticket
    annotations:
      summary: Prometheus has no trtmon target
      runbook: docs/alerts.md#trtmonnotscraped
