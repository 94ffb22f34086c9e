/* A strict stand-in for libcuda.so.1, to run under NVIDIA's real bindings. cuda_control.py steers it.
 *
 * Device memory is untouched host memory, and streams finish their work at once. Where the real
 * driver's behaviour is not known, this one takes the side that is worse for a sampler. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef uint64_t u64;
enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, NO_DEVICE = 100, INVALID_DEVICE = 101,
       INVALID_CONTEXT = 201, ILLEGAL_STATE = 401, CAPTURE_UNSUPPORTED = 900, CAPTURE_INVALIDATED = 901 };
enum { GLOBAL, THREAD_LOCAL, RELAXED };
enum { GPUS = 8, PROCESSES = 64, POOLS_SUPPORTED = 115 };
#define CAPACITY (16ull << 30)
#define CONTEXT_BYTES (300ull << 20)

typedef struct { u64 used, used_high, reserved, reserved_high; } Counters;
typedef struct { Counters n; u64 threshold; int device; } Pool;
typedef struct { int device; } Context;
typedef struct { Context primary; int gpu, retained, contexts; u64 plain; Counters graph; Pool pool, *current; } Device;
typedef struct Block { struct Block *next; char *at; u64 size; Device *device; Pool *pool; int in_graph, live, mapped; } Block;
typedef struct { enum { ALLOC, FREE, FILL } kind; Block *block; char *at; int value; u64 size; } Node;
typedef struct { int count; Node nodes[64]; } Graph;
typedef struct Stream { struct Stream *next; Graph *capture; int mode, spoiled; pthread_t thread; } Stream;
typedef struct { char name[64]; int calls, error; } Function;
typedef struct { u64 pid, bytes[GPUS]; } Process; /* libnvidia-ml.c reads these */

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static Function functions[128];
static Device devices[GPUS];
static Block *blocks;
static Stream *streams;
static Process *processes, *self;
static int device_count, initialised, forked, hanging, waiting;
static __thread Context *context;
static __thread int thread_mode = GLOBAL;

static int setting(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }
static void unlock(int *unused) { pthread_mutex_unlock(&mutex); }
static Function *function(const char *name) {
    Function *f = functions;
    while (*f->name && strcmp(f->name, name)) f++;
    if (!*f->name) strcpy(f->name, name);
    return f;
}

#define LOCK int held __attribute__((cleanup(unlock))) = pthread_mutex_lock(&mutex)
#define TRY(call) do { int result = (call); if (result) return result; } while (0)
#define COUNT LOCK; static Function *me; if (!me) me = function(__func__); me->calls++; TRY(me->error)
#define ENTER COUNT; if (!initialised) return NOT_INITIALIZED
#define ON(ordinal) ENTER; if (ordinal < 0 || ordinal >= device_count) return INVALID_DEVICE; \
    Device *d __attribute__((unused)) = devices + ordinal
#define IN_CONTEXT ENTER; if (!context) return INVALID_CONTEXT; \
    Device *d __attribute__((unused)) = devices + context->device

/* What the guide calls a potentially unsafe call: it fails, and ruins the captures that forbid it. */
static int unsafe(void) {
    int error = 0;
    for (Stream *s = streams; s && thread_mode != RELAXED; s = s->next) {
        int own = pthread_equal(s->thread, pthread_self());
        if (s->capture && (own ? s->mode != RELAXED : s->mode == GLOBAL && thread_mode == GLOBAL))
            s->spoiled = 1, error = CAPTURE_UNSUPPORTED;
    }
    return error;
}
static int query(Device *d) {
    if (!d->contexts) function("query with no context")->calls++;
    return unsafe();
}
static Graph *capturing(Stream *s) { return (uintptr_t)s > 2 ? s->capture : NULL; } /* 0 to 2: default streams */

static int settle(Device *d) {
    u64 pools = d->pool.n.reserved + (d->current == &d->pool ? 0 : d->current->n.reserved);
    self->bytes[d->gpu] = d->contexts * CONTEXT_BYTES + d->plain + d->graph.reserved + pools;
    return 0;
}
static void use(Counters *n, u64 bytes) {
    n->used += bytes;
    if (n->reserved < n->used) n->reserved = n->used;
    if (n->used_high < n->used) n->used_high = n->used;
    if (n->reserved_high < n->reserved) n->reserved_high = n->reserved;
}

/* Start-up */

static void before_fork(void) { pthread_mutex_lock(&mutex); }
static void after_fork(void) { unlock(NULL); }
static void in_child(void) { forked |= initialised, initialised = 0, unlock(NULL); }
__attribute__((constructor)) static void load(void) { pthread_atfork(before_fork, after_fork, in_child); }

int cuGetProcAddress_v2(const char *name, void **found, int version, u64 flags, int *status) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    char newer[128];
    snprintf(newer, sizeof newer, "%s_v2", name);
    int first_form = !strcmp(name, "cuDeviceGetUuid") && version < 11040;
    if (first_form || !(*found = dlsym(library, newer))) *found = dlsym(library, name);
    if (status) *status = !*found;
    return 0;
}
int cuInit(unsigned flags) {
    COUNT;
    if (forked || initialised) return forked ? NOT_INITIALIZED : 0;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES") ?: "0,1,2,3,4,5,6,7", *shared = getenv("STANDIN_MACHINE");
    for (device_count = 0; *visible; visible++)
        if (*visible >= '0' && *visible < '0' + setting("STANDIN_GPUS", 1)) {
            Device *d = devices + device_count;
            *d = (Device){.primary = {device_count}, .gpu = *visible - '0', .pool.device = device_count, .current = &d->pool};
            device_count++;
        }
    if (!device_count) return NO_DEVICE;
    int file = shared ? open(shared, O_RDWR | O_CREAT, 0600) : -1;
    if (shared && ftruncate(file, PROCESSES * sizeof *self)) abort();
    processes = mmap(0, PROCESSES * sizeof *self, PROT_READ | PROT_WRITE, MAP_SHARED | (shared ? 0 : MAP_ANONYMOUS), file, 0);
    for (self = processes; !__sync_bool_compare_and_swap(&self->pid, 0, getpid());) self++;
    initialised = 1;
    return 0;
}
int cuDriverGetVersion(int *version) { COUNT; *version = 13000; return 0; }
int cuGetErrorName(int error, const char **name) {
    static const char *names[1000] = {
        [4] = "CUDA_ERROR_DEINITIALIZED", [700] = "CUDA_ERROR_ILLEGAL_ADDRESS", [801] = "CUDA_ERROR_NOT_SUPPORTED",
        [900] = "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED", [999] = "CUDA_ERROR_UNKNOWN"};
    return (*name = error >= 0 && error < 1000 ? names[error] : NULL) ? 0 : INVALID_VALUE;
}

/* Devices and contexts */

int cuDeviceGetCount(int *count) { ENTER; *count = device_count; return 0; }
int cuDeviceGet(int *device, int ordinal) { ON(ordinal); *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int size, int device) { ON(device); snprintf(name, size, "Stand-in GPU %d", d->gpu); return 0; }
int cuDeviceGetUuid(char *uuid, int device) { ON(device); memset(uuid, 0xa0 + d->gpu, 16); return 0; }
int cuDeviceGetUuid_v2(char *uuid, int device) {
    ON(device);
    memset(uuid, (setting("STANDIN_MIG", 0) ? 0xb0 : 0xa0) + d->gpu, 16);
    return 0;
}
int cuDeviceGetAttribute(int *value, int attribute, int device) { ON(device); *value = attribute == POOLS_SUPPORTED; return 0; }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) { ON(device); *flags = 0, *active = d->retained > 0; return 0; }
int cuDevicePrimaryCtxRetain(Context **made, int device) {
    ON(device);
    if (!d->retained++) d->contexts++;
    *made = &d->primary;
    return settle(d);
}
int cuDevicePrimaryCtxRelease_v2(int device) {
    ON(device);
    if (!d->retained) return INVALID_CONTEXT;
    if (!--d->retained) d->contexts--;
    return settle(d);
}
int cuCtxCreate_v2(Context **made, unsigned flags, int device) {
    ON(device);
    *made = context = malloc(sizeof *context);
    context->device = device, d->contexts++;
    return settle(d);
}
int cuCtxSetCurrent(Context *next) { ENTER; context = next; return 0; }
int cuCtxGetCurrent(Context **current) { ENTER; *current = context; return 0; }
int cuCtxGetDevice(int *device) { IN_CONTEXT; *device = context->device; return 0; }

/* Streams, events and waits */

static int synchronise(Device *d, Stream *stream) {
    if (capturing(stream)) return stream->spoiled = 1, CAPTURE_UNSUPPORTED;
    TRY(unsafe());
    for (waiting++; hanging; pthread_mutex_lock(&mutex)) unlock(NULL), usleep(1000);
    waiting--;
    Counters *n = &d->current->n; /* a pool gives back its idle memory here, down to its threshold */
    if (n->reserved > d->current->threshold) n->reserved = n->used > d->current->threshold ? n->used : d->current->threshold;
    return settle(d);
}
int cuStreamCreate(Stream **made, unsigned flags) {
    IN_CONTEXT;
    *made = calloc(1, sizeof **made);
    (*made)->next = streams, streams = *made;
    return 0;
}
int cuStreamSynchronize(Stream *stream) { IN_CONTEXT; return synchronise(d, stream); }
int cuCtxSynchronize(void) { IN_CONTEXT; return synchronise(d, NULL); }
int cuEventCreate(void **made, unsigned flags) { IN_CONTEXT; *made = malloc(1); return 0; }
int cuEventSynchronize(void *event) { IN_CONTEXT; return synchronise(d, NULL); }

/* Memory */

static Block *block_at(char *at) {
    Block *b = blocks;
    while (b && !(b->at <= at && at < b->at + b->size)) b = b->next;
    return b;
}
static int record(Graph *graph, Node node) {
    if (graph->count == sizeof graph->nodes / sizeof node) return OUT_OF_MEMORY;
    graph->nodes[graph->count++] = node;
    return 0;
}
static int allocate(char **at, u64 size, Device *d, Pool *pool, Graph *graph) {
    if (!size) return INVALID_VALUE;
    if (self->bytes[d->gpu] + size > CAPACITY) return OUT_OF_MEMORY;
    *at = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    Block *b = malloc(sizeof *b);
    *b = (Block){blocks, *at, size, d, pool, .in_graph = !!graph, .live = !graph};
    blocks = b;
    if (graph) return record(graph, (Node){ALLOC, b});
    if (pool) use(&pool->n, size); else d->plain += size;
    return settle(d);
}
static int release(char *at, Graph *graph) {
    Block *b = block_at(at);
    if (b && graph) return record(graph, (Node){FREE, b});
    if (!b || !b->live) return INVALID_VALUE;
    b->live = 0;
    if (b->in_graph) return 0; /* "used" means mapped, so it does not fall here */
    if (b->pool) b->pool->n.used -= b->size; else b->device->plain -= b->size;
    munmap(b->at, b->size), b->size = 0;
    return settle(b->device);
}
int cuMemAlloc_v2(char **at, u64 size) { IN_CONTEXT; TRY(unsafe()); return allocate(at, size, d, NULL, NULL); }
int cuMemFree_v2(char *at) { IN_CONTEXT; TRY(unsafe()); return release(at, NULL); }
int cuMemAllocAsync(char **at, u64 size, Stream *s) { IN_CONTEXT; return allocate(at, size, d, d->current, capturing(s)); }
int cuMemFreeAsync(char *at, Stream *s) { IN_CONTEXT; return release(at, capturing(s)); }
int cuMemsetD8Async(char *at, unsigned char value, u64 size, Stream *s) {
    IN_CONTEXT;
    if (capturing(s)) return record(s->capture, (Node){FILL, NULL, at, value, size});
    memset(at, value, size);
    return 0;
}
/* TensorRT's IStreamReaderV2 binding calls these two. The stand-in libnvinfer does no cuInit before. */
int cuMemcpyHtoD_v2(void *to, const void *from, u64 size) { COUNT; memcpy(to, from, size); return 0; }
int cuPointerGetAttribute(unsigned *memory_type, int attribute, char *at) {
    COUNT;
    if (attribute != 2 || !block_at(at)) return INVALID_VALUE; /* as for any plain host pointer */
    *memory_type = 2;
    return 0;
}

/* Stream-ordered pools */

int cuDeviceGetDefaultMemPool(Pool **pool, int device) { ON(device); TRY(query(d)); *pool = &d->pool; return 0; }
int cuDeviceGetMemPool(Pool **pool, int device) { ON(device); TRY(query(d)); *pool = d->current; return 0; }
int cuDeviceSetMemPool(int device, Pool *pool) { ON(device); d->current = pool; return 0; }
int cuMemPoolCreate(Pool **made, const int *properties) {
    ENTER;
    *made = calloc(1, sizeof **made);
    (*made)->device = properties[3]; /* location.id */
    return 0;
}
int cuMemPoolDestroy(Pool *pool) {
    ON(pool->device);
    if (d->current == pool) d->current = &d->pool;
    return settle(d);
}
int cuMemPoolGetAttribute(Pool *pool, int attribute, u64 *value) {
    ENTER;
    TRY(query(devices + pool->device));
    u64 values[] = {pool->threshold, pool->n.reserved, pool->n.reserved_high, pool->n.used, pool->n.used_high};
    if (attribute < 4 || attribute > 8) return INVALID_VALUE;
    *value = values[attribute - 4];
    return 0;
}
int cuMemPoolSetAttribute(Pool *pool, int attribute, u64 *value) {
    ENTER;
    if (attribute != 4) return INVALID_VALUE;
    pool->threshold = *value;
    return 0;
}

/* Capture and graphs */

int cuThreadExchangeStreamCaptureMode(int *mode) {
    ENTER;
    int previous = thread_mode;
    thread_mode = *mode, *mode = previous;
    return 0;
}
int cuStreamBeginCapture_v2(Stream *s, int mode) {
    IN_CONTEXT;
    if ((uintptr_t)s <= 2 || s->capture) return ILLEGAL_STATE;
    *s = (Stream){s->next, calloc(1, sizeof(Graph)), mode, 0, pthread_self()};
    return 0;
}
int cuStreamEndCapture(Stream *s, Graph **graph) {
    IN_CONTEXT;
    if (!capturing(s)) return ILLEGAL_STATE;
    *graph = s->spoiled ? NULL : s->capture, s->capture = NULL;
    return s->spoiled ? CAPTURE_INVALIDATED : 0;
}
int cuGraphInstantiateWithFlags(Graph **made, Graph *graph, u64 flags) {
    IN_CONTEXT;
    *made = memcpy(malloc(sizeof *graph), graph, sizeof *graph);
    return 0;
}
int cuGraphLaunch(Graph *graph, Stream *stream) {
    IN_CONTEXT;
    for (Node *node = graph->nodes; node < graph->nodes + graph->count; node++) {
        Block *b = node->block;
        if (node->kind == FILL) memset(node->at, node->value, node->size);
        else if (node->kind == FREE) b->live = 0;
        else if (b->live) return INVALID_VALUE; /* the last launch's allocation was never freed */
        else use(&d->graph, b->mapped ? 0 : b->size), b->live = b->mapped = 1;
    }
    return settle(d);
}
static void unmap_if_idle(Block *b) {
    if (b && b->mapped && !b->live) b->mapped = 0, b->device->graph.used -= b->size;
}
int cuGraphDestroy(Graph *graph) { ENTER; free(graph); return 0; }
int cuGraphExecDestroy(Graph *graph) {
    ENTER;
    for (int i = 0; i < graph->count; i++) unmap_if_idle(graph->nodes[i].block);
    free(graph);
    return 0;
}
int cuDeviceGraphMemTrim(int device) {
    ON(device);
    for (Block *b = blocks; b; b = b->next) if (b->device == d) unmap_if_idle(b);
    d->graph.reserved = d->graph.used;
    return settle(d);
}
int cuDeviceGetGraphMemAttribute(int device, unsigned attribute, u64 *value) {
    ON(device);
    TRY(query(d));
    if (attribute > 3) return INVALID_VALUE;
    *value = ((u64 *)&d->graph)[attribute];
    return 0;
}
int cuDeviceSetGraphMemAttribute(int device, int attribute, u64 *value) {
    ON(device);
    if (*value || (attribute != 1 && attribute != 3)) return INVALID_VALUE;
    ((u64 *)&d->graph)[attribute] = ((u64 *)&d->graph)[attribute - 1];
    return 0;
}

/* Controls */

void standin_fail(const char *name, int error) { LOCK; function(name)->error = error; }
void standin_hang(int on) { LOCK; hanging = on; }
int standin_waiting(void) { LOCK; return waiting; }
int standin_contexts(int device) { LOCK; return devices[device].contexts; }
void standin_set_graph(int device, Counters *n) { LOCK; devices[device].graph = *n, settle(devices + device); }
Function *standin_functions(void) { return functions; }
Process *standin_processes(void) { return processes; }
