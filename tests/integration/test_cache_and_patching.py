"""Replacing a library's function changes the key of a memoized function that uses the library."""

import pytest

MEAN = """
        import colorsys, statistics
        from underlay import memoize, patch

        @memoize
        def mean(xs):
            print("computed")
            return statistics.fmean(xs)
"""


def test_a_patch_recomputes_and_undoing_it_brings_the_hit_back(program):
    steps = """
        print(mean([1, 3]))
        with patch(statistics, "fmean", lambda data, weights=None: -1.0):
            print(mean([1, 3]), mean([1, 3]))
        print(mean([1, 3]))
    """
    assert " ".join(program(MEAN + steps)) == "computed 2.0 computed -1.0 -1.0 2.0"
    assert " ".join(program(MEAN + steps)) == "2.0 -1.0 -1.0 2.0"
    assert "computed -7.0" in " ".join(program(MEAN + steps.replace("-1.0", "-7.0")))


def test_a_patch_deep_inside_the_library_counts_and_one_elsewhere_does_not(program):
    steps = """
        print(mean([1, 3]))
        with patch(statistics, "fsum", lambda seq, /: 100.0, aliases=False):
            print(mean([1, 3]))
    """
    assert " ".join(program(MEAN + steps)) == "computed 2.0 computed 50.0"
    elsewhere = """
        import packaging.utils
        with patch(packaging.utils, "canonicalize_name", lambda *args, **kwargs: ""):
            print(mean([1, 3]))
    """
    assert program(MEAN + elsewhere) == ["2.0"]


def test_a_patch_to_the_class_of_an_argument_counts(program):
    pytest.importorskip("torch")
    assert program("""
        import torch
        from underlay import memoize, patch

        @memoize
        def apply(model, x):
            print("computed")
            return model(x).item()

        model, x = torch.nn.Sequential(torch.nn.ReLU()), torch.tensor(-2.0)
        print(apply(model, x))
        with patch(torch.nn.ReLU, "forward", lambda self, input: input.abs()):
            print(apply(model, x))
        print(apply(model, x))
    """) == ["computed", "0.0", "computed", "2.0", "0.0"]


def test_a_patched_entry_of_a_registry_counts_under_its_own_key(program):
    assert program("""
        import xmlrpc.client
        from underlay import memoize, patch_item

        @memoize
        def is_sent(value):
            print("computed")
            return str(value) in xmlrpc.client.dumps((value,))

        print(is_sent(42))
        for key in int, float, int:
            with patch_item(xmlrpc.client.Marshaller.dispatch, key, lambda *args, **kwargs: None):
                print(is_sent(42))
        print(is_sent(42))
    """) == ["computed", "True", "computed", "False", "computed", "True", "False", "True"]
