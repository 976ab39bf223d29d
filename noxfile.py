"""Every job of the project. `nox --list` names them; `python tools/run.py NAME` needs no nox."""

import hashlib
import sys
from collections.abc import Sequence
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent))
from tools.layout import PROJECT, PROJECT_FOLDERS, ROOT

nox.options.sessions = ["lint", "typing", "tests"]
nox.options.reuse_venv = "yes"
nox.options.default_venv_backend = "venv"
nox.options.error_on_missing_interpreters = True

BUILD_INPUTS = {".toml", ".pyx", ".pxd", ".pxi", ".c", ".h"}
CONDA = "micromamba|mamba|conda"  # conda-forge has each Python, and torch built for the CPU alone
# The oldest and newest releases that we claim: Python, then conda's packages, then pip's.
STACKS = {
    "oldest": ("3.11", ["pytorch-cpu=2.4", "numpy=1.26"], ["numpy==1.26.*", "pyarrow==16.*"]),
    "newest": ("3.13", ["pytorch-cpu=2.14.1"], []),
}


def prepare(
    session: nox.Session,
    *groups: str,
    conda: Sequence[str] = (),
    pins: Sequence[str] = (),
    ours: bool = True,
) -> None:
    """Install dependency groups, and our packages as editable, unless nothing has changed."""
    inputs = [ROOT / "pyproject.toml", ROOT / "VERSION", *sorted(ROOT.glob("tools/hooks/*.py"))]
    inputs += sorted(path for path in ROOT.glob("packages/**/*") if path.suffix in BUILD_INPUTS)
    state = repr((str(ROOT), groups, conda, pins, ours)).encode() + b"".join(
        map(Path.read_bytes, inputs)
    )
    wanted = hashlib.sha256(state).hexdigest()
    stamp = Path(session.virtualenv.location) / "prepared"
    # `git clean` takes the generated files away from under an editable install.
    built = len(list(ROOT.glob("packages/*/src/*/_version.py"))) == len(PROJECT_FOLDERS)
    if stamp.exists() and stamp.read_text() == wanted and (built or not ours):
        return
    if conda:
        session.conda_install(*conda, channel="conda-forge")
    for group in groups:
        also = pins if group == groups[-1] else ()  # torch is installed first and alone
        session.install(*nox.project.dependency_groups(PROJECT, group), *also)
    if ours:
        session.install(*nox.project.dependency_groups(PROJECT, "compile"))
        editables = [f"--editable={folder}" for folder in PROJECT_FOLDERS]
        session.install("--no-build-isolation", *editables)
    stamp.write_text(wanted)


@nox.session
def demo(session: nox.Session) -> None:
    """Semantic search with all six packages: `-- "a question" --folder notes/`."""
    prepare(session, "torch", "demo")
    session.chdir(session.invoked_from)
    session.run("python", ROOT / "docs/examples/search/search.py", *session.posargs, log=False)


@nox.session
def tests(session: nox.Session) -> None:
    """The tests. Arguments after `--` go to pytest."""
    prepare(session, "torch", "tests")
    session.run("pytest", *session.posargs)


@nox.session(venv_backend="none")
def stress(session: nox.Session) -> None:
    """The slow tests: many processes, kills, damaged files, a full disk."""
    session.notify("tests", ["--stress", *session.posargs])


@nox.session(python=["3.11", "3.12", "3.13", "3.14"], venv_backend=CONDA)
def pythons(session: nox.Session) -> None:
    """The tests on each Python: all of them on the last, and elsewhere those that need no torch."""
    if session.python == "3.14":
        prepare(session, "tests", conda=["pytorch-cpu=2.10"])
    else:
        prepare(session, "tests-without-torch")
    session.run("pytest", *session.posargs)


@nox.session(venv_backend=CONDA)
@nox.parametrize(
    ("python", "conda", "pins"), [nox.param(*stack, id=name) for name, stack in STACKS.items()]
)
def libraries(session: nox.Session, conda: list[str], pins: list[str]) -> None:
    """The tests on the oldest and the newest torch, NumPy and pyarrow that we claim."""
    prepare(session, "tests-without-torch", conda=conda, pins=pins)
    session.run("pytest", *session.posargs)


@nox.session
@nox.parametrize("release", ["4.53.3", "4.57.6", "5.*"], ids=["4.53.3", "4.57.6", "5"])
def transformers(session: nox.Session, release: str) -> None:
    """The Llama patch set, on three releases of transformers."""
    prepare(
        session, "torch", "tests-without-torch", pins=[f"transformers=={release}", "accelerate"]
    )
    session.run("pytest", "--no-skips", "tests/patching/test_llama.py", *session.posargs)


@nox.session
def sanitize(session: nox.Session) -> None:
    """The native packages' tests under AddressSanitizer and UBSan."""
    prepare(session, "torch", "tests")
    session.run("python", "-m", "tools.sanitize", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """ruff, on all code."""
    prepare(session, "lint", ours=False)
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")


@nox.session
def typing(session: nox.Session) -> None:
    """mypy, strictly, on the source."""
    prepare(session, "typing")
    session.run("mypy", *session.posargs)


@nox.session
def docs(session: nox.Session) -> None:
    """Build the manual into site/, strictly. `-- serve` shows it as you edit."""
    prepare(session, "docs")
    session.run("mkdocs", *(session.posargs or ["build", "--strict"]))


@nox.session
def bench(session: nox.Session) -> None:
    """The benchmarks, beside the peers: `-- bufferview -k stats` runs a part."""
    prepare(session, "torch", "bench")
    session.run("python", "-m", "tools.bench", *session.posargs)
    if not session.posargs:
        session.run("python", "-m", "tools.bench.key_table")


@nox.session
def build(session: nox.Session) -> None:
    """Seven sdists and seven wheels, in dist/."""
    prepare(session, "release", ours=False)
    session.run("python", "-m", "tools.release")


@nox.session(requires=["build"], venv_backend="none")
def installs(session: nox.Session) -> None:
    """Prove each way of installing, in new environments outside the checkout."""
    session.run(sys.executable, "-m", "tools.installs")


@nox.session
def api(session: nox.Session) -> None:
    """Fail if the public API breaks that of the last release, or of `-- REF`."""
    prepare(session, "release", ours=False)
    session.run("python", "-m", "tools.api", *session.posargs)


@nox.session
def release(session: nox.Session) -> None:
    """`-- VERSION`: check the API, move all seven packages to that version and build them."""
    if len(session.posargs) != 1:
        session.error("name the new version, as in: nox -s release -- 0.2.0")
    prepare(session, "release", ours=False)
    session.run("python", "-m", "tools.api")
    session.run("python", "-m", "tools.release", *session.posargs)


@nox.session(venv_backend="none")
def workflow(session: nox.Session) -> None:
    """Check the GitHub Actions workflow with actionlint, which must be on PATH."""
    session.run("actionlint", external=True)
