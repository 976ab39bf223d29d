"""Every source, type and layout to every destination."""

import pytest

from underlay_bufferview import view

pytest.importorskip("torch")

from tools import conversion_matrix as matrix

CASES = list(matrix.cases())
LOSSY = {"masked": "mask", "nulls": "nulls", "conjugate bit": "conj", "negative bit": "resolve_neg",
         "requires_grad": "detach", "sparse": "to_dense"}  # fmt: skip


def expected_refusal(case, to):
    """Words of the reason, or None if it must share. Stated apart from the package's own rules."""
    dtype, layout = case.dtype, case.layout
    bits = dtype == "bool" and "arrow" in case.library
    unaligned = layout == "unaligned" and case.source.itemsize > 1
    if layout in LOSSY:
        return LOSSY[layout]
    if "arrow" in to:
        rules = {
            "0-d": layout == "0-d",
            f"no {dtype}": dtype in matrix.OTHER_TYPES,
            "packs bools": dtype == "bool" and not bits,
            "native order": layout == "big-endian",
            "not contiguous": layout in ("transposed", "stepped", "broadcast", "reversed"),
            "aligned": unaligned,
        }
    elif to == "torch":
        rules = {
            "packed": bits,
            f"no {dtype}": dtype in ("decimal128", "fixed_size_binary"),
            "native order": layout == "big-endian",
            "negative": layout == "reversed",
            "aligned": unaligned,
        }
    else:
        exotic = to == "memoryview" and dtype.startswith(("bfloat", "float8"))
        rules = {"packed": bits, f"no {dtype}": dtype == "decimal128" or exotic}
    return next((reason for reason, applies in rules.items() if applies), None)


@pytest.mark.parametrize("to", matrix.THROUGH_A_VIEW)
@pytest.mark.parametrize("library", sorted({case.library for case in CASES}))
def test_each_cell_shares_or_names_its_reason(library, to):
    for case in (case for case in CASES if case.library == library):
        verdict, reason = matrix.through_a_view(case, to)
        if words := expected_refusal(case, to):
            assert verdict == "refuses" and words in reason, case
        else:
            assert verdict == "shares", (case, reason)


@pytest.mark.parametrize("method", ["numpy", "torch", "arrow"])
def test_a_copy_happens_exactly_when_asked_for_or_allowed_and_needed(method):
    to = {"numpy": "NumPy", "torch": "torch", "arrow": "pyarrow"}[method]
    for case in CASES:
        words = expected_refusal(case, to)
        if (
            case.layout in LOSSY
            or (words or "").startswith(("no ", "0-d"))
            or case.layout == "empty"
        ):
            continue
        v = view(case.source)
        needed = words or (method == "torch" and v.readonly)
        for copy, verdict in [(None, "copies" if needed else "shares"), (True, "copies")]:
            assert matrix.verdict(case.source, getattr(v, method)(copy=copy)) == verdict, case


def test_the_manuals_page_is_current():
    stored, fresh = matrix.PAGE.read_text(encoding="utf-8"), matrix.page()
    if matrix.versions() not in stored:
        # Other releases of those libraries may convert differently; our half must still hold.
        stored, fresh = (text.partition("## Directly")[0] for text in (stored, fresh))
    assert stored == fresh, "run `python -m tools.conversion_matrix`"
