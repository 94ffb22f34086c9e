/* The binary interface that TensorRT's Python bindings expect, for -DRELEASE=806, 1003, 1016 or 1101 and up. */
#include <stdbool.h>
#include <stdint.h>

#if RELEASE < 1000
#define SLOT(v8_6, v10_3, v10_16, v11) v8_6
typedef int32_t Extent;
#else
#define SLOT(v8_6, v10_3, v10_16, v11) (RELEASE < 1016 ? v10_3 : RELEASE < 1100 ? v10_16 : v11)
typedef int64_t Extent;
#endif

enum { SLOTS = 128, NONE = SLOTS - 1 }; /* NONE: this release lacks the method, so nothing reads its slot */
enum { INTERNAL_ERROR, ERROR, WARNING, INFO, VERBOSE };
enum { INVALID_ARGUMENT = 3, FAILED_ALLOCATION = 5, FAILED_EXECUTION = 7 };

typedef struct { int32_t rank; Extent extents[8]; } Dims;

/* A C++ virtual call on one of the program's callback objects. Arguments must have their exact C++ types. */
#define CALL(result, object, slot, ...) ((result (*)())(*(void ***)(object))[slot])(object, __VA_ARGS__)

enum {
    ALLOCATE = SLOT(0, 4, 4, 4),
    FREE = SLOT(1, NONE, NONE, NONE),
    REALLOCATE = SLOT(4, 5, 5, 5),
    DEALLOCATE = SLOT(5, 6, 6, 6),
    ALLOCATE_ASYNC = SLOT(NONE, 7, 7, 7),
    DEALLOCATE_ASYNC = SLOT(NONE, 8, 8, 8),
    REALLOCATE_OUTPUT = SLOT(1, 5, 5, 5), /* from 10 on, the form with a stream */
    NOTIFY_SHAPE = SLOT(2, 6, 6, 6),
    PROCESS_DEBUG_TENSOR = 4,
    READ = 4,
    SEEK = 5,
    WRITE = 4,
    LOG = SLOT(0, 0, 0, 4),
    REPORT_LAYER_TIME = SLOT(0, 0, 0, 4),
    REPORT_ERROR = SLOT(7, 9, 9, 9),
    PHASE_START = 4,
    STEP_COMPLETE = 5,
    PHASE_FINISH = 6,
};

/* Methods of TensorRT's own objects, as M(function in nvinfer.c, slot by release). */
#define RUNTIME_METHODS(M) \
    M(deserialize_bytes, 2, 3, 3, 3) \
    M(deserialize_reader, NONE, 4, 4, NONE) \
    M(deserialize_reader_v2, NONE, NONE, 23, 22) \
    M(set_allocator, 6, 8, 8, 7) \
    M(set_recorder, 7, 9, 9, 8) \
    M(get_recorder, 8, 10, 10, 9) \
    M(get_logger, 9, 11, 11, 10)

#define ENGINE_METHODS(M) \
    M(create_context, 11, 5, 5, 5) \
    M(create_bare_context, 13, 6, 6, NONE) \
    M(create_configured_context, NONE, NONE, 55, 47) \
    M(create_runtime_config, NONE, NONE, 56, 48) \
    M(device_memory_size, 14, 7, 7, NONE) \
    M(device_memory_size, NONE, 52, 52, 44) \
    M(weights_size, NONE, NONE, 57, 49) \
    M(get_name, 21, 9, 9, 7) \
    M(set_recorder, 28, 13, 13, 10) \
    M(get_recorder, 29, 14, 14, 11) \
    M(tensor_shape, 34, 19, 19, 15) \
    M(tensor_type, 35, 20, 20, 16) \
    M(tensor_mode, 38, 23, 23, 19) \
    M(tensor_count /* getNbBindings */, 2, NONE, NONE, NONE) \
    M(tensor_name /* getBindingName */, 4, NONE, NONE, NONE) \
    M(tensor_count, 45, 30, 30, 26) \
    M(tensor_name, 46, 31, 31, 27)

#define CONTEXT_METHODS(M) \
    M(set_profiler, 6, 5, 5, 5) \
    M(get_profiler, 7, 6, 6, 6) \
    M(get_engine, 8, 7, 7, 7) \
    M(set_name, 9, 8, 8, 8) \
    M(get_name, 10, 9, 9, 9) \
    M(accept /* setDeviceMemory */, 11, 10, 10, 10) \
    M(accept /* setDeviceMemoryV2 */, NONE, 49, 49, 48) \
    M(set_recorder, 21, 14, 14, 13) \
    M(get_recorder, 22, 15, 15, 14) \
    M(execute_v2, 23, 16, 16, 15) \
    M(enqueue_v2, 24, NONE, NONE, NONE) \
    M(enqueue, 44, 37, 37, 36) \
    M(accept /* setInputShape */, 29, 21, 21, 20) \
    M(tensor_shape, 30, 22, 22, 21) \
    M(set_address, 32, 24, 24, 23) \
    M(get_address, 33, 25, 25, 24) \
    M(set_output_allocator, 39, 32, 32, 31) \
    M(get_output_allocator, 40, 33, 33, 32) \
    M(set_temporary_allocator, 42, 35, 35, 34) \
    M(get_temporary_allocator, 43, 36, 36, 35) \
    M(set_listener, NONE, 43, 43, 42) \
    M(get_listener, NONE, 44, 44, 43) \
    M(accept /* setTensorDebugState */, NONE, 45, 45, 44) \
    M(accept /* setAllTensorsDebugState */, NONE, 47, 47, 46)

#define BUILDER_METHODS(M) \
    M(set_allocator, 8, 6, 6, 4) \
    M(create_config, 9, 7, 7, 5) \
    M(create_network, 11, 8, 8, 6) \
    M(set_recorder, 13, 10, 10, 8) \
    M(get_recorder, 14, 11, 11, 9) \
    M(build_engine, 10, NONE, 20, 17) \
    M(build_serialized, 17, 14, 14, 11) \
    M(build_to_stream, NONE, NONE, 21, 18) \
    M(get_logger, 19, 16, 16, 13)

#define CONFIG_METHODS(M) \
    M(accept /* setMemoryPoolLimit */, 47, 43, 43, 32) \
    M(set_monitor, NONE, 56, 56, 45) \
    M(get_monitor, NONE, 57, 57, 46)

#define HOST_MEMORY_METHODS(M) \
    M(host_data, 2, 2, 2, 2) \
    M(host_size, 3, 3, 3, 3) \
    M(host_type, 4, 4, 4, 4)
