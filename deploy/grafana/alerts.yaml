# Written by `python -m deploy.source` from deploy/source/alerts.py.
apiVersion: 1
groups:
- orgId: 1
  name: trtmon
  folder: trtmon
  interval: 30s
  rules:
  - uid: TrtmonStuckCall
    title: TrtmonStuckCall
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: trtmon_gate_failing{gate="stuck_call"} == 1
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    noDataState: OK
    execErrState: Error
    for: 0s
    labels:
      severity: page
    annotations:
      summary: Worker {{ $labels.worker }} of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} is stuck in {{ $labels.subject }}
      runbook: docs/alerts.md#trtmonstuckcall
  - uid: TrtmonStaleWorker
    title: TrtmonStaleWorker
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: trtmon_gate_failing{gate="stale_worker"} == 1
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    noDataState: OK
    execErrState: Error
    for: 0s
    labels:
      severity: page
    annotations:
      summary: Worker {{ $labels.worker }} of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} lives, but its heartbeat has stopped
      runbook: docs/alerts.md#trtmonstaleworker
  - uid: TrtmonCallFailures
    title: TrtmonCallFailures
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: trtmon_gate_failing{gate="call_failures"} == 1
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    noDataState: OK
    execErrState: Error
    for: 0s
    labels:
      severity: page
    annotations:
      summary: Worker {{ $labels.worker }} of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} fails most calls of {{ $labels.subject }}
      runbook: docs/alerts.md#trtmoncallfailures
  - uid: TrtmonMemoryLeak
    title: TrtmonMemoryLeak
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: trtmon_gate_failing{gate="memory_leak"} == 1
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    noDataState: OK
    execErrState: Error
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: 'Worker {{ $labels.worker }} of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} leaks: {{ $labels.subject }}'
      runbook: docs/alerts.md#trtmonmemoryleak
  - uid: TrtmonMemoryExhaustion
    title: TrtmonMemoryExhaustion
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: min_over_time(trtmon_memory_exhaustion_seconds[10m]) < 4 * 3600 and trtmon_memory_exhaustion_seconds
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    noDataState: OK
    execErrState: Error
    for: 0s
    labels:
      severity: page
    annotations:
      summary: Worker {{ $labels.worker }} of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} leaks {{ $labels.source }} memory, which runs out within 4 hours
      runbook: docs/alerts.md#trtmonmemoryexhaustion
  - uid: TrtmonMemoryHeadroom
    title: TrtmonMemoryHeadroom
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: trtmon_gate_failing{gate="memory_headroom"} == 1
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    noDataState: OK
    execErrState: Error
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: 'Worker {{ $labels.worker }} of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} is nearly out of memory: {{ $labels.subject }}'
      runbook: docs/alerts.md#trtmonmemoryheadroom
  - uid: TrtmonGraphMemory
    title: TrtmonGraphMemory
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: trtmon_gate_failing{gate="graph_memory"} == 1
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    noDataState: OK
    execErrState: Error
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: Worker {{ $labels.worker }} of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} has graph memory over its budget or its watermarks
      runbook: docs/alerts.md#trtmongraphmemory
  - uid: TrtmonClosureBlocked
    title: TrtmonClosureBlocked
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: trtmon_gate_failing{gate="closure"} == 1
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    noDataState: OK
    execErrState: Error
    for: 0s
    labels:
      severity: info
    annotations:
      summary: 'Worker {{ $labels.worker }} of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} has an unsafe callback: {{ $labels.subject }}'
      runbook: docs/alerts.md#trtmonclosureblocked
  - uid: TrtmonGateTripped
    title: TrtmonGateTripped
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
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
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    noDataState: OK
    execErrState: Error
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: '{{ $labels.gate }} failed between two scrapes for {{ $labels.workload }} on {{ or $labels.pod $labels.instance }}'
      runbook: docs/alerts.md#trtmongatetripped
  - uid: TrtmonWorkerCrashed
    title: TrtmonWorkerCrashed
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          increase(trtmon_worker_exits_total{reason="error"}[10m]) > 0
          or (
            trtmon_worker_exits_total{reason="error"} > 0
            unless last_over_time(trtmon_worker_exits_total{reason="error"}[1h] offset 10m)
            unless ignoring (workload, reason, busy) (process_start_time_seconds < time() - 900 unless trtmon_last_sample_timestamp_seconds offset 10m)
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    noDataState: OK
    execErrState: Error
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: A worker of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} died of an uncaught exception
      runbook: docs/alerts.md#trtmonworkercrashed
  - uid: TrtmonWorkerKilledInCall
    title: TrtmonWorkerKilledInCall
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          increase(trtmon_worker_exits_total{reason="killed", busy="true"}[10m]) > 0
          or (
            trtmon_worker_exits_total{reason="killed", busy="true"} > 0
            unless last_over_time(trtmon_worker_exits_total{reason="killed", busy="true"}[1h] offset 10m)
            unless ignoring (workload, reason, busy) (process_start_time_seconds < time() - 900 unless trtmon_last_sample_timestamp_seconds offset 10m)
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    noDataState: OK
    execErrState: Error
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: A worker of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} was killed in the middle of a call
      runbook: docs/alerts.md#trtmonworkerkilledincall
  - uid: TrtmonWorkersKeepDying
    title: TrtmonWorkersKeepDying
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: changes(sum without (reason, busy) (trtmon_worker_exits_total{reason!="clean"})[30m:2m]) >= 4
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    noDataState: OK
    execErrState: Error
    for: 0s
    labels:
      severity: page
    annotations:
      summary: Workers of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} keep dying
      runbook: docs/alerts.md#trtmonworkerskeepdying
  - uid: TrtmonRejectedSegments
    title: TrtmonRejectedSegments
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: trtmon_rejected_segments > 0
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    noDataState: OK
    execErrState: Error
    for: 5m
    labels:
      severity: ticket
    annotations:
      summary: 'trtmon on {{ or $labels.pod $labels.instance }} cannot read some workers: {{ $labels.reason }}'
      runbook: docs/alerts.md#trtmonrejectedsegments
  - uid: TrtmonSourceFailing
    title: TrtmonSourceFailing
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: trtmon_source_status{status="error"} == 1
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    noDataState: OK
    execErrState: Error
    for: 15m
    labels:
      severity: info
    annotations:
      summary: Worker {{ $labels.worker }} of {{ $labels.workload }} on {{ or $labels.pod $labels.instance }} cannot read its {{ $labels.source }} memory figures
      runbook: docs/alerts.md#trtmonsourcefailing
  - uid: TrtmonSeriesDropped
    title: TrtmonSeriesDropped
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: trtmon_dropped_series > 0
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    noDataState: OK
    execErrState: Error
    for: 15m
    labels:
      severity: ticket
    annotations:
      summary: trtmon on {{ or $labels.pod $labels.instance }} is at its limit of series and leaves some out
      runbook: docs/alerts.md#trtmonseriesdropped
  - uid: TrtmonTotalsNotSaved
    title: TrtmonTotalsNotSaved
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: trtmon_totals_saved == 0
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    noDataState: OK
    execErrState: Error
    for: 15m
    labels:
      severity: ticket
    annotations:
      summary: trtmon on {{ or $labels.pod $labels.instance }} cannot save its totals
      runbook: docs/alerts.md#trtmontotalsnotsaved
  - uid: TrtmonNoWorkers
    title: TrtmonNoWorkers
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: trtmon_last_sample_timestamp_seconds unless ignoring (workload, state) trtmon_workers > 0
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    noDataState: OK
    execErrState: Error
    for: 15m
    labels:
      severity: ticket
    annotations:
      summary: trtmon on {{ or $labels.pod $labels.instance }} sees no workers
      runbook: docs/alerts.md#trtmonnoworkers
  - uid: TrtmonNotSampling
    title: TrtmonNotSampling
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: trtmon_last_sample_timestamp_seconds == trtmon_last_sample_timestamp_seconds offset 2m
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    noDataState: OK
    execErrState: Error
    for: 3m
    labels:
      severity: ticket
    annotations:
      summary: trtmon on {{ or $labels.pod $labels.instance }} answers, but has stopped sampling
      runbook: docs/alerts.md#trtmonnotsampling
  - uid: TrtmonDown
    title: TrtmonDown
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: up{job=~".*trtmon.*"} == 0
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    noDataState: OK
    execErrState: Error
    for: 5m
    labels:
      severity: ticket
    annotations:
      summary: trtmon on {{ or $labels.pod $labels.instance }} cannot be scraped
      runbook: docs/alerts.md#trtmondown
  - uid: TrtmonNotScraped
    title: TrtmonNotScraped
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: absent(up{job=~".*trtmon.*"})
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A) || is_nan($A) || is_inf($A)
    noDataState: OK
    execErrState: Error
    for: 15m
    labels:
      severity: ticket
    annotations:
      summary: Prometheus has no trtmon target
      runbook: docs/alerts.md#trtmonnotscraped
