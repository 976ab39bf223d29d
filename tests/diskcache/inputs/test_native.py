"""The native library, on C code that is compiled here."""

import shutil

import pytest

from tests.support import run, run_code, write

pytestmark = pytest.mark.native

SOURCE = r"""
    #define _GNU_SOURCE
    #include <dirent.h>
    #include <dlfcn.h>
    #include <errno.h>
    #include <fcntl.h>
    #include <pthread.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <sys/stat.h>
    #include <unistd.h>

    int (*opener)(const char *, int, ...) = open;  /* As in SQLite's table of system calls. */

    int by_open(char *name) { return close(open(name, O_RDONLY)); }
    int by_table(char *name) { return close(opener(name, O_RDONLY)); }
    int by_fopen(char *name) { return fclose(fopen(name, "r")); }
    int by_stat(char *name) { struct stat found; return stat(name, &found); }
    int by_opendir(char *name) { return closedir(opendir(name)); }
    int by_openat(char *name) {
        int folder = open("d", O_RDONLY | O_DIRECTORY);
        return close(openat(folder, name, O_RDONLY)) + close(folder);
    }
    static void *work(void *name) { by_open(name); return NULL; }
    int by_thread(char *name) {
        pthread_t thread;
        return pthread_create(&thread, NULL, work, name) + pthread_join(thread, NULL);
    }
    int create(char *name) { return close(open(name, O_WRONLY | O_CREAT, 0604)); }
    int errno_after(char *name) {
        errno = 77;
        int file = open(name, O_RDONLY), error = errno;
        if (file >= 0) close(file);
        return error;
    }
    /* Only a look-up that knows its caller finds this, as the library is loaded locally. */
    int finds_itself(void) { return !!dlopen(NULL, RTLD_NOW) && !!dlsym(RTLD_DEFAULT, "by_open"); }

    static volatile int stop;
    static void *storm(void *name) { while (!stop) by_open(name); return NULL; }
    static pthread_t storms[3];
    void start_storm(void) { for (int i = 3; i--;) pthread_create(storms + i, 0, storm, "a"); }
    void end_storm(void) { stop = 1; for (int i = 0; i < 3; i++) pthread_join(storms[i], 0); }
"""
BUILDS = {"lazy": ["-Wl,-z,lazy"], "sealed": ["-fno-plt", "-Wl,-z,relro,-z,now"]}


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    folder = tmp_path_factory.mktemp("libraries")
    source = write(folder / "reader.c", SOURCE)
    for name, flags in BUILDS.items():
        run("cc", "-shared", "-fPIC", "-pthread", *flags, source, "-o", folder / f"{name}.so")
    return folder


@pytest.fixture
def program(folder, libraries):
    for name in ("a", "d/b"):
        write(folder / name, "text")

    def program(code, **env):
        start = f"""
        import ctypes, errno, os, threading
        from underlay_diskcache import memoize
        def library(name="lazy", kind=ctypes.CDLL): return kind("{libraries}/" + name + ".so")
        """
        return run_code(start + code, env={"UNDERLAY_CACHE_DIR": folder / "cache", **env}).stdout

    return program


def test_it_sees_each_way_of_opening_in_a_library_that_the_call_loads(program):
    program("""
        @memoize
        def use(build, function, name):
            # A `PyDLL` keeps the GIL, so a hook on another thread that took it would hang.
            assert getattr(library(build, ctypes.PyDLL), function)(name) == 0

        for build in "lazy", "sealed":
            for function, name, expected in [
                *((f"by_{x}", b"a", "file `a`") for x in "open table fopen stat thread".split()),
                ("by_opendir", b"d", "folder `d`"),
                ("by_openat", b"b", f"file `{os.getcwd()}/d/b`"),
            ]:
                use(build, function, name)
                inputs = use.explain(build, function, name).inputs
                seen = [each for each in inputs if ".so" not in each]
                assert seen == [expected], (build, function, seen)
        """)


def test_it_changes_nothing_that_the_caller_can_see(program):
    program("""
        @memoize
        def use():
            loaded = library()
            assert loaded.errno_after(b"a") == 77 and loaded.errno_after(b"gone") == errno.ENOENT
            assert loaded.errno_after(b"a/b") == errno.ENOTDIR
            assert loaded.errno_after(None) == errno.EFAULT
            assert loaded.errno_after(b"x/" * 5000) == errno.ENAMETOOLONG
            os.umask(0)
            assert loaded.create(b"new") == 0 and os.stat("new").st_mode & 0o777 == 0o604
            assert loaded.finds_itself() == before

        before = library().finds_itself()
        use()
        """)


def test_it_is_safe_to_fork_and_to_load_libraries_while_other_threads_open_files(program):
    program("""
        import _ctypes, warnings
        warnings.simplefilter("ignore", DeprecationWarning)

        @memoize
        def use(n):
            for _ in range(10):
                if not (child := os.fork()):
                    os._exit(library().by_open(b"d/b"))
                assert os.waitpid(child, 0)[1] == 0
                other = library("sealed")
                other.by_open(b"a")
                _ctypes.dlclose(other._handle)

        library().start_storm()
        for n in range(5):
            use(n)
        library().end_storm()
        assert {"file `a`", "file `d/b`"} <= set(use.explain(4).inputs)
        """)


def test_it_starts_at_the_first_miss(program):
    code = """
        import sys
        read = memoize(lambda: open("a").read())
        untouched = lambda: not hasattr(os._Environ.__getitem__, "__wrapped__")
        assert untouched() and "underlay_diskcache._inputs.native" not in sys.modules
        read()
        print(untouched())
        """
    assert [program(code).strip() for _ in "12"] == ["False", "True"]


def test_explain_says_which_recorder_is_in_force(program):
    code = """
        read = memoize(lambda: 1)
        read()
        print(read.explain().recorder, read.explain())
        """
    assert program(code).strip() == "native hit"
    assert "python hit (inputs are recorded from Python's events" in program(
        code, UNDERLAY_CACHE_NATIVE=0
    )
