/* What the recorder needs of C and of CPython that Cython has no words for. */

#include <Python.h>
#include <stdint.h>

/* Another process may be reading: a record must be there before the count that covers it. */
#if defined(_MSC_VER)
#define publish(place, value) (*(volatile uint64_t *)(place) = (value))
#else
#define publish(place, value) __atomic_store_n(place, value, __ATOMIC_RELEASE)
#endif
#define observe(place) (*(volatile uint64_t *)(place))

/* The clock of time.perf_counter_ns. */
static inline int64_t perf_counter(void) {
#if defined(__linux__)
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
#elif PY_VERSION_HEX >= 0x030D0000
    PyTime_t time;
    (void)PyTime_PerfCounterRaw(&time);
    return time;
#else
    return _PyTime_GetPerfCounter();
#endif
}

/* The process's resident bytes, or 0 if there is no telling. It keeps the GIL, as it is quick. */
#if defined(__linux__)
#include <fcntl.h>
#include <unistd.h>
static int statm = -1;
static void forget_resident(void) {
    /* A daemon closes every descriptor, so this number may have become someone else's. */
    char link[32], target[64] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", statm);
    if (readlink(link, target, sizeof target - 1) > 0 && strstr(target, "/statm")) close(statm);
    statm = -1;
}
static int64_t resident_bytes(void) {
    char text[128] = "", *second;
    if (statm < 0) statm = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (pread(statm, text, sizeof text - 1, 0) <= 0 || !(second = strchr(text, ' '))) return 0;
    return strtoll(second, NULL, 10) * getpagesize();
}
#elif defined(__APPLE__)
#include <libproc.h>
#define forget_resident()
static int64_t resident_bytes(void) {
    struct proc_taskinfo task;
    int size = proc_pidinfo(getpid(), PROC_PIDTASKINFO, 0, &task, sizeof task);
    return size == sizeof task ? (int64_t)task.pti_resident_size : 0;
}
#else
#define forget_resident()
#define resident_bytes() 0
#endif

/* The bytes that glibc's malloc has handed out, and holds free. It walks the free lists. */
typedef struct { int64_t used, free; } HeapBytes;
#if defined(__GLIBC__)
#include <dlfcn.h>
typedef struct { size_t a[4], mapped, b[2], used, free, c; } HeapInfo; /* mallinfo2, from 2.33 */
static HeapBytes heap_bytes(void) {
    static HeapInfo (*read_info)(void);
    if (!read_info) read_info = (HeapInfo (*)(void))dlsym(RTLD_DEFAULT, "mallinfo2");
    HeapInfo info = read_info ? read_info() : (HeapInfo){0};
    return (HeapBytes){info.used + info.mapped, info.free};
}
#else
static HeapBytes heap_bytes(void) { return (HeapBytes){0, 0}; }
#endif

/* Calling an instance of `cls` calls the function that it holds at `offset`. */
static void call_through(PyObject *cls, Py_ssize_t offset) {
    PyTypeObject *type = (PyTypeObject *)cls;
    type->tp_vectorcall_offset = offset;
    type->tp_call = PyVectorcall_Call;
    type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
}

/* setattr, which refuses extension types. */
static int set_type_attribute(PyObject *cls, PyObject *name, PyObject *value) {
    int result = PyDict_SetItem(((PyTypeObject *)cls)->tp_dict, name, value);
    PyType_Modified((PyTypeObject *)cls);
    return result;
}
