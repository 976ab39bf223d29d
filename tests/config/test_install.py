import gc
import importlib
import inspect
import math
import sys
import types
from pathlib import Path

import pytest

import underlay_config
from tests.config.conftest import source_of
from tests.support import run_code, run_python, write
from underlay_config import (
    ConfigModule,
    ContextVar,
    SubConfigProxy,
    declared_settings,
    install_config_module,
)


def names(config):
    return [option.name for option in config.describe()]


def built(source, name="built"):
    module = types.ModuleType(name)
    exec(source, vars(module))
    return module


def test_values_become_options_and_classes_become_sections(config):
    assert isinstance(config, ConfigModule) and inspect.ismodule(config)
    assert isinstance(config.triton.tuning, SubConfigProxy) and inspect.ismodule(config.triton)
    assert (config.unroll, config.precision, config.triton.tuning.rounds) == (4, "fp32", 1)
    assert {"unroll", "triton", "patch"} <= set(dir(config))
    assert {"cudagraphs", "tuning"} <= set(dir(config.triton))
    assert not hasattr(config, "missing")
    with pytest.raises(AttributeError, match=r"sample\.triton.*missing"):
        config.triton.missing  # noqa: B018


def test_imports_functions_and_dunder_names_are_left_alone(make):
    config = make("""
        import dataclasses, functools, logging
        from math import inf
        from string import *
        from errno import *
        from os import environ, sep as separator
        from collections import OrderedDict
        from underlay_config import ContextVar
        __all__ = ["size"]
        Number = int | float
        Name = Literal["a"]
        T = TypeVar("T")
        KNOB = ContextVar("KNOB", 0)
        _log = logging.getLogger()
        class Failure(Exception): code = 1
        class Helper:
            def __init__(self): self.x = 0
        class Colour(enum.Enum): RED = 1
        class Point(NamedTuple): x: int = 0
        @dataclasses.dataclass
        class Record: x: int = 0
        @functools.cache
        def helper(): return 1
        try:
            from nowhere_to_be_found import size
        except ImportError:
            size = inf
    """)
    assert names(config) == ["size"]
    assert (config.inf, config.helper(), config.Record().x) == (math.inf, 1, 0)


def test_an_option_assigned_by_its_bare_name_after_installing_is_refused():
    source = "from underlay_config import install_config_module\na = 1\ninstall_config_module(me)\n"
    module = types.ModuleType("late")
    module.me = module
    with pytest.raises(ValueError, match=r"late\.a is an option.*lines below"):
        exec(source + "a = 2", vars(module))
    exec(source + "me.a = 2", vars(module))
    assert module.explain("a").value == 2


def test_sections_inherit_and_keep_their_functions(make):
    config = make("""
        class train:
            "About training."
            size: float = 1
            @classmethod
            def doubled(cls): return 2 * cls.size
            @staticmethod
            def one(): return 1
        class test(train):
            patch = 16
        class empty: pass
    """)
    config.test.size = 4
    assert names(config) == ["train.size", "test.size", "test.patch"]
    assert (config.train.doubled(), config.test.doubled(), config.test.one()) == (2.0, 8.0, 1)
    assert config.train.__doc__ == "About training."
    assert isinstance(config.empty, SubConfigProxy)


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("patch = 1", ValueError, r"\.patch is named like a method"),
        ("class reset:\n  a = 1", ValueError, r"\.reset is named like a method"),
        ("a = 1\ndef f():\n  global a\n  a = 2", ValueError, r"\.a is an option, which `global`"),
        ("thing = object()", TypeError, r"\.thing.*type object.*underscore"),
        ("things = [object()]", TypeError, r"\.things.*type object"),
        ("size: int = 'a'", TypeError, r"\.size: expected int, got str 'a'"),
        ("size: 'Missing' = 1", TypeError, r"\.size: cannot read the annotation 'Missing'"),
        ("a = Option(3, choices=(1, 2))", ValueError, r"\.a: expected one of 1, 2, got 3"),
        ("a = Option('x', choices='xy')", TypeError, "not one string"),
        ("a = Option(1, env=['A'])", TypeError, "one variable"),
        ("a = Option(1, alias_of='b', hashed=False)", TypeError, "an alias takes"),
        ("size = 1\na = Option(1, alias_of='sise')", ValueError, "did you mean 'size'"),
        ("a = Option(1, alias_of='b')\nb = Option(1, alias_of='a')", ValueError, "a -> b -> a"),
        ("class a:\n  b = 1\nc = a", TypeError, "second name for the section"),
        ("a_b = 1\nclass a:\n  b = 1", ValueError, r"both read \$LIB_A_B"),
    ],
)
def test_a_bad_declaration_is_refused_by_name(make, body, error, message):
    with pytest.raises(error, match=message):
        make(body, "env_prefix='LIB'")


def test_only_a_module_can_be_installed():
    with pytest.raises(TypeError, match=r"sys.modules\[__name__\]"):
        install_config_module("mylib.config")


def test_a_failed_install_leaves_the_module_as_it_was():
    module = built("a = 1\nb: int = None")
    with pytest.raises(TypeError):
        install_config_module(module)
    assert type(module) is types.ModuleType and vars(module)["a"] == 1


def test_a_module_with_no_source_works():
    module = built("import os\nfrom pathlib import Path\na = 1\nclass inner:\n  b = 2")
    module.more = type("more", (), {"c": 3})
    install_config_module(module)
    assert module.get_config_copy() == {"a": 1, "inner.b": 2, "more.c": 3}


def test_a_module_shipped_as_bytecode_still_tells_imports_from_options(tmp_path):
    write(tmp_path / "frozen.py", source_of("from math import pi\na = 1"))
    code = """
        import os, py_compile
        py_compile.compile("frozen.py", "frozen.pyc")
        os.remove("frozen.py")
        import frozen
        print(frozen.get_config_copy())
    """
    assert run_code(code, cwd=tmp_path).stdout == "{'a': 1}\n"


def test_a_second_install_keeps_what_there_is():
    module = built("a = 1\nclass inner:\n  b = 2")
    install_config_module(module)
    module.a = 5
    exec("c = 3", vars(module))
    install_config_module(module)
    assert module.get_config_copy() == {"a": 5, "inner.b": 2, "c": 3}


def test_reload_takes_the_new_source_and_keeps_patches_and_sections_working(make):
    config = make("a = 1\ngone = 1\nclass inner:\n  b = 1\nclass old:\n  c = 1")
    inner, patch, before = config.inner, config.patch(a=9), config.get_hash()
    config.inner.b = 7
    source = source_of("a = 2  # @compile_ignored\nnew = 3\nclass inner:\n  b = 4")
    Path(config.__file__).write_text(source)
    assert importlib.reload(config) is config
    assert config.get_config_copy() == {"a": 2, "new": 3, "inner.b": 4}
    assert not hasattr(config, "gone") and not hasattr(config, "old")
    assert config.inner is inner and inner.b == 4
    assert config.get_hash() != before and config.__cache_ignore__ == {"a"}
    with patch:
        assert config.a == 9


def test_a_package_can_be_a_config_module_and_have_submodules(tmp_path):
    write(tmp_path / "pack/__init__.py", source_of("a = 1"))
    write(tmp_path / "pack/part.py", "b = 2")
    code = "import pack.part; from pack import a; print(a, pack.part.b)"
    assert run_code(code, cwd=tmp_path).stdout == "1 2\n"


def test_a_module_keeps_its_own_getattr_and_functions(make):
    config = make("""
        a = 1
        def __getattr__(name):
            if name == "computed": return 5
            raise AttributeError(name)
        def explain(): return "mine"
    """)
    assert (config.a, config.computed, config.explain(), names(config)) == (1, 5, "mine", ["a"])


def test_an_alias_is_the_same_option(make):
    config = make("""
        older = Option(0, alias_of="old")
        old = Option(0, alias_of="inner.size")
        class inner:
            size = Option(1, choices=(1, 2, 3))
            beside = Option(0, alias_of="size")
    """)
    config.older = 2
    assert (config.old, config.inner.size, config.inner.beside) == (2, 2, 2)
    with config.patch(old=3):
        assert config.inner.size == config.older == 3
    with pytest.raises(ValueError, match="one of"):
        config.old = 4
    with pytest.raises(ValueError, match="given twice"):
        config.patch(old=1, older=2)
    assert config.get_config_copy() == {"inner.size": 2}


def test_an_alias_of_another_module_is_imported_and_hashed(make, tmp_path, monkeypatch):
    write(tmp_path / "elsewhere.py", source_of("class inner:\n  size = 1"))
    monkeypatch.setenv("OLD_SIZE", "3")
    config = make("size = Option(1, alias_of='elsewhere.inner.size', env='OLD_SIZE')")
    elsewhere, before = sys.modules.pop("elsewhere"), config.get_hash()
    assert config.size == elsewhere.inner.size == 3
    elsewhere.inner.size = 2
    assert config.size == 2 and config.get_hash() != before


@pytest.mark.parametrize(
    "use",
    [lambda c: c.old, lambda c: setattr(c, "old", 2), lambda c: c.patch(old=2)],
)
def test_a_deprecated_name_warns_once_from_the_callers_line(make, recwarn, use):
    config = make("new = 1\nold = Option(1, alias_of='new', deprecated='use new')")
    config.new = 3
    assert not recwarn
    use(config), use(config)
    [warning] = recwarn
    assert (warning.category, warning.filename) == (FutureWarning, __file__)
    assert str(warning.message).endswith(".old is deprecated: use new")


def test_declared_settings_is_the_same_tuple_until_something_is_declared(config):
    before = declared_settings()
    assert ("sample", config) in before
    config.unroll = 1
    assert declared_settings() is before
    knob = ContextVar[int]("DECLARED", 0)
    assert [module for module, found in declared_settings() if found is knob] == [__name__]


def test_importing_declares_nothing_and_loads_nothing_heavy():
    code = """
        import sys, underlay_config
        assert underlay_config.declared_settings() == ()
        print({"torch", "numpy", "inspect", "unittest", "asyncio", "tomllib"} & set(sys.modules))
    """
    assert run_code(code).stdout == "set()\n"


def test_paths_work_when_pathlib_is_imported_late():
    code = """if True:
        import sys, types, underlay_config
        module = types.ModuleType("late")
        module.anything, module.names = None, ["a"]
        underlay_config.install_config_module(module)
        assert "pathlib" not in sys.modules
        from pathlib import Path
        module.anything = [Path("a")]
        print(module.codegen_config(), Path in underlay_config.CONFIG_TYPES)
    """
    source = Path(underlay_config.__file__).parent.parent
    printed = run_python("-S", "-c", code, env={"PYTHONPATH": source}).stdout
    assert printed == "late.anything = [__import__('pathlib').Path('a')] True\n"


@pytest.mark.parametrize("collecting", [True, False])
def test_installing_leaves_the_collector_as_it_was(make, collecting):
    (gc.enable if collecting else gc.disable)()
    try:
        make("a = 1")
        with pytest.raises(TypeError):
            make("a = object()")
        assert gc.isenabled() == collecting
    finally:
        gc.enable()
