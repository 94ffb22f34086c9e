"""The report of `trtmon check` as text, for a terminal of 80 columns or a pipe."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import zip_longest

from rich.text import Text

from trtmon.cli.check.child import GRACE
from trtmon.cli.check.report import Report
from trtmon.daemon.display import counted, printable
from trtmon.gates import COLUMNS, Blocker, ClosureMatrix, ClosureRow, GateResult

_WIDTH, _LABEL, _CELL = 80, 26, 11
_MOST_NOTES = 10
_HEADINGS = (("GPU", "GPU async", "output", "debug", "stream"), (*["allocator"] * 3, "listener", "I/O"))
# Each state is told by its word. Colour only adds to that.
_STATES = {
    "ready": ("ready", "green"),
    "passing": ("pass", "green"),
    "blocked": ("BLOCKED", "bold red"),
    "failing": ("FAIL", "bold red"),
    "unknown": ("?", "yellow"),
    "not_applicable": ("n/a", "dim"),
    "unused": ("-", "dim"),
}
_NOTHING_OBSERVED = (
    "Nothing was observed: no Python process under the command used TensorRT, CUDA or a span. Python must "
    "keep its environment, so leave out -E, -I, -S, sudo and `env -i`, and run trtmon in the same container."
)


def render(report: Report) -> Iterator[Text]:
    sections = [_versions(report)]
    if report.workers:
        sections += [_matrix(report.matrix), _gates(report)]
    sections += [_notes(report), _next(report), _faults(report), _verdict(report)]
    for lines in filter(None, map(list, sections)):
        yield Text()
        yield from lines


def _say(text: str, style: str = "", indent: int = 0) -> Iterator[Text]:
    """Anything that may hold a user's words goes through here, which spells out control characters."""
    first, rest = " " * indent, " " * (indent + 2)
    # A path stays in one piece, so that it can be clicked.
    wrapper = textwrap.TextWrapper(_WIDTH, first, rest, break_long_words=False, break_on_hyphens=False)
    return (Text(line, style) for line in wrapper.wrap(printable(text)))


def _line(label: str, cells: Iterable[tuple[str, str]]) -> Text:
    line = Text.assemble(label.ljust(_LABEL), *((word.ljust(_CELL), style) for word, style in cells))
    line.rstrip()
    return line


def _versions(report: Report) -> Iterator[Text]:
    names = {"trtmon": "trtmon", "tensorrt": "TensorRT", "driver": "driver"}
    known = [f"{name} {report.versions[key]}" for key, name in names.items() if report.versions[key]]
    workers = counted(len(report.workers), "worker")
    yield from _say(", ".join([*known, *dict.fromkeys(report.gpus.values()), workers]), "bold")


def _matrix(matrix: ClosureMatrix) -> Iterator[Text]:
    if not any(row.owners for row in matrix.rows):
        yield from _say("No allocator, debug listener or stream was seen, so there is no closure matrix.")
        return
    for label, words in zip(("", "closure column"), _HEADINGS, strict=True):
        yield _line(label, [(word, "bold") for word in words])
    for column in COLUMNS:
        yield _line(column, [_STATES[row.columns[column] if row.owners else "unused"] for row in matrix.rows])
    yield _line("", map(_score, matrix.rows))


def _score(row: ClosureRow) -> tuple[str, str]:
    if not row.owners:
        return "unused" if row.usage == "unused" else "absent", "dim"
    return f"{row.ready_closure_column_count} of {len(COLUMNS)}", "bold"


def _gates(report: Report) -> Iterator[Text]:
    yield Text("design and safety gates".ljust(_LABEL + _CELL) + "operational gates", "bold")
    for left, right in zip_longest(report.gates, report.operational_gates):
        cells = [(right.gate.ljust(2 * _CELL), ""), _STATES[right.state]] if right else []
        yield _line(left.gate, [_STATES[left.state], *cells])
    yield Text("? is too little evidence, which fails nothing", "dim")


def _notes(report: Report) -> Iterator[Text]:
    notes = Counter(f"A segment was not read. {each}" for each in report.rejected)
    for worker in report.workers:
        if worker.ending in ("error", "killed"):
            how = f"ended with {worker.error or 'an error'}" if worker.ending == "error" else "was killed"
            during = f" during {', '.join(worker.in_flight)}" if worker.in_flight else ""
            notes[f"A worker of {worker.workload} {how}{during}"] += 1
        if worker.overflows:
            notes[f"A worker of {worker.workload} filled its segment, so some evidence may be missing"] += 1
    notes.update(failure for worker in report.workers for failure in worker.failures)
    for note, workers in list(notes.items())[:_MOST_NOTES]:
        yield from _say(note + (f" [{workers} workers]" if workers > 1 else ""))
    if len(notes) > _MOST_NOTES:
        yield Text(f"... and {len(notes) - _MOST_NOTES} more, which --report writes")


def _next(report: Report) -> Iterator[Text]:
    for row in report.matrix.rows:
        if row.usage == "unsupported":
            yield from _say(row.next_work_item, "dim")
        elif row.owners and not row.blockers and not row.closure_ready:
            yield from _say(f"To close {row.owner_family}, for {row.next_work_item}", "dim")


def _faults(report: Report) -> Iterator[Text]:
    """Each fault once, under all that it blocks."""
    titles: dict[Blocker, list[str]] = {}
    for row in report.matrix.rows:
        for column, blockers in row.blockers.items():
            for blocker in blockers:
                titles.setdefault(blocker, [f"BLOCKED {row.owner_family}:"]).append(column)
    results: tuple[GateResult, ...] = (*report.gates, *report.operational_gates)
    for result in results:
        for blocker in result.blockers if result.state == "failing" else ():
            titles.setdefault(blocker, ["FAIL", result.gate])
    for blocker, (title, *names) in titles.items():
        yield from _say(f"{title} {', '.join(names)}", "bold red")
        yield from _say(str(blocker), indent=2)
        yield from _say(f"Fix: {blocker.remedy}", indent=2)


def _verdict(report: Report) -> Iterator[Text]:
    if report.outcome.left_children:
        yield from _say(f"Some of its processes outlived the command by {GRACE:g} s, and are left running.")
    if not report.workers:
        yield from _say(_NOTHING_OBSERVED)
    gates = f"Failing: {', '.join(report.failing)}." if report.failing else "No operational gate failed."
    command = f"The command {'was interrupted and ' if report.outcome.interrupted else ''}{report.outcome}."
    if crashed := report.crashed_workers:
        command += f" {counted(crashed, 'worker')} crashed."
    word, style = (("PASSED", "bold green"), ("FAILED", "bold red"), ("NOT CHECKED", "bold"))[
        report.exit_code
    ]
    yield from _say(f"{word}. {gates if report.workers else ''} {command}".replace("  ", " "), style)
