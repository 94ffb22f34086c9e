"""What an allocator has handed out. Addresses stay here, in private memory; only totals are published.

Threads, and destructors on one thread, may enter at any call or allocation. So each check and the update
that depends on it have neither between them, and there is no lock.
"""

from __future__ import annotations

from collections import deque

from trtmon.channel.layout import Kind
from trtmon.worker import process

ADDRESS_LIMIT = 1 << 64
_REMEMBERED_FREES = 1024  # an older block's second free is reported as an unknown free
_FORGOTTEN: deque[int] = deque(maxlen=0)


class Totals:
    """Shared by the allocators of one family and name."""

    __slots__ = ("blocks", "bytes", "peak_blocks", "peak_bytes")

    def __init__(self) -> None:
        self.bytes = self.peak_bytes = self.blocks = self.peak_blocks = 0

    def add(self, size: int, blocks: int) -> None:
        self.bytes += size
        self.blocks += blocks
        if self.bytes > self.peak_bytes:
            self.peak_bytes = self.bytes
        if self.blocks > self.peak_blocks:
            self.peak_blocks = self.blocks


totals: dict[tuple[str, str], Totals] = {}
process.on_renewal.append(totals.clear)


def publish_totals() -> None:
    segment = process.current().segment
    for key, each in totals.copy().items():
        figures = each.bytes, each.peak_bytes, each.blocks, each.peak_blocks
        if (words := segment.record(Kind.LEDGER, key, len(figures))) is not None:
            for n, figure in enumerate(figures):
                words[n] = min(max(figure, 0), ADDRESS_LIMIT)


class Ledger:
    __slots__ = ("blocks", "freed", "moving", "totals")

    def __init__(self, *, frees: bool) -> None:
        self.totals = Totals()
        self.blocks: dict[int, int] = {}
        self.freed: deque[int] = deque(maxlen=_REMEMBERED_FREES) if frees else _FORGOTTEN
        self.moving: dict[int, int] = {}  # blocks inside `reallocate`, which may already be someone else's

    def count_in(self, new: Totals) -> None:
        old, self.totals = self.totals, new
        size, blocks = sum(self.blocks.values()), len(self.blocks)
        old.add(-size, -blocks)
        new.add(size, blocks)

    def put(self, address: int, size: int) -> bool:
        """Enter a block. Returns False, and changes nothing, if its address is taken."""
        if address in self.blocks:
            return False
        self.blocks[address] = size
        self.totals.add(size, 1)
        return True

    def take(self, address: int) -> int | None:
        """Take a block off, and return its size; None if there is no such block."""
        size = self.blocks.pop(address, None)
        if size is not None:
            self.totals.add(-size, -1)
            self.freed.append(address)
        return size


class OutputBuffers:
    """An output allocator has no free: a tensor's new buffer replaces its old one, which may be the same."""

    __slots__ = ("_by_context", "_ledger", "_users", "tensors")

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._by_context: dict[object, dict[str, int]] = {}
        self._users: dict[int, int] = {}  # contexts that share an allocator may be given one buffer
        self.tensors: set[str] = set()

    def replace(self, context: object, tensor: str, address: int, size: int) -> None:
        buffers = self._by_context.setdefault(context, {})
        old = buffers.get(tensor)
        if old == address and self._ledger.blocks.get(address) == size:
            return
        buffers[tensor] = address
        if old is not None:
            self._leave(old)
        self._users.setdefault(address, 0)
        self._users[address] += 1
        self._ledger.put(address, max(size, self._ledger.take(address) or 0))

    def drop(self, context: object) -> None:
        for address in self._by_context.pop(context, {}).values():
            self._leave(address)

    def _leave(self, address: int) -> None:
        self._users[address] -= 1
        if not self._users[address]:
            del self._users[address]
            self._ledger.take(address)
