/* Sees the files that compiled code uses, the interpreter included.
 *
 * Each loaded library calls `open` through a slot in its import table. `install` points those slots
 * at the wrappers here, which call the real function and then add an event to a buffer. Python
 * empties the buffer with `drain`. A wrapper runs on any thread, never takes the GIL, and leaves
 * `errno` as the real function set it.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#if !defined(__GLIBC__) || !(defined(__x86_64__) || defined(__aarch64__)) || defined(Py_GIL_DISABLED)
#error "needs 64-bit Linux with glibc, and a Python with the GIL"
#endif

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* Events. Both the kinds and the layout are those of events.py. */

enum { READ, UPDATE, LOOK, LIST, LINK, WRITE, APPEND, READ_OR_APPEND, MAKE_FOLDER, RENAME };

typedef struct {
    uint64_t mode, device, inode, size, modified, changed; /* all 0 if there is no such file */
} Stamp;

typedef struct {
    uint64_t time, thread, owner, helpers;
    Stamp stamp;
    uint32_t kind, length; /* of the name, which follows */
} Event;

#define NANOSECONDS(time) ((uint64_t)(time).tv_sec * 1000000000u + (uint64_t)(time).tv_nsec)

static Stamp stamp_from(const struct stat *s) {
    if (!s) return (Stamp){0};
    return (Stamp){s->st_mode, s->st_dev, s->st_ino, (uint64_t)s->st_size, NANOSECONDS(s->st_mtim), NANOSECONDS(s->st_ctim)};
}

#define NOBODY 0
#define MUTED UINT64_MAX

static PyTypeObject *owner_type; /* a subclass of bytes, whose instances hold an owner's number */
static PyObject *audit_handler;
static atomic_bool recording, moved;
static _Atomic uint64_t running_helpers; /* a bit for each; see `run_helper` */
static uint32_t process;

/* In a worker: the file that takes events to the parent, and the mapped number at its start, which
 * changes with each of the parent's calls and is 0 between them. */
static char parent_file[PATH_MAX];
static const volatile uint64_t *_Atomic parent_generation;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static char *buffer;
static size_t used, capacity;
static bool overflowed;
static uint64_t *seen; /* a set of the events' hashes, so that a loop adds each only once */
static size_t seen_count, seen_capacity;
static __thread bool busy; /* against a signal handler, or an allocator, that opens a file */

static inline bool watching(void) { return recording || (parent_generation && *parent_generation); }

/* Finds the owner among a context's variables. `PyContextVar_Get` would need the GIL. Traversing
 * does not: it counts no references, the tree is immutable, and only this thread can replace it. */
static int find_owner(PyObject *object, void *owner) {
    PyTypeObject *type = Py_TYPE(object);
    if (type == owner_type) {
        memcpy(owner, ((PyBytesObject *)object)->ob_sval, sizeof(uint64_t));
        return 1;
    }
    return strncmp(type->tp_name, "hamt", 4) ? 0 : type->tp_traverse(object, find_owner, owner);
}

static uint64_t current_owner(PyThreadState *state) {
    uint64_t owner = NOBODY;
    if (state && state->context) PyContext_Type.tp_traverse(state->context, find_owner, &owner);
    return owner;
}

/* Reads on to the end of a word, which the caller has filled with zeros. */
static uint64_t mix(uint64_t hash, const void *data, size_t size) {
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word;
        memcpy(&word, (const char *)data + at, 8);
        hash = (hash ^ word) * 0x9E3779B97F4A7C15u;
        hash ^= hash >> 32;
    }
    return hash;
}

static bool is_new(uint64_t hash) {
    if (2 * seen_count >= seen_capacity) {
        size_t old_size = seen_capacity, size = old_size ? 4 * old_size : 256;
        uint64_t *old = seen, *larger = calloc(size, sizeof *larger);
        if (!larger) return true;
        seen = larger, seen_capacity = size, seen_count = 0;
        for (size_t at = 0; at < old_size; at++)
            if (old[at]) is_new(old[at]);
        free(old);
    }
    hash |= 1; /* 0 is an empty place */
    size_t at = hash >> 1 & (seen_capacity - 1);
    for (; seen[at]; at = (at + 1) & (seen_capacity - 1))
        if (seen[at] == hash) return false;
    seen[at] = hash, seen_count++;
    return true;
}

static void append(const void *event, size_t size) {
    if (used + size > capacity) {
        char *larger = realloc(buffer, 2 * (used + size));
        if (!larger) {
            overflowed = true;
            return;
        }
        buffer = larger, capacity = 2 * (used + size);
    }
    memcpy(buffer + used, event, size);
    used += size;
}

/* Opened each time, as a worker may close what it inherits and reuse the number. */
static void send_to_parent(const void *event, size_t size) {
    int file = open(parent_file, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file < 0) return;
    while (write(file, event, size) < 0 && errno == EINTR) {}
    close(file);
}

/* Writes a name that means the same once `folder` is closed, and returns its length, or 0. */
static size_t spell(char *name, int folder, const char *path) {
    size_t start = 0, length = strlen(path);
    if (path[0] != '/' && folder != AT_FDCWD) {
        char link[32];
        snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
        ssize_t size = readlink(link, name, PATH_MAX - 1);
        if (size <= 0) return 0;
        start = (size_t)size;
    } else if (path[0] != '/' && moved && getcwd(name, PATH_MAX)) {
        start = strlen(name); /* With "/./", as in log.py. */
        name[start++] = '/', name[start++] = '.';
    }
    if (length >= PATH_MAX) return 0;
    if (start) name[start++] = '/';
    memcpy(name + start, path, length);
    return start + length;
}

/* The commonest of what exclusions.py leaves out anyway. */
static bool is_excluded(const char *path) {
    if (!path || !path[0]) return true;
    if (path[0] != '/') return false;
    return !strncmp(path, "/proc/", 6) || !strncmp(path, "/sys/", 5) || !strncmp(path, "/etc/", 5) ||
           strstr(path, "/site-packages/");
}

/* `file` is an open descriptor or -1, and `status` is what is known of the file or NULL. With
 * neither, the file is looked at by its path. */
static void note(int kind, int folder, const char *path, int file, const struct stat *status,
                 int source_folder, const char *source) {
    if (busy || is_excluded(path)) return;
    PyThreadState *state = PyGILState_GetThisThreadState();
    uint64_t owner = current_owner(state);
    if (owner == MUTED) return;
    busy = true;
    int error = errno, cancelling;
    struct stat found;
    struct timespec now;
    struct { Event head; char name[4 * PATH_MAX + 16]; } event;
    if (!status && !(file < 0 ? fstatat(folder, path, &found, 0) : fstat(file, &found)))
        status = &found;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t thread = state ? (uint64_t)pthread_self() : 0;
    event.head = (Event){NANOSECONDS(now), thread, owner, running_helpers, stamp_from(status), .kind = kind};
    size_t length = spell(event.name, folder, path);
    if (length && source) {
        event.name[length++] = '\0';
        length += spell(event.name + length, source_folder, source);
    }
    event.head.length = (uint32_t)length;
    memset(event.name + length, 0, 8);

    bool is_ours = owner >> 32 == process;
    uint64_t generation = parent_generation && !is_ours ? *parent_generation : 0;
    size_t size = sizeof(Event) + length, skipped = offsetof(Event, thread);
    uint64_t hash = mix(generation, (char *)&event + skipped, size - skipped);
    pthread_mutex_lock(&mutex);
    bool wanted = length && is_new(hash);
    if (wanted && recording) append(&event, size);
    pthread_mutex_unlock(&mutex);
    if (wanted && generation) {
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
        send_to_parent(&event, size);
        pthread_setcancelstate(cancelling, NULL);
    }
    errno = error;
    busy = false;
}

static void used_path(int kind, int folder, const char *path) {
    if (watching()) note(kind, folder, path, -1, NULL, 0, NULL);
}

static int opened(int file, int folder, const char *path, int flags) {
    if (!watching() || (file < 0 && errno == EFAULT)) return file;
    int access = flags & O_ACCMODE, kind = access == O_RDONLY ? READ : UPDATE;
    if (file < 0 || flags & (O_PATH | O_DIRECTORY)) kind = LOOK;
    else if (flags & (O_TRUNC | O_EXCL) && access != O_RDONLY) kind = WRITE;
    else if (flags & O_APPEND && access != O_RDONLY) kind = access == O_RDWR ? READ_OR_APPEND : APPEND;
    else if (access == O_WRONLY) kind = WRITE;
    note(kind, folder, path, file, NULL, 0, NULL);
    return file;
}

/* Python's `open` asks for a file's status at once, which spares us a system call of our own. */
static __thread struct {
    bool is_next; /* as the audit event has said */
    int file;     /* plus 1, while its status is awaited */
    char path[256];
} python_open;

static int opened_by_python(int file, const char *path, int flags) {
    if (!watching()) return file;
    bool can_wait = python_open.is_next && file >= 0 && (flags & ~O_CLOEXEC) == O_RDONLY;
    python_open.is_next = false;
    if (!can_wait || !memccpy(python_open.path, path, 0, sizeof python_open.path))
        return opened(file, AT_FDCWD, path, flags);
    python_open.file = file + 1;
    return file;
}

static int got_status(int failed, int file, const struct stat *status) {
    if (file >= 0 && python_open.file - 1 == file) {
        python_open.file = 0;
        if (watching()) note(READ, AT_FDCWD, python_open.path, file, failed ? NULL : status, 0, NULL);
    }
    return failed;
}

static FILE *opened_stream(FILE *stream, const char *path, const char *mode) {
    if (!watching()) return stream;
    python_open.is_next = false;
    int access = strchr(mode, '+') ? O_RDWR : mode[0] == 'r' ? O_RDONLY : O_WRONLY;
    int flags = access | (mode[0] == 'w' ? O_TRUNC : mode[0] == 'a' ? O_APPEND : 0);
    opened(stream ? fileno(stream) : -1, AT_FDCWD, path, flags);
    return stream;
}

static int looked(int failed, int folder, const char *path, const struct stat *status) {
    static const struct stat missing;
    if (watching() && !(failed && errno == EFAULT)) {
        int kind = !failed && S_ISLNK(status->st_mode) ? LINK : LOOK;
        note(kind, folder, path, -1, failed ? &missing : status, 0, NULL);
    }
    return failed;
}

static int renamed(int failed, int from_folder, const char *from, int folder, const char *path) {
    if (watching() && !failed) note(RENAME, folder, path, -1, NULL, from_folder, from);
    return failed;
}

/* The wrappers. */

static struct Hook {
    const char *name, *large_file_name; /* one function under two names, on a 64-bit system */
    void *wrapper, **real;
} hooks[64], *hooks_end = hooks;

#define HOOK(name)                                                                                 \
    __attribute__((constructor)) static void add_##name(void) {                                    \
        *hooks_end++ = (struct Hook){#name, #name "64", (void *)wrap_##name, (void **)&real_##name}; \
    }

#define WRAP(type, name, parameters, ...)                \
    static type(*real_##name) parameters;               \
    static type wrap_##name parameters { __VA_ARGS__; } \
    HOOK(name)

/* For a function whose success or failure is of one `kind`, which may depend on its `result`. */
#define WRAP_PATH(type, name, parameters, arguments, kind, folder)    \
    WRAP(type, name, parameters, type result = real_##name arguments; \
         used_path(kind, folder, path); return result)

#define MODE                                                       \
    mode_t mode = 0;                                               \
    if (flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE) {     \
        va_list rest;                                              \
        va_start(rest, flags);                                     \
        mode = va_arg(rest, mode_t);                               \
        va_end(rest);                                              \
    }

typedef const char *Path;
typedef struct stat *Status;
#define HERE AT_FDCWD

WRAP(int, open, (Path path, int flags, ...), MODE return opened(real_open(path, flags, mode), HERE, path, flags))
static int open_for_python(Path path, int flags, ...) { MODE return opened_by_python(real_open(path, flags, mode), path, flags); }
WRAP(int, fstat, (int file, Status to), return got_status(real_fstat(file, to), file, to))
WRAP(int, __fxstat, (int version, int file, Status to), return got_status(real___fxstat(version, file, to), file, to))
WRAP(int, openat, (int at, Path path, int flags, ...), MODE return opened(real_openat(at, path, flags, mode), at, path, flags))
WRAP(int, __open_2, (Path path, int flags), return opened(real___open_2(path, flags), HERE, path, flags))
WRAP(int, __open64_2, (Path path, int flags), return opened(real___open64_2(path, flags), HERE, path, flags))
WRAP(int, __openat_2, (int at, Path path, int flags), return opened(real___openat_2(at, path, flags), at, path, flags))
WRAP(int, __openat64_2, (int at, Path path, int flags), return opened(real___openat64_2(at, path, flags), at, path, flags))
WRAP(int, creat, (Path path, mode_t mode), return opened(real_creat(path, mode), HERE, path, O_WRONLY))
WRAP(FILE *, fopen, (Path path, Path mode), return opened_stream(real_fopen(path, mode), path, mode))
WRAP(FILE *, freopen, (Path path, Path mode, FILE *old), return opened_stream(real_freopen(path, mode, old), path, mode))

WRAP(int, stat, (Path path, Status to), return looked(real_stat(path, to), HERE, path, to))
WRAP(int, lstat, (Path path, Status to), return looked(real_lstat(path, to), HERE, path, to))
WRAP(int, fstatat, (int at, Path path, Status to, int flags), return looked(real_fstatat(at, path, to, flags), at, path, to))
/* What `stat` is in a library built for glibc before 2.33, as most wheels are. */
WRAP(int, __xstat, (int version, Path path, Status to), return looked(real___xstat(version, path, to), HERE, path, to))
WRAP(int, __lxstat, (int version, Path path, Status to), return looked(real___lxstat(version, path, to), HERE, path, to))
WRAP(int, __fxstatat, (int version, int at, Path path, Status to, int flags), return looked(real___fxstatat(version, at, path, to, flags), at, path, to))
WRAP_PATH(int, statx, (int at, Path path, int flags, unsigned mask, void *to), (at, path, flags, mask, to), LOOK, at)
WRAP_PATH(int, access, (Path path, int mode), (path, mode), LOOK, HERE)
WRAP_PATH(int, faccessat, (int at, Path path, int mode, int flags), (at, path, mode, flags), LOOK, at)

WRAP_PATH(ssize_t, readlink, (Path path, char *to, size_t size), (path, to, size), LINK, HERE)
WRAP_PATH(char *, realpath, (Path path, char *to), (path, to), LINK, HERE)
WRAP_PATH(char *, __realpath_chk, (Path path, char *to, size_t size), (path, to, size), LINK, HERE)

/* Code that never asks for the working folder has not built an absolute path from it. */
WRAP(char *, getcwd, (char *to, size_t size), used_path(LOOK, HERE, "."); return real_getcwd(to, size))
WRAP(char *, __getcwd_chk, (char *to, size_t size, size_t room), used_path(LOOK, HERE, "."); return real___getcwd_chk(to, size, room))

WRAP_PATH(DIR *, opendir, (Path path), (path), LIST, HERE)
WRAP_PATH(int, scandir, (Path path, void *to, void *filter, void *order), (path, to, filter, order), LIST, HERE)
WRAP(DIR *, fdopendir, (int at), used_path(LIST, at, "."); return real_fdopendir(at))

WRAP_PATH(int, mkdir, (Path path, mode_t mode), (path, mode), result ? LOOK : MAKE_FOLDER, HERE)
WRAP_PATH(int, mkdirat, (int at, Path path, mode_t mode), (at, path, mode), result ? LOOK : MAKE_FOLDER, at)
WRAP_PATH(int, link, (Path from, Path path), (from, path), result ? LOOK : WRITE, HERE)
WRAP_PATH(int, linkat, (int from_at, Path from, int at, Path path, int flags), (from_at, from, at, path, flags), result ? LOOK : WRITE, at)
WRAP_PATH(int, symlink, (Path to, Path path), (to, path), result ? LOOK : WRITE, HERE)
WRAP(int, rename, (Path from, Path path), return renamed(real_rename(from, path), HERE, from, HERE, path))
WRAP(int, renameat, (int from_at, Path from, int at, Path path), return renamed(real_renameat(from_at, from, at, path), from_at, from, at, path))
WRAP(int, renameat2, (int from_at, Path from, int at, Path path, unsigned flags), return renamed(real_renameat2(from_at, from, at, path, flags), from_at, from, at, path))

static void redirect_new_libraries(void);
static void *(*real_dlsym)(void *, const char *);

/* Whoever loads a library looks up a symbol before using it. Both `dlopen` and `dlsym` answer
 * according to who calls them, so the first is left alone, and the second is reached by a jump. */
#ifndef __clang__
__attribute__((optimize("O2", "optimize-sibling-calls"), no_sanitize("address", "undefined")))
#endif
static void *wrap_dlsym(void *library, const char *name) {
    if (library != RTLD_DEFAULT && library != RTLD_NEXT && (recording || parent_generation))
        redirect_new_libraries();
#ifdef __clang__
    __attribute__((musttail))
#endif
    return real_dlsym(library, name);
}
HOOK(dlsym)

/* The import tables. */

#ifdef __x86_64__
#define OLDEST_GLIBC "GLIBC_2.2.5"
#define IS_ADDRESS(type) (type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64)
#else
#define OLDEST_GLIBC "GLIBC_2.17"
#define IS_ADDRESS(type) (type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT || type == R_AARCH64_ABS64)
#endif

/* The function that a library would call, which may be a preloaded one's. */
static void *find_real(const char *name) {
    void *found = dlsym(RTLD_DEFAULT, name);
    const Elf64_Sym *symbol = NULL;
    Dl_info place;
    if (found && dladdr1(found, &place, (void **)&symbol, RTLD_DL_SYMENT) && symbol && !symbol->st_shndx)
        found = dlsym(RTLD_NEXT, name); /* It was the program's own stub, which we will redirect. */
    if (!found) found = dlvsym(RTLD_DEFAULT, name, OLDEST_GLIBC);
    return found ? found : dlvsym(RTLD_DEFAULT, name, "GLIBC_2.4");
}

typedef struct {
    uintptr_t base;
    const Elf64_Phdr *segments;
    size_t count;
    char *name;
} Library;

static const Elf64_Phdr *segment_at(const Library *library, uint32_t type, uintptr_t address) {
    for (const Elf64_Phdr *each = library->segments; each < library->segments + library->count; each++)
        if (each->p_type == type && (!address || address - library->base - each->p_vaddr < each->p_memsz))
            return each;
    return NULL;
}

static void write_slot(const Library *library, void **slot, void *wrapper) {
    const Elf64_Phdr *holder = segment_at(library, PT_LOAD, (uintptr_t)slot);
    const Elf64_Phdr *sealed = segment_at(library, PT_GNU_RELRO, (uintptr_t)slot);
    if (!holder || !(holder->p_flags & PF_W) || (uintptr_t)slot % sizeof *slot) return;
    uintptr_t size = (uintptr_t)sysconf(_SC_PAGESIZE), page = (uintptr_t)slot & -size;
    /* The loader makes whole pages read-only, and leaves the last part of one writable. */
    bool is_sealed = sealed && page + size <= library->base + sealed->p_vaddr + sealed->p_memsz;
    pthread_mutex_lock(&mutex);
    if (!is_sealed || !mprotect((void *)page, size, PROT_READ | PROT_WRITE)) {
        __atomic_store_n(slot, wrapper, __ATOMIC_RELEASE);
        if (is_sealed) mprotect((void *)page, size, PROT_READ);
    }
    pthread_mutex_unlock(&mutex);
}

static void redirect(const Library *library) {
    const Elf64_Phdr *dynamic = segment_at(library, PT_DYNAMIC, 0);
    if (!dynamic || segment_at(library, PT_LOAD, (uintptr_t)&redirect)) return;
    /* The interpreter's listings come as audit events, which also tell who asked. */
    bool is_python = segment_at(library, PT_LOAD, (uintptr_t)PyContext_Type.tp_traverse);
    uintptr_t tags[DT_JMPREL + 1] = {0}, relative = 0;
    for (const Elf64_Dyn *each = (void *)(library->base + dynamic->p_vaddr); each->d_tag; each++) {
        if (each->d_tag == DT_RELACOUNT) relative = each->d_un.d_val;
        else if (each->d_tag > 0 && each->d_tag <= DT_JMPREL) tags[each->d_tag] = each->d_un.d_val;
    }
    /* The loader has added the base to these, unless the section is read-only. */
#define TABLE(tag) (void *)(tags[tag] + (tags[tag] < library->base ? library->base : 0))
    const Elf64_Sym *symbols = TABLE(DT_SYMTAB);
    const char *names = TABLE(DT_STRTAB);
    for (int lazy = 0; lazy < 2; lazy++) {
        const Elf64_Rela *table = lazy ? TABLE(DT_JMPREL) : TABLE(DT_RELA);
        size_t count = tags[lazy ? DT_PLTRELSZ : DT_RELASZ] / sizeof *table;
        for (size_t at = lazy ? 0 : relative; at < count; at++) {
            const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(table[at].r_info)];
            if (!IS_ADDRESS(ELF64_R_TYPE(table[at].r_info)) || table[at].r_addend || symbol->st_shndx)
                continue;
            const char *name = names + symbol->st_name;
            if (!name[0] || (name[0] == '_' && name[1] != '_') || name[0] == 'P') continue;
            if (is_python && strstr(name, "opendir")) continue;
            for (const struct Hook *hook = hooks; hook < hooks_end; hook++) {
                if (!*hook->real || (strcmp(name, hook->name) && strcmp(name, hook->large_file_name))) continue;
                if (!is_python && (hook->wrapper == wrap_fstat || hook->wrapper == wrap___fxstat)) continue;
                void *wrapper = is_python && hook->wrapper == wrap_open ? open_for_python : hook->wrapper;
                write_slot(library, (void **)(library->base + table[at].r_offset), wrapper);
            }
        }
    }
}

typedef struct {
    Library *libraries;
    size_t count, known;
    unsigned long long adds, subs;
} Scan;

static Scan last_scan; /* only its counts; under the mutex */

static int list_library(struct dl_phdr_info *info, size_t size, void *data) {
    Scan *scan = data;
    if (scan->adds == info->dlpi_adds && !scan->count) return 1;
    if (scan->subs != info->dlpi_subs) scan->known = 0; /* Otherwise the new ones come last. */
    scan->adds = info->dlpi_adds, scan->subs = info->dlpi_subs;
    Library *larger = realloc(scan->libraries, (scan->count + 1) * sizeof *larger);
    if (!larger) return 1;
    char *name = scan->count < scan->known ? NULL : strdup(info->dlpi_name);
    larger[scan->count++] = (Library){info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum, name};
    scan->libraries = larger;
    return 0;
}

static __attribute__((noinline)) void redirect_new_libraries(void) {
    if (busy) return;
    busy = true;
    int error = errno;
    pthread_mutex_lock(&mutex);
    Scan scan = last_scan;
    pthread_mutex_unlock(&mutex);
    dl_iterate_phdr(list_library, &scan);
    for (Library *each = scan.libraries; each && each < scan.libraries + scan.count; each++) {
        /* This waits for a library that another thread is still loading, and keeps it loaded. */
        void *handle = each->name ? dlopen(each->name[0] ? each->name : NULL, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        struct link_map *map;
        if (handle && !dlinfo(handle, RTLD_DI_LINKMAP, &map) && map->l_addr == each->base) redirect(each);
        if (handle) dlclose(handle);
        free(each->name);
    }
    free(scan.libraries);
    if (scan.count) {
        dlerror();
        pthread_mutex_lock(&mutex);
        last_scan = (Scan){.known = scan.count, .adds = scan.adds, .subs = scan.subs};
        pthread_mutex_unlock(&mutex);
    }
    errno = error;
    busy = false;
}

/* Python. */

/* Passes on the few audit events that say more than the wrappers can. A hook that is written in
 * Python would slow every `open` and every `id()` for the rest of the process. */
static int audit(const char *event, PyObject *arguments, void *unused) {
    if (!watching()) return 0;
    if (!strcmp(event, "open")) {
        PyObject *path = PyTuple_GET_ITEM(arguments, 0);
        Py_ssize_t length = PyUnicode_Check(path) ? PyUnicode_GET_LENGTH(path) : 0;
        bool is_source = length > 2 && PyUnicode_READ_CHAR(path, length - 2) == 'p' &&
                         PyUnicode_READ_CHAR(path, length - 1) == 'y';
        /* `os.open` gives no mode. On the slow path, the handler may open files of its own. */
        python_open.is_next = length && !is_source && PyTuple_GET_ITEM(arguments, 1) != Py_None;
        if (length && !is_source) return 0;
    } else if (strncmp(event, "os.", 3) && strncmp(event, "glob.", 5) &&
               strncmp(event, "pathlib.", 8) && strncmp(event, "subprocess.", 11) &&
               strcmp(event, "pickle.find_class")) {
        return 0;
    }
    if (PyInterpreterState_Get() != PyInterpreterState_Main()) return 0;
    PyObject *result = PyObject_CallFunction(audit_handler, "sO", event, arguments);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

/* A helper under `functools.cache` is called through this, so that events tell whether it was
 * running. Its bit comes from its address, as in cached_helpers.py. Two that share one are both
 * taken to run. */
static vectorcallfunc run_function;

static PyObject *run_helper(PyObject *function, PyObject *const *arguments, size_t count, PyObject *names) {
    static size_t depths[64]; /* under the GIL */
    unsigned bit = (uintptr_t)function % 61;
    if (!depths[bit]++) running_helpers |= 1ull << bit;
    PyObject *result = run_function(function, arguments, count, names);
    if (!--depths[bit]) running_helpers &= ~(1ull << bit);
    return result;
}

static PyObject *watch_helper(PyObject *module, PyObject *object) {
    PyFunctionObject *function = (PyFunctionObject *)object;
    if (!PyFunction_Check(object)) Py_RETURN_FALSE;
    if (!run_function) run_function = function->vectorcall;
    if (function->vectorcall == run_function) {
#if PY_VERSION_HEX >= 0x030C0000
        PyFunction_SetVectorcall(function, run_helper);
#else
        function->vectorcall = run_helper;
#endif
    }
    return PyBool_FromLong(function->vectorcall == run_helper);
}

static PyObject *helpers(PyObject *module, PyObject *unused) {
    return PyLong_FromUnsignedLongLong(running_helpers);
}

static void before_fork(void) {
    busy = true; /* Another library's handler may open a file while we hold the mutex. */
    pthread_mutex_lock(&mutex);
}

static void after_fork(void) {
    pthread_mutex_unlock(&mutex);
    busy = false;
}

static void after_fork_in_child(void) {
    process = (uint32_t)getpid();
    recording = false;
    used = 0;
    after_fork();
}

static PyObject *install(PyObject *module, PyObject *arguments) {
    if (owner_type) Py_RETURN_NONE;
    if (!PyArg_ParseTuple(arguments, "O!O", &PyType_Type, &owner_type, &audit_handler)) return NULL;
    Py_INCREF(owner_type);
    Py_INCREF(audit_handler);
    process = (uint32_t)getpid();
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
    for (const struct Hook *hook = hooks; hook < hooks_end; hook++) *hook->real = find_real(hook->name);
    if (PySys_AddAuditHook(audit, NULL)) return NULL;
    Py_RETURN_NONE;
}

static PyObject *configure(PyObject *module, PyObject *arguments) {
    int flags[2];
    if (!PyArg_ParseTuple(arguments, "pp", &flags[0], &flags[1])) return NULL;
    moved = flags[1];
    recording = flags[0];
    if (watching()) redirect_new_libraries();
    Py_RETURN_NONE;
}

static PyObject *report_to(PyObject *module, PyObject *arguments) {
    const char *path;
    Py_buffer header; /* never released, so that it stays mapped for as long as any thread runs */
    if (!PyArg_ParseTuple(arguments, "yy*", &path, &header)) return NULL;
    snprintf(parent_file, sizeof parent_file, "%s", path);
    parent_generation = header.buf;
    redirect_new_libraries();
    Py_RETURN_NONE;
}

static PyObject *drain(PyObject *module, PyObject *unused) {
    busy = true;
    pthread_mutex_lock(&mutex);
    char *taken = buffer;
    size_t size = used;
    bool lost = overflowed;
    buffer = NULL, used = capacity = 0, overflowed = false;
    free(seen);
    seen = NULL, seen_count = seen_capacity = 0;
    pthread_mutex_unlock(&mutex);
    busy = false;
    PyObject *events = lost ? PyErr_NoMemory() : PyBytes_FromStringAndSize(taken, (Py_ssize_t)size);
    free(taken);
    return events;
}

/* Each file is its stamp, as in an event, and then its name and a NUL. */
static PyObject *unchanged(PyObject *module, PyObject *files) {
    char *at;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(files, &at, &size)) return NULL;
    const char *end = at + size;
    bool is_same = true;
    Py_BEGIN_ALLOW_THREADS
    for (struct stat status; is_same && end - at > (ptrdiff_t)sizeof(Stamp); at += strlen(at) + 1) {
        is_same = !stat(at + sizeof(Stamp), &status);
        Stamp now = stamp_from(is_same ? &status : NULL);
        is_same = is_same && !memcmp(at, &now, sizeof now);
        at += sizeof now;
    }
    Py_END_ALLOW_THREADS
    return PyBool_FromLong(is_same);
}

static PyMethodDef methods[] = {
    {"install", install, METH_VARARGS},
    {"configure", configure, METH_VARARGS},
    {"report_to", report_to, METH_VARARGS},
    {"watch_helper", watch_helper, METH_O},
    {"helpers", helpers, METH_NOARGS},
    {"drain", drain, METH_NOARGS},
    {"unchanged", unchanged, METH_O},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "native", .m_size = -1, .m_methods = methods};

PyMODINIT_FUNC PyInit_native(void) { return PyModule_Create(&definition); }
