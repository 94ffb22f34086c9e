"""The gates that watch a running worker. Time is an argument, and history is bounded."""

from trtmon.gates.operational.judge import Judge
from trtmon.gates.operational.memory_leak import Leak
from trtmon.gates.operational.thresholds import GATES, Thresholds

__all__ = ["GATES", "Judge", "Leak", "Thresholds"]
