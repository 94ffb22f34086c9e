"""NVIDIA's own core builds an engine into a writer that takes part of each chunk, or all of it if `fixed`."""

import sys

import tensorrt_rtx as trt
import tiny_network


class Mine(trt.IStreamWriter):
    def write(self, data):  # here
        return len(data) if sys.argv[1:] == ["fixed"] else len(data) // 2


builder = trt.Builder(trt.Logger())
builder.build_serialized_network_to_stream(*tiny_network.define(trt, builder), Mine())
