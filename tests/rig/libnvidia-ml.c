/* A stand-in for libnvidia-ml.so.1, to run under the real nvidia-ml-py. cuda_control.py steers it.
 *
 * It reports what the processes on the stand-in libcuda hold. Like NVML, it ignores CUDA_VISIBLE_DEVICES. */
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef uint64_t u64;
enum { UNINITIALIZED = 1, INVALID_ARGUMENT = 2, NO_PERMISSION = 4, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7 };
enum { GPUS = 8, PROCESSES = 64 };
#define CAPACITY (16ull << 30)

typedef struct { u64 pid, bytes[GPUS]; } Process; /* as in libcuda.c */
typedef struct { unsigned pid; u64 bytes; unsigned gpu_instance, compute_instance; } ProcessInfo;
typedef struct { int gpu, instance; } Handle;
typedef struct { u64 total, free, used; } Memory;

static Handle handles[GPUS][2];
static char failing[64];
static int users, error, pid_offset, hide_bytes;

static int setting(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

#define FAIL_ON_REQUEST if (error && !strncmp(__func__, failing, strlen(failing))) return error
#define ENTER FAIL_ON_REQUEST; if (!users) return UNINITIALIZED
/* Under MIG, only an instance's handle answers about memory. */
#define ABOUT_MEMORY ENTER; if (setting("STANDIN_MIG", 0) && !handle->instance) return NO_PERMISSION

static unsigned running(int gpu, ProcessInfo *found) {
    static Process *(*table)(void);
    void *cuda = table ? NULL : dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (cuda) table = dlsym(cuda, "standin_processes");
    Process *all = table ? table() : NULL;
    unsigned count = 0;
    for (Process *p = all; p && p < all + PROCESSES && p->pid; p++)
        if (p->bytes[gpu] && !kill(p->pid, 0)) found[count++] = (ProcessInfo){p->pid + pid_offset, p->bytes[gpu], -1, -1};
    return count;
}
static void spell(Handle h, char *uuid) {
    uuid += sprintf(uuid, h.instance ? "MIG" : "GPU");
    for (int i = 0; i < 16; i++)
        uuid += sprintf(uuid, i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-%x" : "%x", (h.instance ? 0xb0 : 0xa0) + h.gpu);
}
static int give(Handle h, Handle **handle) { *(*handle = &handles[h.gpu][h.instance]) = h; return 0; }

int nvmlInitWithFlags(unsigned flags) { FAIL_ON_REQUEST; users++; return 0; }
int nvmlShutdown(void) { ENTER; users--; return 0; }
const char *nvmlErrorString(int code) { return "Unknown Error"; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { ENTER; snprintf(text, size, "580.65.06"); return 0; }
int nvmlSystemGetCudaDriverVersion(int *version) { ENTER; *version = 13000; return 0; }
int nvmlSystemGetCudaDriverVersion_v2(int *version) { return nvmlSystemGetCudaDriverVersion(version); }
int nvmlDeviceGetCount_v2(unsigned *count) { ENTER; *count = setting("STANDIN_GPUS", 1); return 0; }
int nvmlDeviceGetName(Handle *handle, char *text, unsigned size) { ENTER; snprintf(text, size, "Stand-in GPU %d", handle->gpu); return 0; }
int nvmlDeviceGetUUID(Handle *handle, char *text, unsigned size) { ENTER; spell(*handle, text); return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Handle **handle) {
    ENTER;
    return index < setting("STANDIN_GPUS", 1) ? give((Handle){index, 0}, handle) : INVALID_ARGUMENT;
}
int nvmlDeviceGetHandleByUUID(const char *wanted, Handle **handle) {
    ENTER;
    char uuid[48];
    for (Handle h = {0}; h.gpu < setting("STANDIN_GPUS", 1); h.gpu++)
        for (h.instance = 0; h.instance <= setting("STANDIN_MIG", 0); h.instance++)
            if (spell(h, uuid), !strcmp(uuid, wanted)) return give(h, handle);
    return NOT_FOUND;
}
int nvmlDeviceGetMemoryInfo(Handle *handle, Memory *memory) {
    ABOUT_MEMORY;
    ProcessInfo found[PROCESSES];
    memory->used = 0;
    for (unsigned i = running(handle->gpu, found); i--;) memory->used += found[i].bytes;
    memory->total = CAPACITY, memory->free = CAPACITY - memory->used;
    return 0;
}
int nvmlDeviceGetComputeRunningProcesses_v3(Handle *handle, unsigned *count, ProcessInfo *infos) {
    ABOUT_MEMORY;
    ProcessInfo found[PROCESSES];
    unsigned room = *count;
    if ((*count = running(handle->gpu, found)) > room) return INSUFFICIENT_SIZE;
    for (unsigned i = 0; i < *count; i++) {
        infos[i] = found[i];
        if (hide_bytes) infos[i].bytes = -1;
    }
    return 0;
}

/* Controls */

void standin_fail(const char *prefix, int code) { snprintf(failing, sizeof failing, "%s", prefix), error = code; }
void standin_report(int offset, int hide) { pid_offset = offset, hide_bytes = hide; }
