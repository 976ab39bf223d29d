from tests.support import run_code


def test_the_engine_loads_at_first_use_and_has_every_public_name():
    run_code("""
        import sys
        import underlay_patching as package

        assert "underlay_patching._patch" not in sys.modules
        assert set(package.__all__) <= set(dir(package)) and not hasattr(package, "Layer")
        assert package.active_patches() == ()
        assert all(hasattr(package, name) for name in package.__all__)
        assert not {"numpy", "packaging", "torch"} & sys.modules.keys()
    """)
