"""What runs TensorRT and CUDA programs without a GPU: real NVIDIA wheels on stand-in libraries."""
