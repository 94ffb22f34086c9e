"""A daemon's status as lines: all of them for `status`, or the worst that fit on a screen for `top`."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from rich.text import Text

from trtmon.cli.terminal import Row, Terminal
from trtmon.daemon import rows
from trtmon.daemon.display import UNKNOWN, age, counted, printable
from trtmon.daemon.problems import Problem, failures_of, problems, urgency
from trtmon.daemon.status import CallStatus, Status, WorkerStatus
from trtmon.gates.operational.capacity import MACHINE_WIDE

_BAD = "red"
_ROOMY = 36  # lines, from which a screen can spare some between tables
_MOST_IN_FLIGHT = 8

Table = tuple[Sequence[str], list[Row]]


def render(status: Status, terminal: Terminal, height: int | None = None) -> list[Text]:
    workers = rows.in_order(status["workers"])
    found = problems(status, failures_of(workers))
    lines = [_headline(status, found, terminal)]
    if not workers:
        lines += terminal.say(
            f"No worker publishes in {status['directory']['path']}: `trtmon doctor` says why."
        )
    memory = [rows.memory_rows(worker) for worker in workers]
    spark = min(max(terminal.console.width - 70, 10), 32)
    tables = (
        _workers(status, workers, memory, terminal, spark),
        _in_flight(workers),
        _memory(workers, memory, terminal, spark, height),
        _calls(status, workers),
    )
    if height is None:
        lines += _problems(found, terminal, None)
        return lines + [line for table in tables if table[1] for line in (Text(), *terminal.table(*table))]
    lines += _problems(found, terminal, height * 5 // 12)
    if workers:
        lines += _fitted(tables, terminal, height - len(lines), [Text()] if height >= _ROOMY else [])
    return lines[:height]


def _fitted(tables: Sequence[Table], terminal: Terminal, room: int, gap: list[Text]) -> Iterator[Text]:
    needs = [max(len(table_rows), 1) for _, table_rows in tables]
    needs[1] = min(needs[0], _MOST_IN_FLIGHT)  # calls come and go, and the tables below must not jump
    room -= len(tables) * (1 + len(gap))
    given = [1] * len(tables)
    while sum(given) < room and (short := [n for n, count in enumerate(given) if count < needs[n]]):
        given[min(short, key=lambda n: given[n] * (2 if n else 1))] += 1  # workers get a double share
    for ((title, *headings), table_rows), count in zip(tables, given, strict=True):
        title += f" {count} of {len(table_rows):,}" if count < len(table_rows) else ""
        yield from gap
        yield from terminal.table([title, *headings], table_rows[:count])
        yield from [Text()] * (count - len(table_rows))


def _headline(status: Status, found: list[Problem], terminal: Terminal) -> Text:
    total, failing = len(status["workers"]), sum(bool(worker["failing"]) for worker in status["workers"])
    if failing:
        verdict, style = f"{failing:,} of {counted(total, 'worker')} FAILING", "bold red"
    else:
        verdict = f"{counted(total, 'worker')}, no gate fails" if total else "no workers"
        style = "bold green" if total and not found else "bold yellow"
    clock = time.strftime("%H:%M:%S", time.localtime(status["daemon"]["sampled_at"]))
    return terminal.line(f"trtmon at {clock}: {verdict}", style)


def _problems(found: list[Problem], terminal: Terminal, room: int | None) -> list[Text]:
    """With little room, each gets one line, and as many as can then get their full text."""
    shown = found if room is None or len(found) + 3 <= room else found[: max(room - 4, 1)]
    lines = [Text()] if found and room is None else []
    for n, problem in enumerate(shown):
        title = printable(f"{'FAIL' if problem.is_gate else 'WARN'} {problem.title} {problem.who}".rstrip())
        style = "bold red" if problem.is_gate else "bold yellow"
        full = terminal.say(f"{title}: {problem.what}")
        full[0].stylize(style, 0, len(title))
        full += terminal.say(f"Fix: {problem.remedy}", indent=2)
        after = len(shown) - n - 1 + (len(shown) < len(found))
        if room is not None and len(lines) + len(full) + after > room:
            full = [terminal.line(f"{title}: {problem.what}")]
            full[0].stylize(style, 0, len(title))
        lines += full
    if hidden := len(found) - len(shown):
        lines.append(terminal.line(f"and {hidden:,} more, which `trtmon status` lists", "bold red"))
    return lines


def _workers(
    status: Status,
    workers: list[WorkerStatus],
    memory: list[list[rows.MemoryRow]],
    terminal: Terminal,
    spark: int,
) -> Table:
    def row(worker: WorkerStatus, sources: list[rows.MemoryRow]) -> Row:
        gates, failing = rows.gate_tally(worker), worker["failing"]
        if failing:
            gates = f"FAIL {min(failing, key=lambda gate: urgency([gate]))}" + "+" * (len(failing) > 1)
        main = rows.headline_memory(sources)
        held = (
            (main.used, main.source, terminal.sparkline(main.history, spark)) if main else (UNKNOWN, "", "")
        )
        up = rows.uptime(worker, status["daemon"]["sampled_at"])
        return Row((rows.worker_name(worker), gates, up, *held), _BAD if failing else "")

    return ("WORKERS", "GATES", ">UP", ">MEMORY", "SOURCE", ">TREND"), list(map(row, workers, memory))


def _in_flight(workers: list[WorkerStatus]) -> Table:
    def row(worker: WorkerStatus, call: CallStatus) -> Row:
        stuck = rows.is_stuck(worker, call)
        cells = (
            rows.worker_name(worker),
            rows.call_name(call),
            str(call["in_flight"]),
            age(call["oldest_age"]),
        )
        return Row((*cells, "STUCK" if stuck else ""), _BAD if stuck else "")

    return ("IN FLIGHT", "CALL", ">CALLS", ">OLDEST", ">"), [row(*pair) for pair in rows.in_flight(workers)]


def _memory(
    workers: list[WorkerStatus],
    memory: list[list[rows.MemoryRow]],
    terminal: Terminal,
    spark: int,
    height: int | None,
) -> Table:
    def each() -> Iterator[tuple[int, str, str, rows.MemoryRow]]:
        shown = set()
        for worker, sources in zip(workers, memory, strict=True):
            several = rows.has_several_gpus(sources)
            for row in sources:
                name, source = rows.worker_name(worker), row.source
                if shared := source in MACHINE_WIDE and bool(row.history):
                    if (source, row.gpu) in shown:
                        continue
                    shown.add((source, row.gpu))
                    name = row.gpu or "machine"
                elif several and row.gpu:
                    source += f"@{row.gpu.removeprefix('GPU-')[:4]}"
                yield (0 if row.is_blamed else 2 if shared else 1), name, source, row

    table = []
    for n, (_, name, source, row) in enumerate(sorted(each(), key=lambda found: found[0])):
        is_drawn = row.used != UNKNOWN and (height is None or n < height)  # plots are slow to make
        trend = terminal.sparkline(row.history, spark) if is_drawn else ""
        trend = trend or "error" * row.note.startswith("error")
        table.append(
            Row((name, source, row.used, row.reserved, row.limit, trend), _BAD if row.is_blamed else "")
        )
    return ("MEMORY", "SOURCE", ">USED", ">RESERVED", ">LIMIT", ">TREND"), table


def _calls(status: Status, workers: list[WorkerStatus]) -> Table:
    calls = {workload["name"]: workload["calls"] for workload in status["workloads"]}
    names = dict.fromkeys(worker["workload"] for worker in workers)
    found = [(name, row) for name in names for row in rows.call_rows(calls.get(name, ()))]
    found.sort(key=lambda pair: (not pair[1].is_failing, pair[1].family != "span"))
    return ("CALLS", "CALL", ">PER S", ">FAILED", ">P50", ">P99"), [
        Row((name, row.name, row.rate, row.failed, row.p50, row.p99), _BAD if row.is_failing else "")
        for name, row in found
    ]
