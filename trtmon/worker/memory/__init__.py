"""Where the worker's memory is. Each source is one file, behind the interface in `source`."""

from trtmon.worker.memory.devices import note_current_device
from trtmon.worker.memory.libcuda import cuda_in_use
from trtmon.worker.memory.sampling import Memory
from trtmon.worker.memory.source import Reading, Unavailable, add_source

__all__ = ["Memory", "Reading", "Unavailable", "add_source", "cuda_in_use", "note_current_device"]
