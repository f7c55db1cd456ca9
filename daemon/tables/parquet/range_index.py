"""A pandas index of evenly spaced integers, which pandas saves in the metadata alone."""

from __future__ import annotations

import json
from dataclasses import dataclass

import pyarrow as pa

_INT64 = range(-(2**63), 2**63)


@dataclass(frozen=True)
class RangeIndex:
    name: str
    values: range
    #: The file's schema, had pandas saved the index as a column.
    schema: pa.Schema


def named_range_index(schema: pa.Schema) -> RangeIndex | None:
    """One without a name only numbers the rows, and one with a column's name is a copy."""
    try:
        about = schema.pandas_metadata
        [index] = about["index_columns"]
        label, name = index["name"], str(index["name"])
        values = range(index["start"], index["stop"], index["step"])
        fits = values.start in _INT64 and values.stop in _INT64 and len(values) in _INT64
        about["index_columns"] = [name]
        about["columns"].append(
            {"name": label, "field_name": name, "metadata": None}
            | dict.fromkeys(("pandas_type", "numpy_type"), "int64")
        )
    except (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError):
        return None  # not written by pandas, or with another kind of index
    if label is None or name in schema.names or not fits:
        return None
    metadata = schema.metadata | {b"pandas": json.dumps(about).encode()}
    return RangeIndex(name, values, pa.schema([*schema, pa.field(name, pa.int64())], metadata))
