"""The smallest network that the real TensorRT-RTX core builds with no GPU."""


def define(trt, builder):
    """Return `(network, config)` for one ReLU, ready for any of the builder's build methods."""
    network = builder.create_network(0)
    layer = network.add_activation(network.add_input("input", trt.float32, (1, 4)), trt.ActivationType.RELU)
    network.mark_output(layer.get_output(0))
    return network, builder.create_builder_config()
