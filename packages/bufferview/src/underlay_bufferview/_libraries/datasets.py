"""Hugging Face datasets."""

from typing import Any

from .loaded import is_instance


def is_dataset(source: object) -> bool:
    return is_instance(source, "datasets", "Dataset")


def contents(dataset: Any) -> tuple[Any, list[str], Any]:
    """Its table, the columns that it shows, and a table of its rows' numbers if it has one.

    Shuffling and filtering leave the table as it is, and write the private `_indices` (tested on
    datasets 5). Without that attribute, the rows are asked for in public, which may copy them.
    """
    format = dataset.format
    if format["type"] == "custom":
        raise TypeError(
            "a table reads the stored rows, and would skip this dataset's transform; "
            "apply it with x.map(...), or drop it with x.with_format(None)"
        )
    names = dataset.column_names if format["output_all_columns"] else format["columns"]
    if not hasattr(dataset, "_indices"):
        return dataset.with_format("arrow")[:], list(names), None
    return dataset.data, list(names), dataset._indices


def is_array_type(extension: bytes) -> bool:
    """Whether this Arrow extension is `Array2D` or a sibling, which are stored as nested lists."""
    return extension.startswith(b"datasets.features.features.Array")


def first_axis_varies(metadata: bytes) -> bool:
    import json

    shape, _ = json.loads(metadata)
    return shape[0] is None
