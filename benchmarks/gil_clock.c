/* Preloaded into Python, adds up the time that its one thread spends with the GIL released. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <time.h>

double released_seconds;
long releases;

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

void *PyEval_SaveThread(void) {
    static void *(*real)(void);
    if (!real) real = dlsym(RTLD_NEXT, __func__);
    void *state = real();
    releases++, released_seconds -= now();
    return state;
}

void PyEval_RestoreThread(void *state) {
    static void (*real)(void *);
    if (!real) real = dlsym(RTLD_NEXT, __func__);
    released_seconds += now();
    real(state);
}
