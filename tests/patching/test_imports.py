import pytest

from underlay_patching import import_first


def test_a_missing_module_or_name_falls_through(modules):
    modules(moved__="", moved__new="class Name:\n class Inner: ...")
    missing = "nowhere.deep:Name", "moved.old:Name", "moved:Name", "moved.new:Name.Other"
    assert import_first(*missing, "moved:new.Name.Inner").__name__ == "Inner"
    assert import_first(*missing, default=None) is None
    with pytest.raises(ImportError) as caught:
        import_first(*missing)
    assert all(candidate in str(caught.value) for candidate in missing)


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("import a_missing_dependency", ModuleNotFoundError),
        ("from os import nothing", ImportError),
        ("import os; os.Name", AttributeError),
        ("raise AttributeError('broken')", AttributeError),
    ],
)
def test_a_broken_install_surfaces_through_a_lazy_module_too(modules, source, error):
    lazy = "def __getattr__(name):\n if name == 'Name': import broken\n raise AttributeError(name)"
    modules(broken=source, lazy=lazy)
    for candidate in "broken:Name", "lazy:Name":
        with pytest.raises(error):
            import_first(candidate, "os:getcwd", default=None)


def test_a_mistyped_fallback_is_reported_before_it_is_needed():
    with pytest.raises(ValueError, match="'os::getcwd'"):
        import_first("os:getcwd", "os::getcwd")
