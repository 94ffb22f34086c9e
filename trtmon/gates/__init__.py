"""Pure functions from copied snapshots to frozen verdicts: no I/O, no clock and no pointer."""

from trtmon.channel.snapshot import Evidence, OwnerSnapshot, Snapshot
from trtmon.gates.columns import COLUMN_STATES, COLUMNS, ColumnState
from trtmon.gates.graph import GraphMemorySummary, graph_memory_summaries
from trtmon.gates.interface_info import allocator_interface_info_gate, allocator_interface_info_known_surface
from trtmon.gates.matrix import ClosureMatrix, closure_gate, closure_matrix
from trtmon.gates.plain import to_json
from trtmon.gates.result import Blocker, GateResult
from trtmon.gates.row import ClosureRow
from trtmon.gates.safety import (
    allocator_ledger_gate,
    debug_listener_precheck,
    output_allocator_precheck,
    output_attach_detach_gate,
    output_buffer_ownership_gate,
    stream_io_gate,
)
from trtmon.gates.workload import Miscounts, Review, count_miscounts, review

__all__ = [
    "COLUMNS",
    "COLUMN_STATES",
    "Blocker",
    "ClosureMatrix",
    "ClosureRow",
    "ColumnState",
    "Evidence",
    "GateResult",
    "GraphMemorySummary",
    "Miscounts",
    "OwnerSnapshot",
    "Review",
    "Snapshot",
    "allocator_interface_info_gate",
    "allocator_interface_info_known_surface",
    "allocator_ledger_gate",
    "closure_gate",
    "closure_matrix",
    "count_miscounts",
    "debug_listener_precheck",
    "graph_memory_summaries",
    "output_allocator_precheck",
    "output_attach_detach_gate",
    "output_buffer_ownership_gate",
    "review",
    "stream_io_gate",
    "to_json",
]
