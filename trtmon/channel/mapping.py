"""Memory whose address stays fixed while the file behind it comes, goes and is replaced.

Calls in flight hold views of this memory, so it can never be moved or unmapped.
"""

from __future__ import annotations

import errno
import mmap
import os
from functools import partial
from itertools import starmap

_MAP_FIXED = 0x10
_READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
_PRIVATE = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
_SHARED_HERE = mmap.MAP_SHARED | _MAP_FIXED


class Mapping:
    """Starts as private memory, which costs nothing until it is touched."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.bytes = memoryview(mmap.mmap(-1, size, _PRIVATE))

    def move_to(self, fd: int, length: int) -> None:
        """Copy the first `length` bytes into a file, and from then on be that file."""
        import ctypes  # slow to import, and a process that never becomes a worker does not need it

        libc = ctypes.PyDLL(None, use_errno=True)  # unlike CDLL, this holds the GIL during a call
        pointer, size, integer = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
        libc.mmap.argtypes = (pointer, size, integer, integer, integer, ctypes.c_long)
        libc.memcpy.argtypes = (pointer, pointer, size)
        libc.munmap.argtypes = (pointer, size)
        libc.mmap.restype = ctypes.c_ssize_t
        here = ctypes.addressof(ctypes.c_char.from_buffer(self.bytes))
        self._here, self._mmap = here, libc.mmap

        # A first mapping elsewhere shows that the file can be mapped: a failed MAP_FIXED may leave a hole.
        there = libc.mmap(None, length, _READ_WRITE, mmap.MAP_SHARED, fd, 0)
        if there == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        copy = partial(libc.memcpy, there, here, length)
        switch = partial(libc.mmap, here, length, _READ_WRITE, _SHARED_HERE, fd, 0)
        # No bytecode runs between the two steps, so no other thread can write a count that the copy misses.
        _, address = starmap(partial.__call__, [(copy,), (switch,)])
        libc.munmap(there, length)
        if address != here:
            raise OSError(errno.ENOMEM, "the segment could not be mapped")

    def extend(self, fd: int, length: int) -> None:
        """After `move_to`, map more of the file. Mapping past its end would make a stray read a SIGBUS."""
        if self._mmap(self._here, length, _READ_WRITE, _SHARED_HERE, fd, 0) != self._here:
            raise OSError(errno.ENOMEM, "the segment could not be mapped")

    def leave_file(self) -> None:
        """Become private zeros again, after `move_to`."""
        self._mmap(self._here, self._size, _READ_WRITE, _PRIVATE | _MAP_FIXED, -1, 0)
