"""Python runs this as it starts. Any Python may, so it must not fail, and keeps to old syntax."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec


def _run(name: str, folders: "list[str]") -> None:
    spec = PathFinder.find_spec(name, folders)
    if spec is not None and spec.loader is not None:
        module = sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(module)


def _record(here: str) -> None:
    try:
        try:
            import underlay_profiling  # noqa: F401
        except ImportError:  # another environment, which ours serves if the Python is the same
            _run("underlay_profiling", [os.path.abspath(os.path.join(here, *[os.pardir] * 3))])
        from underlay_profiling._libraries.automatic import start_for_program

        start_for_program()
    except Exception as error:
        problem = (
            "underlay: cannot profile {} ({}); install this release of underlay-profiling there\n"
        )
        sys.stderr.write(problem.format(sys.executable, error))


if __name__ == "sitecustomize":
    _here = os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if folder != _here]
    # The helper that multiprocessing starts outlives the program, and does none of its work.
    _helper = "resource_tracker import main" in " ".join(getattr(sys, "orig_argv", ()))
    if os.environ.get("UNDERLAY_PROFILE", "") not in ("", "0") and not _helper:
        _record(_here)
    _run("sitecustomize", sys.path)  # the one that this hides
