from underlay_config import get_assignments_with_compile_ignored_comments


def test_a_marker_applies_to_one_option_only(make):
    config = make("""
        # @compile_ignored
        above = 1
        after_above = 1
        beside: int = 1  # @compile_ignored
        after_beside = 1
        # [@compile_ignored: debug]
        as_in_torch = 1
        both = 1  # noqa: X  # @compile_ignored
        long = Option(  # @compile_ignored
            1,
            doc="x",
        )
        # Never mark this one @compile_ignored, as it changes results.
        mentioned = 1
        quoted = "# @compile_ignored"
        # @compile_ignored
        # removed = 1
        after_removed = 1
        if True:
            guarded = 1  # @compile_ignored
        shared = 1
        class inner:
            above = 1
            # @compile_ignored
            shared = 1
        def function():
            after_above = 2  # @compile_ignored
        # @compile_ignored
    """)
    marked = {"above", "beside", "as_in_torch", "both", "long", "guarded", "inner.shared"}
    assert get_assignments_with_compile_ignored_comments(config) == marked
    assert {option.name for option in config.describe() if not option.hashed} == marked
    assert config.__cache_ignore__ == marked - {"inner.shared"}
    assert config.inner.__cache_ignore__ == frozenset({"shared"})
