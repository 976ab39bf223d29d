"""Runs the native packages' tests under AddressSanitizer and UBSan. Needs Linux and GCC.

    python -m tools.sanitize [PACKAGE ...] [-- PYTEST ARGUMENTS]

Each package is copied to a temporary folder and built there, so the checkout is left as it is.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .layout import ROOT

NATIVE = sorted(path.parent.name for path in ROOT.glob("packages/*/hatch_build.py"))
SANITIZERS = "-fsanitize=address,undefined -fno-sanitize-recover=all"


def runtime(library: str) -> str:
    path = subprocess.check_output(["gcc", f"-print-file-name={library}"], text=True).strip()
    if not os.path.isabs(path):
        sys.exit(f"gcc has no {library}; install GCC's sanitizer libraries")
    return path


def build(package: str, scratch: Path) -> Path:
    """Returns the folder to import the instrumented package from."""
    copy = scratch / package
    shutil.copytree(
        ROOT / "packages" / package, copy, ignore=shutil.ignore_patterns("*.so", "__pycache__")
    )
    # Python's own flags include -fwrapv, which would hide signed overflow.
    # A free list would hide the use of a freed object.
    cflags = f"{SANITIZERS} -fno-wrapv -DCYTHON_USE_FREELISTS=0"
    flags = {"CC": "gcc", "CFLAGS": cflags, "LDFLAGS": SANITIZERS}
    # The hook's flags come last on the command line, so only there can they be replaced.
    program = (
        "import sys, pathlib, tools.hooks.cython_build as hook\n"
        "hook.FLAGS[:] = ['-O1', '-g1', '-fno-omit-frame-pointer']\n"
        "hook.compile_in_place(pathlib.Path(sys.argv[1]))"
    )
    subprocess.run(
        [sys.executable, "-c", program, copy], cwd=ROOT, env=os.environ | flags, check=True
    )
    modules = [path.read_bytes() for path in copy.rglob("*.so")]
    if not modules or not all(b"__asan_report" in m and b"__ubsan_handle" in m for m in modules):
        sys.exit(f"the build of {package} is not instrumented")
    return copy / "src"


def check(package: str, scratch: Path, pytest_arguments: list[str]) -> bool:
    source, reports = build(package, scratch), scratch / f"{package}-reports"
    reports.mkdir()
    environment = os.environ | {
        "PYTHONPATH": str(source),
        # Python links neither, and ASan needs the second early to pass on C++ exceptions.
        "LD_PRELOAD": f"{runtime('libasan.so')} {runtime('libstdc++.so')}",
        "PYTHONMALLOC": "malloc",  # or small objects hide inside Python's own arenas
        # Python never frees everything, so the tests look for leaks themselves. Reports go to
        # files, where one from a child process cannot be missed.
        "ASAN_OPTIONS": f"detect_leaks=0:allocator_may_return_null=1:log_path={reports}/asan",
        "UBSAN_OPTIONS": f"print_stacktrace=1:log_path={reports}/ubsan",
    }
    where = f"import underlay_{package} as package; print(package.__file__)"
    found = subprocess.check_output([sys.executable, "-c", where], env=environment, text=True)
    if not found.startswith(str(source)):
        sys.exit(f"the tests would run {found.strip()}, not the instrumented copy")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--capture=sys",
        f"tests/{package}" + "/inputs" * (package == "diskcache"),  # all that its C code does
        "--ignore=tests/profiling/test_html.py",  # Chromium does not start under a preloaded ASan
        "--ignore=tests/profiling/test_findings.py",  # ASan changes where time and memory go
        # A child can inherit the lock of ASan's own allocator from another thread, and hang.
        "-k=not forked_while_kernels_run",
        # These spend minutes in Python, or on a build that is not the instrumented one.
        *(f"--ignore=tests/diskcache/inputs/test_{n}.py" for n in ("libraries", "without_native")),
        *pytest_arguments,
    ]
    status = subprocess.run(command, cwd=ROOT, env=environment).returncode
    logs = [path.read_text(errors="replace") for path in sorted(reports.iterdir())]
    findings = [log for log in logs if "ERROR" in log or "runtime error" in log]
    for finding in findings:
        print(finding, file=sys.stderr)
    print(f"{package}: pytest exited with {status}; {len(findings)} sanitizer reports")
    return status == 0 and not findings


def main() -> None:
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    parser = argparse.ArgumentParser(prog="nox -s sanitize --", description=__doc__)
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", help=", ".join(NATIVE))
    packages = parser.parse_args(sys.argv[1:split]).packages or NATIVE
    if unknown := set(packages) - set(NATIVE):
        parser.error(f"no native package named {', '.join(unknown)}; choose from {NATIVE}")
    with tempfile.TemporaryDirectory() as scratch:
        results = [
            check(name, Path(scratch), sys.argv[split + 1 :]) for name in dict.fromkeys(packages)
        ]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
