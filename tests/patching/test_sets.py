import dataclasses
import functools
import json
import pickle
import sys
import textwrap
from pathlib import Path

import cloudpickle
import pytest

from tests.support import run_code, run_python, write
from underlay_patching import PatchError, PatchSet, active_patches

LIBRARY = """
    import functools

    def f(x): return "old"

    def renaming(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            kwargs.pop("past", None)
            return function(*args, **kwargs)
        return wrapper

    class A:
        @renaming
        def g(self, cache=None, **kwargs): return "old"
        @staticmethod
        def s(): return "old"
        @property
        def p(self): return "old"

    class B(A):
        def g(self): ...

    class Locked(type):
        def __setattr__(cls, name, value): raise AttributeError("locked")

    class C(metaclass=Locked):
        def g(self): ...
"""


def stale(self, *args, past=None, **kwargs): ...


def fresh(self, cache=None, **kwargs):
    return "new"


@pytest.fixture
def patches(modules):
    modules(lib=LIBRARY, broken="import a_missing_dependency")
    patches = PatchSet("speedups")
    patches.add("lib", "f", lambda x: "new")
    patches.add("lib:A", "g", [stale, fresh])
    assert "lib" not in sys.modules
    return patches


def results():
    lib = sys.modules["lib"]
    return {lib.f(0), lib.A().g()}


def test_a_set_imports_applies_and_undoes_its_targets(patches):
    with patches:
        assert results() == {"new"}
        assert active_patches()[-2:] == patches.patches
        assert {handle.applied_by for handle in patches.patches} == {"speedups"}
        assert patches.patches[0].applied_at.startswith(__file__)
        with pytest.raises(PatchError, match="undo it before adding"):
            patches.add("lib", "f", len)
    assert results() == {"old"} and patches.patches == ()


def test_applying_again_adds_no_layer_and_an_inner_block_undoes_nothing(patches):
    with patches:
        inside = active_patches()
        with patches:
            assert active_patches() is inside
        assert results() == {"new"}
    patches.apply().apply()
    with patches:
        pass
    assert results() == {"new"}
    patches.undo()
    patches.undo()
    assert results() == {"old"}


@pytest.mark.parametrize(
    ("target", "reason"),
    [("lib:A", "rename"), ("lib:Gone", "Gone"), ("broken", "a_missing_dep"), ("lib:C", "locked")],
)
def test_one_failure_applies_nothing(patches, target, reason):
    patches.add(target, "g", stale if target == "lib:A" else fresh)
    before = active_patches()
    with pytest.raises(PatchError, match=reason):
        patches.apply()
    assert results() == {"old"} and active_patches() == before and patches.patches == ()


@pytest.mark.filterwarnings("error")
def test_check_reports_every_target_and_changes_nothing(patches):
    assert patches.check().ok
    patches.add("lib:A", "g", stale, requires="pytest>=1")
    patches.add("broken", "g", fresh)
    before = active_patches()
    report = patches.check()
    assert results() == {"old"} and active_patches() is before
    assert not report and [t.chosen for t in report.targets] == ["<lambda>", "fresh", None, None]
    assert [variant.ok for variant in report.targets[1].variants] == [False, True]
    assert json.loads(json.dumps(dataclasses.asdict(report)))["name"] == "speedups"
    assert str(report).splitlines() == [
        "speedups: 2 of 4 patches fit",
        "  lib.f: uses <lambda>",
        "  lib:A.g: uses fresh",
        "    note: the original's decorators accept 'past', which the replacement would swallow; "
        "decorate it alike",
        "    note: it would never run in B",
        "  lib:A.g: REFUSED",
        "    stale: refused",
        "      - the replacement swallows 'cache' and names 'past', which the original lacks: this "
        "looks like a rename; if it is not, pass allow=('past',)",
        "      breaking call: g(<self>, cache=<cache>)",
        "  broken.g: REFUSED",
        "    - importing it raises ModuleNotFoundError: No module named 'a_missing_dependency'",
    ]


SCRIPT = """
    import functools, multiprocessing, sys
    import lib
    from underlay_patching import PatchSet

    @functools.wraps(lib.f)
    def f(x): return "new"
    @lib.renaming
    def g(self, cache=None, **kwargs): return "new"
    def s(): return "new"
    def p(self): return "new"

    def make():
        patches = PatchSet("shipped")
        patches.add(lib, "f", f)
        patches.add(lib.A, "g", g)
        patches.add("lib:A", "s", staticmethod(s))
        patches.add("lib:A", "p", property(p))
        return patches

    def results():
        return {lib.f(0), lib.A().g(), lib.A.s(), lib.A().p}

    if __name__ == "__main__":
        patches = make().apply()
        if sys.argv[1:]:
            import cloudpickle
            print(cloudpickle.dumps(patches).hex())
        else:
            with multiprocessing.get_context("spawn").Pool(1, patches.apply) as pool:
                print(pool.apply(results))
"""


def test_a_spawned_worker_applies_a_set_from_the_script(tmp_path):
    write(tmp_path / "lib.py", LIBRARY)
    assert run_python(write(tmp_path / "main.py", SCRIPT)).stdout.strip() == "{'new'}"


def test_cloudpickle_takes_a_set_to_a_process_without_the_script(tmp_path):
    write(tmp_path / "lib.py", LIBRARY)
    sent = run_python(write(tmp_path / "main.py", SCRIPT), "send").stdout
    worker = """
        import pickle, lib
        with pickle.loads(bytes.fromhex(input())):
            print({lib.f(0), lib.A().g(), lib.A.s(), lib.A().p})
    """
    assert run_code(worker, cwd=tmp_path, input=sent).stdout.strip() == "{'new'}"


@pytest.mark.parametrize("dumps", [pickle.dumps, cloudpickle.dumps])
def test_an_applied_set_from_a_module_arrives_unapplied(modules, dumps):
    mine = modules(lib=LIBRARY, mine=SCRIPT)("mine")
    with mine.make() as patches:
        sent = dumps(patches)
    arrived = pickle.loads(sent)
    assert mine.results() == {"old"} and arrived.patches == ()
    with arrived:
        assert mine.results() == {"new"} and mine.lib.f is mine.f


def test_a_local_function_with_a_lent_name_never_arrives_as_the_original(modules):
    lib, patches = modules(lib=LIBRARY)("lib"), PatchSet("local")
    patches.add(lib, "f", functools.wraps(lib.f)(lambda x: "new"))
    with patches:
        sent = cloudpickle.dumps(patches)
        with pytest.raises((pickle.PicklingError, AttributeError), match="lambda"):
            pickle.dumps(patches)
    with pickle.loads(sent):
        assert lib.f(0) == "new"


def test_applying_a_set_again_puts_back_a_patch_that_was_undone_alone(patches):
    first, second = patches.apply().patches
    first.undo()
    assert results() == {"old", "new"}
    patches.apply()
    assert results() == {"new"} and patches.patches[1] is second
    patches.undo()
    assert results() == {"old"}


def test_a_patch_that_is_added_while_the_set_is_being_applied_is_applied_too(modules):
    lib, patches = modules(lib=LIBRARY)("lib"), PatchSet("growing")
    patches.add(lib.A, "g", lambda self, cache=None, **kwargs: "new")

    def examples():  # runs while the set is being planned
        if not turns:
            turns.append(patches.add(lib, "f", lambda x: "new"))
        return [((), {})]

    turns = []
    patches.add(lib.A, "s", lambda: "old", examples=examples)
    with patches:
        assert turns and results() == {"new"}


def test_what_version_0_1_0_pickled_still_loads_and_applies(modules):
    source = (
        "import functools, textwrap\n@functools.wraps(textwrap.dedent)\ndef dedent(text): return 0"
    )
    shipped = modules(shipped=source)("shipped")
    patches, report, verdict, error = pickle.loads(
        Path(__file__).with_name("released.pickle").read_bytes()
    )
    assert patches.check().targets[0].chosen == report.targets[0].chosen == "dedent"
    assert verdict.example and type(error) is PatchError
    with patches:
        assert shipped.textwrap.dedent(" a") == 0


def test_an_undone_patch_that_version_0_1_0_pickled_can_be_verified():
    handle = pickle.loads(Path(__file__).with_name("released-handle.pickle").read_bytes())
    assert "TextWrapper.fill with TextWrapper.wrap, undone" in repr(handle) and handle.aliases
    with pytest.raises(PatchError, match="on call 1"), handle.verify():
        assert textwrap.fill("a") == ["a"]
    assert textwrap.fill("a") == "a"
