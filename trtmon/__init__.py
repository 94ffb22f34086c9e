"""Monitoring for TensorRT and CUDA workers. Importing it starts nothing, and needs only the stdlib."""

from __future__ import annotations

__version__ = "0.1.0"

from trtmon.worker.attachment import attach, watch
from trtmon.worker.memory import Reading, Unavailable, add_source
from trtmon.worker.spans import span

TYPE_CHECKING = False
if TYPE_CHECKING:
    from trtmon import gates
else:

    def __getattr__(name):
        if name != "gates":
            raise AttributeError(f"module 'trtmon' has no attribute {name!r}")
        import trtmon.gates  # only on demand: workers have no use for it

        return trtmon.gates


__all__ = ["Reading", "Unavailable", "add_source", "attach", "gates", "span", "watch"]
