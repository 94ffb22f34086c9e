"""Uses every family that this TensorRT has, correctly, and releases it all."""

import owners
import tensorrt as trt


def main():
    if owners.LINE < 10:
        owners.infer(engine=owners.load(owners.Allocator()), outputs=owners.Outputs())
        return
    engine = owners.load(owners.Allocator(), owners.Reader())
    owners.infer(
        engine=engine, temporary=owners.AsyncAllocator(), outputs=owners.Outputs(), listener=owners.Listener()
    )
    if hasattr(trt, "IStreamWriter"):
        assert owners.build(owners.Writer())


main()
