/* A stand-in libnvinfer: it computes nothing, and calls the program's callbacks as TensorRT's documented
 * contracts say. site/standin.py describes what it does, and controls it through the standin_* symbols. */
#include "nvinfer.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

int PyGILState_Ensure(void);
void PyGILState_Release(int);

/* Settings. */
_Atomic int64_t standin_output_size = 1024, standin_temporary_size = 512, standin_alignment = 256,
    standin_threads, standin_rounds = 1, standin_enqueue_fails, standin_refuse_next_setter,
    standin_ignore_next_setter, standin_double_free, standin_unknown_free, standin_keep_temporary,
    standin_skip_destructor_free, standin_notify_shape_first;
_Atomic double standin_enqueue_seconds, standin_load_seconds, standin_build_seconds, standin_context_gil_seconds;

/* What callbacks returned. */
_Atomic uint64_t got_allocation, got_deallocation, got_output, got_debug, got_seek, got_step, got_report,
    got_bytes_read, got_bytes_written;

enum { TENSORS = 5, BUILD_WORKSPACE = 1 << 16 };
static const char *const tensors[TENSORS] = {"input", "output", "output1", "output2", "output3"};
typedef struct { char magic[8], name[256]; int64_t weights, device_memory, outputs, size; } Plan;
static const Plan built = {"STANDIN", "Unnamed Network 0", 4096, 2048, 1, sizeof(Plan)};

/* One shape serves every kind of object. The bindings hold the Handle, and call `methods` with the Object. */
typedef struct Object Object;
typedef struct { void **destructors; Object *object; } Handle;
struct Object {
    void **methods;
    Handle handle;
    Plan plan;
    Object *parent;
    void *logger, *recorder, *allocator, *temporary, *listener, *profiler, *monitor;
    void *block, *addresses[TENSORS], *output_allocators[TENSORS];
};
static void *runtime_methods[SLOTS], *engine_methods[SLOTS], *context_methods[SLOTS], *builder_methods[SLOTS],
    *config_methods[SLOTS], *host_memory_methods[SLOTS], *no_methods[SLOTS];

/* Reads the setting as it waits, so that another thread can end a hang. */
static void wait_for(_Atomic double *seconds) {
    struct timespec start, now;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (now = start; now.tv_sec - start.tv_sec + (now.tv_nsec - start.tv_nsec) / 1e9 < *seconds;) {
        usleep(2000);
        clock_gettime(CLOCK_MONOTONIC, &now);
    }
}

static void say(Object *o, int severity, const char *text) { CALL(void, o->logger, LOG, severity, text); }

static void *fail(Object *o, int code, const char *text) {
    say(o, ERROR, text);
    if (o->recorder) got_report = CALL(bool, o->recorder, REPORT_ERROR, code, text);
    return NULL;
}

/* Memory. Work on a stream uses the async methods, where the release has them. */

static void *allocate(void *allocator, uint64_t size, void *stream) {
    uint64_t alignment = standin_alignment;
    void *block = stream && RELEASE >= 1000
        ? CALL(void *, allocator, ALLOCATE_ASYNC, size, alignment, 0u, stream)
        : CALL(void *, allocator, ALLOCATE, size, alignment, 0u);
    got_allocation = (uintptr_t)block;
    return block;
}

static void deallocate(void *allocator, void *block, void *stream) {
    got_deallocation = stream && RELEASE >= 1000
        ? CALL(bool, allocator, DEALLOCATE_ASYNC, block, stream)
        : CALL(bool, allocator, DEALLOCATE, block);
}

static void release(void *allocator, void *block, void *stream) {
    deallocate(allocator, block, stream);
    if (standin_double_free) deallocate(allocator, block, stream);
    if (standin_unknown_free) deallocate(allocator, (void *)0xdead0000, stream);
}

/* Objects. */

static void destroy(Handle *handle) {
    Object *o = handle->object;
    if (o->block && !standin_skip_destructor_free) release(o->allocator, o->block, NULL);
    free(o);
}

static Object *create(void **methods, Object *parent) {
    /* pybind11 reads the offset and type info that lie before a vtable. */
    static void *vtable[] = {NULL, NULL, destroy, destroy};
    Object *o = malloc(sizeof *o);
    *o = (Object){methods, {vtable + 2, o}, parent->plan, parent, parent->logger, parent->recorder, parent->allocator};
    return o;
}

static Handle *with_memory(Object *o, uint64_t size) {
    if (!o->allocator || !size || (o->block = allocate(o->allocator, size, NULL))) return &o->handle;
    fail(o, FAILED_ALLOCATION, "out of memory: the allocator returned null");
    free(o);
    return NULL;
}

static bool attach(void **place, void *callback) {
    if (standin_refuse_next_setter) return standin_refuse_next_setter = false;
    if (!standin_ignore_next_setter) *place = callback;
    standin_ignore_next_setter = false;
    return true;
}

#define SETTER(name, field) static bool set_##name(Object *o, void *value) { return attach(&o->field, value); }
#define GETTER(name, field) static void *get_##name(Object *o) { return o->field; }
#define PROPERTY(name, field) SETTER(name, field) GETTER(name, field)
SETTER(allocator, allocator)
GETTER(logger, logger)
GETTER(name, plan.name)
PROPERTY(recorder, recorder)
PROPERTY(temporary_allocator, temporary)
PROPERTY(listener, listener)
PROPERTY(profiler, profiler)
PROPERTY(monitor, monitor)
static bool accept(Object *o) { return true; }

/* Runtime. */

static Handle *load(Object *o, const Plan *plan) {
    Object *engine = create(engine_methods, o);
    engine->plan = *plan;
    return with_memory(engine, plan->weights);
}

static bool is_plan(const Plan *plan) { return !memcmp(plan->magic, built.magic, sizeof built.magic); }
static Handle *bad_plan(Object *o) { return fail(o, INVALID_ARGUMENT, "the plan is not a serialized engine"); }

static Handle *deserialize_bytes(Object *o, const Plan *plan, size_t size) {
    wait_for(&standin_load_seconds);
    if (size < sizeof *plan || !is_plan(plan) || size < plan->size) return bad_plan(o);
    say(o, VERBOSE, "Deserializing the plan");
    say(o, WARNING, "The plan was built for another device");
    say(o, INFO, "Loaded the engine");
    return load(o, plan);
}

static bool read_exactly(void *reader, void *buffer, int64_t size) {
    int64_t count = size ? CALL(int64_t, reader, READ, buffer, size, NULL) : 0;
    got_bytes_read += count;
    return count == size;
}

static Handle *deserialize_stream(Object *o, void *reader, bool rewind) {
    Plan header;
    if (!read_exactly(reader, &header, sizeof header) || !is_plan(&header)) return bad_plan(o);
    if (rewind && !(got_seek = CALL(bool, reader, SEEK, (int64_t)0, 0))) return bad_plan(o);
    Plan *plan = malloc(header.size);
    *plan = header;
    int64_t offset = rewind ? 0 : sizeof header;
    bool whole = read_exactly(reader, (char *)plan + offset, header.size - offset);
    Handle *engine = whole ? deserialize_bytes(o, plan, header.size) : bad_plan(o);
    free(plan);
    return engine;
}
static Handle *deserialize_reader(Object *o, void *reader) { return deserialize_stream(o, reader, false); }
static Handle *deserialize_reader_v2(Object *o, void *reader) { return deserialize_stream(o, reader, true); }

/* Engine. */

static int64_t device_memory_size(Object *o) { return o->plan.device_memory; }
static int64_t weights_size(Object *o) { return o->plan.weights; }
static int tensor_count(Object *o) { return 1 + o->plan.outputs; }
static const char *tensor_name(Object *o, int i) { return i >= 0 && i < tensor_count(o) ? tensors[i] : NULL; }
static int tensor_index(Object *o, const char *name) {
    int i = tensor_count(o) - 1;
    while (i >= 0 && strcmp(name, tensors[i])) i--;
    return i;
}
static int tensor_mode(Object *o, const char *name) { return tensor_index(o, name) > 0 ? 2 : tensor_index(o, name) + 1; }
static int tensor_type(Object *o) { return 0; /* float32 */ }
static Dims tensor_shape(Object *o) { return (Dims){2, {1, standin_output_size / sizeof(float)}}; }

static Handle *new_context(Object *o, uint64_t size) {
    if (standin_context_gil_seconds > 0) {
        int state = PyGILState_Ensure();
        wait_for(&standin_context_gil_seconds);
        PyGILState_Release(state);
    }
    return with_memory(create(context_methods, o), size);
}
static Handle *create_bare_context(Object *o) { return new_context(o, 0); }
static Handle *create_configured_context(Object *o) { return new_context(o, o->plan.device_memory); }
static Handle *create_context(Object *o, int strategy) {
    bool user_managed = RELEASE >= 1000 && strategy == 2;
    return new_context(o, user_managed ? 0 : o->plan.device_memory);
}
static Handle *create_runtime_config(Object *o) { return &create(no_methods, o)->handle; }

/* Context. */

static Handle *get_engine(Object *o) { return &o->parent->handle; }
static void set_name(Object *o, const char *name) { snprintf(o->plan.name, sizeof o->plan.name, "%s", name); }
static bool set_address(Object *o, const char *name, void *address) {
    int i = tensor_index(o, name);
    if (i >= 0) o->addresses[i] = address;
    return i >= 0;
}
static void *get_address(Object *o, const char *name) {
    int i = tensor_index(o, name);
    return i >= 0 ? o->addresses[i] : NULL;
}
static bool set_output_allocator(Object *o, const char *name, void *allocator) {
    int i = tensor_index(o, name);
    return i > 0 && attach(&o->output_allocators[i], allocator);
}
static void *get_output_allocator(Object *o, const char *name) {
    int i = tensor_index(o, name);
    return i > 0 ? o->output_allocators[i] : NULL;
}

/* `outputs` keeps native threads from reallocating one tensor at once, which no contract allows. */
typedef struct { Object *context; void *stream; pthread_mutex_t outputs; _Atomic bool failed; } Run;

static bool allocate_output(Run *run, int i, void **address) {
    Object *o = run->context;
    void *allocator = o->output_allocators[i];
    *address = o->addresses[i];
    if (!allocator) return true;
    Dims shape = tensor_shape(o);
    uint64_t size = standin_output_size, alignment = standin_alignment;
    pthread_mutex_lock(&run->outputs);
    if (standin_notify_shape_first) CALL(void, allocator, NOTIFY_SHAPE, tensors[i], &shape);
    *address = CALL(void *, allocator, REALLOCATE_OUTPUT, tensors[i], *address, size, alignment, run->stream);
    got_output = (uintptr_t)*address;
    if (*address && !standin_notify_shape_first) CALL(void, allocator, NOTIFY_SHAPE, tensors[i], &shape);
    pthread_mutex_unlock(&run->outputs);
    return *address;
}

static void profile(Object *o) {
    /* Not CALL, which would pass the float as a double. */
    void (*report)(void *, const char *, float) = (*(void ***)o->profiler)[REPORT_LAYER_TIME];
    report(o->profiler, "layer", 0.25f);
}

static bool infer(Run *run) {
    Object *o = run->context;
    void *temporary = o->temporary, *scratch = NULL, *address = NULL;
    if (temporary && standin_temporary_size && !(scratch = allocate(temporary, standin_temporary_size, run->stream)))
        return false;
    bool ok = true;
    for (int i = o->plan.outputs; ok && i > 0; i--) ok = allocate_output(run, i, &address);
    Dims shape = tensor_shape(o);
    if (ok && o->listener)
        got_debug = CALL(bool, o->listener, PROCESS_DEBUG_TENSOR, address, 0, 0, &shape, "output", run->stream);
    if (ok && o->profiler) profile(o);
    if (scratch && !standin_keep_temporary) release(temporary, scratch, run->stream);
    return ok;
}

static void *infer_rounds(void *argument) {
    Run *run = argument;
    for (int64_t left = standin_rounds; left > 0; left--)
        if (!infer(run)) run->failed = true;
    return NULL;
}

static bool enqueue(Object *o, void *stream) {
    wait_for(&standin_enqueue_seconds);
    if (standin_enqueue_fails) return fail(o, FAILED_EXECUTION, "the kernel could not be launched");
    Run run = {o, stream, PTHREAD_MUTEX_INITIALIZER};
    int count = standin_threads;
    pthread_t threads[count + 1];
    for (int i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, infer_rounds, &run)) abort();
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    if (!count) infer_rounds(&run);
    return !run.failed || fail(o, FAILED_ALLOCATION, "out of memory: the allocator returned null");
}
static bool enqueue_v2(Object *o, void **bindings, void *stream) { return enqueue(o, stream); }
static bool execute_v2(Object *o) { return enqueue(o, NULL); }

/* Builder. */

static Handle *create_config(Object *o) { return &create(config_methods, o)->handle; }
static Handle *create_network(Object *o) { return &create(no_methods, o)->handle; }

static bool build(Object *o, Handle *config) {
    void *monitor = config->object->monitor;
    Handle *workspace = with_memory(create(no_methods, o), BUILD_WORKSPACE);
    if (!workspace) return false;
    bool ok = true;
    if (monitor) CALL(void, monitor, PHASE_START, "Building engine", NULL, 2);
    wait_for(&standin_build_seconds);
    for (int step = 0; monitor && ok && step < 2; step++)
        ok = got_step = CALL(bool, monitor, STEP_COMPLETE, "Building engine", step);
    if (monitor) CALL(void, monitor, PHASE_FINISH, "Building engine");
    if (workspace->object->block) release(o->allocator, workspace->object->block, NULL);
    free(workspace->object);
    say(o, ok ? INFO : ERROR, ok ? "Built the engine" : "The build was cancelled");
    return ok;
}

static Handle *build_engine(Object *o, Handle *network, Handle *config) {
    return build(o, config) ? load(o, &built) : NULL;
}
static Handle *build_serialized(Object *o, Handle *network, Handle *config) {
    return build(o, config) ? &create(host_memory_methods, o)->handle : NULL;
}
static bool build_to_stream(Object *o, Handle *network, Handle *config, void *writer) {
    if (!build(o, config)) return false;
    for (int64_t half = sizeof built / 2, offset = 0; offset < sizeof built; offset += half) {
        int64_t count = CALL(int64_t, writer, WRITE, (const char *)&built + offset, half);
        got_bytes_written += count;
        if (count != half) return fail(o, FAILED_EXECUTION, "the writer did not take all of the plan");
    }
    return true;
}
static const void *host_data(Object *o) { return &built; }
static size_t host_size(Object *o) { return sizeof built; }
static int host_type(Object *o) { return 2; /* int8 */ }

/* Callbacks on request, outside any of TensorRT's entry points. A context offers its temporary allocator first. */

static void *allocator_of(Handle *h) { return h->object->temporary ? h->object->temporary : h->object->allocator; }
void *standin_allocate(Handle *h, uint64_t size, void *stream) { return allocate(allocator_of(h), size, stream); }
bool standin_deallocate(Handle *h, void *block, void *stream) {
    deallocate(allocator_of(h), block, stream);
    return got_deallocation;
}
void *standin_reallocate(Handle *h, void *block, uint64_t size) {
    return CALL(void *, allocator_of(h), REALLOCATE, block, (uint64_t)standin_alignment, size);
}
void standin_free(Handle *h, void *block) { CALL(void, allocator_of(h), FREE, block); }
void standin_allocate_pairs(Handle *h, int64_t times, uint64_t size) {
    void *allocator = allocator_of(h);
    uint64_t alignment = standin_alignment;
    while (times-- > 0) CALL(bool, allocator, DEALLOCATE, CALL(void *, allocator, ALLOCATE, size, alignment, 0u));
}
void standin_log(Handle *h, int64_t times, int severity, const char *text) {
    while (times-- > 0) say(h->object, severity, text);
}
void standin_profile(Handle *h, int64_t times) {
    while (times-- > 0) profile(h->object);
}

/* What the bindings link to. */

static void missing(void) {
    fputs("The stand-in libnvinfer lacks this method: add it to tests/rig/nvinfer.h and nvinfer.c\n", stderr);
    abort();
}

#define FILL(methods, LIST) \
    table = methods; \
    for (int i = 0; i < SLOTS; i++) table[i] = missing; \
    LIST(PUT)
#define PUT(function, ...) table[SLOT(__VA_ARGS__)] = function;
#define NO_METHODS(M)

__attribute__((constructor)) static void fill_tables(void) {
    void **table;
    FILL(runtime_methods, RUNTIME_METHODS)
    FILL(engine_methods, ENGINE_METHODS)
    FILL(context_methods, CONTEXT_METHODS)
    FILL(builder_methods, BUILDER_METHODS)
    FILL(config_methods, CONFIG_METHODS)
    FILL(host_memory_methods, HOST_MEMORY_METHODS)
    FILL(no_methods, NO_METHODS)
}

static Handle *create_root(void **methods, void *logger) {
    Object *o = create(methods, &(Object){.logger = logger});
    o->parent = NULL;
    return &o->handle;
}
Handle *createInferRuntime_INTERNAL(void *logger) { return create_root(runtime_methods, logger); }
Handle *createInferBuilder_INTERNAL(void *logger) { return create_root(builder_methods, logger); }
bool initLibNvInferPlugins(void) { return true; }

#define ABSENT(name) void name(void) { missing(); }
ABSENT(createInferRefitter_INTERNAL)
ABSENT(createNvOnnxParser_INTERNAL)
ABSENT(createNvOnnxParserRefitter_INTERNAL)
ABSENT(getBuilderPluginRegistry)
ABSENT(getNvOnnxParserVersion)
ABSENT(getPluginRegistry)
ABSENT(_ZN11nvuffparser15createUffParserEv)
ABSENT(_ZN11nvuffparser8FieldMapC1EPKcPKvNS_9FieldTypeEi)
ABSENT(_ZN14nvcaffeparser117createCaffeParserEv)
ABSENT(_ZN14nvcaffeparser123shutdownProtobufLibraryEv)
