"""A stray write clears a peak in this worker's own segment while a call is in flight, unless `fixed`."""

import sys
import time

import owners

from trtmon.channel.layout import Series
from trtmon.worker import process


class Mine(owners.Allocator):
    def allocate(self, size, alignment, flags):  # here
        if sys.argv[1:] != ["fixed"]:
            process.current().series.get("gpu_allocator", "Mine", "allocate").words[Series.PEAK] = 0.0
        time.sleep(2)  # for many samples
        return owners.addresses.take()


owners.load(Mine())
