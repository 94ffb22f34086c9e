"""The Grafana dashboard: the fleet, then one workload, then one worker. A click in a table goes down."""

from typing import Any

UID = "trtmon"
SOURCE = {"type": "prometheus", "uid": "${datasource}"}
WORKLOAD = 'workload="$workload"'
WORKER = WORKLOAD + ', instance="$instance", worker="$worker"'
REQUESTS = WORKLOAD + ', family=~"span|tensorrt|cuda"'
CALL = "{{owner}} {{method}}"
WHO = "{{instance}} #{{worker}}"
HEIGHTS = {"row": 1, "stat": 4, "table": 7, "timeseries": 8}

Panel = dict[str, Any]


def panel(kind: str, title: str, about: str, unit: str, width: int, queries: dict[str, str]) -> Panel:
    """`queries` maps each expression to its legend."""
    instant = kind != "timeseries"
    targets = [
        {
            "refId": chr(ord("A") + n),
            "datasource": SOURCE,
            "expr": expr,
            "legendFormat": legend,
            "instant": instant,
            "range": not instant,
            "format": "table" if kind == "table" else "time_series",
        }
        for n, (expr, legend) in enumerate(queries.items())
    ]
    return {
        "type": kind,
        "title": title,
        "description": about,
        "datasource": SOURCE,
        "gridPos": {"w": width, "h": HEIGHTS[kind]},
        "targets": targets,
        "fieldConfig": {"defaults": {"unit": unit, "min": 0}, "overrides": []},
    }


def row(title: str) -> Panel:
    return {"type": "row", "title": title, "collapsed": False, "gridPos": {"w": 24, "h": HEIGHTS["row"]}}


def stat(title: str, about: str, expr: str, *, alarm: bool = True) -> Panel:
    made = panel("stat", title, about, "none", 4, {expr: title})
    steps = [{"color": "green", "value": None}] + [{"color": "red", "value": 1}] * alarm
    made["fieldConfig"]["defaults"] |= {"decimals": 0, "thresholds": {"mode": "absolute", "steps": steps}}
    return made | {"options": {"graphMode": "none", "reduceOptions": {"calcs": ["lastNotNull"]}}}


def plot(title: str, about: str, unit: str, queries: dict[str, str]) -> Panel:
    return panel("timeseries", title, about, unit, 8, queries) | {"options": {"tooltip": {"mode": "multi"}}}


def table(
    title: str, about: str, width: int, expr: str, value: str, *opens: str, unit: str = "none"
) -> Panel:
    """`value` heads the value's column, if it is shown. A click on a row sets the variables in `opens`."""
    made = panel("table", title, about, unit, width, {expr: ""})
    columns = {"excludeByName": {"Time": True, "Value": not value}, "renameByName": {"Value": value}}
    if opens:
        chosen = "".join(f"&var-{name}=${{__data.fields.{name}:percentencode}}" for name in opens)
        url = f"/d/{UID}?${{__url_time_range}}&${{datasource:queryparam}}{chosen}"
        made["fieldConfig"]["defaults"]["links"] = [{"title": f"Show this {opens[-1]}", "url": url}]
    return made | {"transformations": [{"id": "organize", "options": columns}]}


def rate(series: str, by: str) -> str:
    return f"sum by ({by}) (rate({series}[$__rate_interval]))"


def quantile(share: float, by: str) -> str:
    buckets = rate(f"trtmon_call_duration_seconds_bucket{{{REQUESTS}}}", f"le, {by}")
    return f"histogram_quantile({share}, {buckets})"


ONE_WORKER = ("workload", "instance", "worker")
FLEET = [
    row("Fleet"),
    stat("Live workers", "Workers with a heartbeat.", 'sum(trtmon_workers{state="live"})', alarm=False),
    stat("Stale workers", "Alive, with no heartbeat.", 'sum(trtmon_workers{state="stale"})'),
    stat("Failing gates", "Summed over workers.", "sum(trtmon_gate_failing)"),
    stat(
        "Crashes",
        "Uncaught exceptions, and kills in the middle of a call, in the time range.",
        'sum(increase(trtmon_worker_exits_total{reason="error"}[$__range])'
        ' or increase(trtmon_worker_exits_total{reason="killed", busy="true"}[$__range]))',
    ),
    stat("Rejected segments", "Files that a daemon cannot read.", "sum(trtmon_rejected_segments)"),
    stat("Daemons down", "Targets that cannot be scraped.", 'sum(1 - up{job=~".*trtmon.*"})'),
    table(
        "Failing now",
        "Each failing gate, with the call or memory source that fails it.",
        16,
        "max by (workload, instance, worker, gate, subject) (trtmon_gate_failing == 1)",
        "",
        *ONE_WORKER,
    ),
    table(
        "Workloads", "Click one to open it.", 8, "sum by (workload) (trtmon_workers)", "workers", "workload"
    ),
    plot(
        "Failing gates by gate",
        "Workers that fail each gate.",
        "none",
        {"sum by (gate) (trtmon_gate_failing)": "{{gate}}"},
    ),
    plot(
        "Fullest GPUs",
        "The whole device, with what other programs hold.",
        "percentunit",
        {
            'topk(10, max by (gpu_uuid) (trtmon_memory_used_bytes{source="device"}'
            ' / trtmon_memory_limit_bytes{source="device"}))': "{{gpu_uuid}}"
        },
    ),
    plot(
        "Leaks",
        "Empty unless a worker fails memory_leak.",
        "binBps",
        {"max by (workload, source) (trtmon_memory_leak_bytes_per_second)": "{{workload}} {{source}}"},
    ),
]

ONE_WORKLOAD = [
    row("Workload $workload"),
    plot(
        "Calls",
        "Finished calls.",
        "ops",
        {rate(f"trtmon_calls_total{{{WORKLOAD}}}", "owner, method"): CALL},
    ),
    plot(
        "Failures",
        "Calls that raised, or whose result means failure.",
        "ops",
        {
            rate(f"trtmon_call_failures_total{{{WORKLOAD}}}", "owner, method, reason") + " > 0": CALL
            + ": {{reason}}"
        },
    ),
    plot(
        "Latency",
        "execute_async_v3 times the enqueue, not the inference.",
        "s",
        {quantile(0.5, "owner, method"): "p50 " + CALL, quantile(0.99, "owner, method"): "p99 " + CALL},
    ),
    plot(
        "Median latency by $compare",
        "Set 'Compare by' to the label that tells a canary from the rest.",
        "s",
        {quantile(0.5, "method, $compare"): "__auto"},
    ),
    plot(
        "Largest worker's memory",
        "Sources overlap: do not add them up.",
        "bytes",
        {f"max by (source) (trtmon_memory_used_bytes{{{WORKLOAD}}})": "{{source}}"},
    ),
    plot(
        "Oldest call in flight",
        "A line that keeps climbing is a stuck call.",
        "s",
        {f"topk(10, max by (instance, worker) (trtmon_oldest_call_age_seconds{{{WORKLOAD}}}))": WHO},
    ),
    table(
        "Workers",
        "Click one to open it.",
        16,
        f"time() - max by (workload, instance, worker) (trtmon_worker_start_time_seconds{{{WORKLOAD}}})",
        "age",
        *ONE_WORKER,
        unit="s",
    ),
    table(
        "Closure columns",
        "The status page and `trtmon check` name each blocked column and its remedy.",
        8,
        f"max by (family, state) (trtmon_closure_columns{{{WORKLOAD}}}) > 0",
        "columns",
    ),
]

GRAPH_COUNTERS = ("used", "used_high", "reserved", "reserved_high")
THE_WORKER = [
    row("Worker $worker on $instance"),
    plot(
        "Memory by source",
        "Sources overlap: do not add them up. Reserved minus used is idle.",
        "bytes",
        {
            f"trtmon_memory_{field}_bytes{{{WORKER}}}": "{{source}} " + field + " {{gpu_uuid}}"
            for field in ("used", "reserved")
        },
    ),
    plot(
        "CUDA graph memory",
        "Zero for programs whose graphs allocate nothing themselves.",
        "bytes",
        {
            f"trtmon_graph_memory_{field}_bytes{{{WORKER}}}": field + " {{gpu_uuid}}"
            for field in GRAPH_COUNTERS
        },
    ),
    plot(
        "Allocators",
        "Bytes that each of the program's TensorRT allocators has handed out.",
        "bytes",
        {f"trtmon_allocator_live_bytes{{{WORKER}}}": "{{owner}}"},
    ),
    plot("Calls in flight", "At each scrape.", "none", {f"trtmon_calls_in_flight{{{WORKER}}}": CALL}),
    plot(
        "Age of calls in flight",
        "The oldest of each.",
        "s",
        {f"trtmon_oldest_call_age_seconds{{{WORKER}}}": CALL},
    ),
    plot(
        "Time to exhaustion",
        "Empty unless this worker leaks towards a known limit.",
        "s",
        {f"trtmon_memory_exhaustion_seconds{{{WORKER}}}": "{{source}} {{gpu_uuid}}"},
    ),
    table(
        "Memory sources",
        "Why a figure is missing.",
        12,
        f"max by (source, status) (trtmon_source_status{{{WORKER}}})",
        "",
    ),
    table(
        "Versions",
        "What the worker runs on.",
        12,
        f"max by (version, python, tensorrt, driver) (trtmon_worker_info{{{WORKER}}})",
        "",
    ),
]


def choice(name: str, series: str) -> dict[str, Any]:
    query = f"label_values({series}, {name})"
    return {"type": "query", "name": name, "datasource": SOURCE, "query": query, "refresh": 2, "sort": 3}


VARIABLES = [
    {"type": "datasource", "name": "datasource", "query": "prometheus"},
    choice("workload", "trtmon_workers"),
    choice("instance", f"trtmon_worker_info{{{WORKLOAD}}}"),
    choice("worker", f'trtmon_worker_info{{{WORKLOAD}, instance="$instance"}}'),
    {"type": "textbox", "name": "compare", "label": "Compare by", "query": "instance"},
]


def dashboard() -> dict[str, Any]:
    """Panels flow left to right, 24 columns to a line."""
    panels, x, y = [], 0, 0
    for number, each in enumerate([*FLEET, *ONE_WORKLOAD, *THE_WORKER], 1):
        size = each["gridPos"]
        panels.append(each | {"id": number, "gridPos": {"x": x, "y": y, **size}})
        x = (x + size["w"]) % 24
        y += 0 if x else size["h"]
    return {
        "uid": UID,
        "title": "trtmon",
        "tags": ["tensorrt", "cuda"],
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "30s",
        "time": {"from": "now-1h", "to": "now"},
        "templating": {"list": VARIABLES},
        "panels": panels,
    }
