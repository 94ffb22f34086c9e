"""One simulated inference service: `python -m trtmon.demo.worker WORKLOAD`."""

from __future__ import annotations

import signal
import sys
from random import Random
from time import monotonic, sleep

import trtmon
from trtmon.demo import bindings
from trtmon.demo.gpu import MIB, WEIGHTS, Gpu
from trtmon.demo.owners import Logger, OutputBuffers, PoolAllocator
from trtmon.demo.stories import STORIES, Story
from trtmon.worker.wrappers import counted

_ERROR, _WARNING, _INFO = 1, 2, 3  # TensorRT's severities
_ALIGNMENT = 256
_SCRATCH = 8 * MIB


class Service:
    def __init__(self, story: Story, random: Random) -> None:
        self._story = story
        self._random = random
        self._logger, self._allocator, self._outputs = Logger(), PoolAllocator(), OutputBuffers("logits")
        self._runtime = bindings.Runtime()
        self._runtime.gpu_allocator = self._allocator
        self._weights = self._allocator.allocate(WEIGHTS, _ALIGNMENT, 0)
        self._context = bindings.IExecutionContext(bindings.ICudaEngine("detector", 210 * MIB))
        self._context.set_output_allocator("logits", self._outputs)
        self._synchronize = counted(sleep, "cuda", "gpu", "synchronize")
        self._logger.log(_INFO, "loaded the engine")

    def close(self) -> None:
        self._allocator.deallocate(self._weights)
        del self._context, self._runtime  # before the owners that they borrow

    @trtmon.span("infer")
    def infer(self, age: float) -> None:
        output = self._story.output(age)
        scratch = self._allocator.allocate(_SCRATCH, _ALIGNMENT, 0)
        try:
            self._outputs.reallocate_output(output, 0, 4 * MIB, _ALIGNMENT)
        except KeyError:  # TensorRT swallows a callback's exception too
            self._logger.log(_ERROR, "no buffer for an output")
            # A second bug, for the closure matrix: it is freed again below.
            self._allocator.deallocate(scratch)
        else:
            self._outputs.notify_shape(output, (8, 1000))
            self._synchronize(self._story.hang(age) or self._random.lognormvariate(-4.7, 0.25))
        self._allocator.deallocate(scratch)
        if self._random.random() < 0.01:
            self._logger.log(_WARNING, "a request had an unusual shape")


def main(workload: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    story, random = STORIES[workload], Random()
    gpu = Gpu(list(STORIES).index(workload), Random())
    gpu.publish()  # before `attach`, or the first sample would show this machine's own figures
    trtmon.attach(workload)
    bindings.hook()
    service, born = Service(story, random), monotonic()
    while (age := monotonic() - born) < story.lifetime:
        gpu.leak(int(age * story.leak_rate) - gpu.leaked)
        service.infer(age)
        sleep(random.uniform(0.02, 0.08))
    service.close()


if __name__ == "__main__":
    main(sys.argv[1])
