"""The alerts, and their forms for Prometheus and for Grafana.

Expressions use `without` and `ignoring`, never `by` or `on`, so that a site's own labels reach the alert.
Summaries use no `$value`, which means something else in Grafana.
"""

from typing import Any, NamedTuple

EVERY = "30s"
TARGETS = 'up{job=~".*trtmon.*"}'
SAMPLED = "trtmon_last_sample_timestamp_seconds"
DAEMON = "{{ or $labels.pod $labels.instance }}"
WORKLOAD = "{{ $labels.workload }} on " + DAEMON
WORKER = "Worker {{ $labels.worker }} of " + WORKLOAD
SUBJECT = "{{ $labels.subject }}"


class Alert(NamedTuple):
    name: str
    severity: str
    expr: str
    summary: str
    wait: str = "0s"


def failing(gate: str) -> str:
    """Gates have their own deadlines and hysteresis, so their alerts wait no further."""
    return f'trtmon_gate_failing{{gate="{gate}"}} == 1'


def rose(counter: str, labels: str) -> str:
    """The counter, whose own labels are `labels`, rose in the last 10 minutes.

    `increase` misses a series that first appears above 0. Such a series counts, unless Prometheus has only
    just begun to scrape a daemon that has long been running: then the count is history.
    """
    return f"""\
increase({counter}[10m]) > 0
or (
  {counter} > 0
  unless last_over_time({counter}[1h] offset 10m)
  unless ignoring ({labels}) (process_start_time_seconds < time() - 900 unless {SAMPLED} offset 10m)
)"""


def exits(matchers: str) -> str:
    return rose(f"trtmon_worker_exits_total{{{matchers}}}", "workload, reason, busy")


ALERTS = (
    Alert("TrtmonStuckCall", "page", failing("stuck_call"), f"{WORKER} is stuck in {SUBJECT}"),
    Alert(
        "TrtmonStaleWorker", "page", failing("stale_worker"), f"{WORKER} lives, but its heartbeat has stopped"
    ),
    Alert("TrtmonCallFailures", "page", failing("call_failures"), f"{WORKER} fails most calls of {SUBJECT}"),
    Alert("TrtmonMemoryLeak", "ticket", failing("memory_leak"), f"{WORKER} leaks: {SUBJECT}"),
    Alert(
        "TrtmonMemoryExhaustion",
        "page",
        # The minimum keeps an estimate that wavers around four hours from paging again and again.
        "min_over_time(trtmon_memory_exhaustion_seconds[10m]) < 4 * 3600"
        " and trtmon_memory_exhaustion_seconds",
        WORKER + " leaks {{ $labels.source }} memory, which runs out within 4 hours",
    ),
    Alert(
        "TrtmonMemoryHeadroom",
        "ticket",
        failing("memory_headroom"),
        f"{WORKER} is nearly out of memory: {SUBJECT}",
    ),
    Alert(
        "TrtmonGraphMemory",
        "ticket",
        failing("graph_memory"),
        f"{WORKER} has graph memory over its budget or its watermarks",
    ),
    Alert("TrtmonClosureBlocked", "info", failing("closure"), f"{WORKER} has an unsafe callback: {SUBJECT}"),
    Alert(
        "TrtmonGateTripped",
        "ticket",
        "(\n" + rose('trtmon_gate_trips_total{gate!="closure"}', "workload, gate") + "\n)\n"
        "unless ignoring (worker, subject) max_over_time(trtmon_gate_failing[15m]) == 1",
        "{{ $labels.gate }} failed between two scrapes for " + WORKLOAD,
    ),
    Alert(
        "TrtmonWorkerCrashed",
        "ticket",
        exits('reason="error"'),
        f"A worker of {WORKLOAD} died of an uncaught exception",
    ),
    Alert(
        "TrtmonWorkerKilledInCall",
        "ticket",
        exits('reason="killed", busy="true"'),
        f"A worker of {WORKLOAD} was killed in the middle of a call",
    ),
    Alert(
        "TrtmonWorkersKeepDying",
        "page",
        # Counts the two-minute periods that had a death, not the deaths: a rollout ends many workers at once.
        'changes(sum without (reason, busy) (trtmon_worker_exits_total{reason!="clean"})[30m:2m]) >= 4',
        f"Workers of {WORKLOAD} keep dying",
    ),
    Alert(
        "TrtmonRejectedSegments",
        "ticket",
        "trtmon_rejected_segments > 0",
        "trtmon on " + DAEMON + " cannot read some workers: {{ $labels.reason }}",
        "5m",
    ),
    Alert(
        "TrtmonSourceFailing",
        "info",
        'trtmon_source_status{status="error"} == 1',
        WORKER + " cannot read its {{ $labels.source }} memory figures",
        "15m",
    ),
    Alert(
        "TrtmonSeriesDropped",
        "ticket",
        "trtmon_dropped_series > 0",
        f"trtmon on {DAEMON} is at its limit of series and leaves some out",
        "15m",
    ),
    Alert(
        "TrtmonTotalsNotSaved",
        "ticket",
        "trtmon_totals_saved == 0",
        f"trtmon on {DAEMON} cannot save its totals",
        "15m",
    ),
    Alert(
        "TrtmonNoWorkers",
        "ticket",
        f"{SAMPLED} unless ignoring (workload, state) trtmon_workers > 0",
        f"trtmon on {DAEMON} sees no workers",
        "15m",
    ),
    Alert(
        "TrtmonNotSampling",
        "ticket",
        f"{SAMPLED} == {SAMPLED} offset 2m",
        f"trtmon on {DAEMON} answers, but has stopped sampling",
        "3m",
    ),
    Alert("TrtmonDown", "ticket", f"{TARGETS} == 0", f"trtmon on {DAEMON} cannot be scraped", "5m"),
    Alert("TrtmonNotScraped", "ticket", f"absent({TARGETS})", "Prometheus has no trtmon target", "15m"),
)


def _common(alert: Alert) -> dict[str, Any]:
    return {
        "for": alert.wait,
        "labels": {"severity": alert.severity},
        "annotations": {"summary": alert.summary, "runbook": f"docs/alerts.md#{alert.name.lower()}"},
    }


def for_prometheus() -> dict[str, Any]:
    rules = [{"alert": alert.name, "expr": alert.expr, **_common(alert)} for alert in ALERTS]
    return {"groups": [{"name": "trtmon", "rules": rules}]}


def for_grafana(datasource: str) -> dict[str, Any]:
    """Prometheus fires on any series that a query returns, whatever its value. Grafana has to be told so."""

    def step(ref: str, uid: str, **model: Any) -> dict[str, Any]:
        span = {"from": 600, "to": 0}
        return {
            "refId": ref,
            "datasourceUid": uid,
            "relativeTimeRange": span,
            "model": {"refId": ref, **model},
        }

    rules = [
        {
            "uid": alert.name,
            "title": alert.name,
            "condition": "B",
            "data": [
                step("A", datasource, expr=alert.expr, instant=True, range=False),
                step("B", "__expr__", type="math", expression="is_number($A) || is_nan($A) || is_inf($A)"),
            ],
            "noDataState": "OK",
            "execErrState": "Error",
            **_common(alert),
        }
        for alert in ALERTS
    ]
    group = {"orgId": 1, "name": "trtmon", "folder": "trtmon", "interval": EVERY, "rules": rules}
    return {"apiVersion": 1, "groups": [group]}
