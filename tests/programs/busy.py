"""A healthy server: threads and contexts share allocators for SECONDS, and memory runs out once."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import owners
import standin


class Pool(owners.AsyncAllocator):
    """Hands a freed address straight to the next thread, as a real pool does."""

    def __init__(self):
        super().__init__()
        self.idle, self.refusals = [], []

    def allocate_async(self, size, alignment, *stream_and_flags):
        if take(self.refusals):
            return 0
        return take(self.idle) or owners.addresses.take()

    def deallocate_async(self, memory, stream):
        self.idle.append(memory)
        time.sleep(0.001)
        return True


def take(items):
    try:
        return items.pop()
    except IndexError:
        return None


def main(seconds):
    pool, outputs, listener = Pool(), owners.Outputs(), owners.Listener()
    engine, deadline = owners.load(owners.Allocator(), owners.Reader()), time.monotonic() + seconds
    standin.configure(threads=2)

    def serve(_):
        failures = 0
        while time.monotonic() < deadline:
            context = owners.context_with(engine=engine, temporary=pool, outputs=outputs, listener=listener)
            for _ in range(20):
                failures += not context.execute_async_v3(owners.STREAM)
                time.sleep(0.01)
        return failures

    with ThreadPoolExecutor(4) as threads:
        results = threads.map(serve, range(4))
        time.sleep(seconds / 2)
        pool.refusals.append(True)
        assert sum(results) == 1


main(float(sys.argv[1]))
