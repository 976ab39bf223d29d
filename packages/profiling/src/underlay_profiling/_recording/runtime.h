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
