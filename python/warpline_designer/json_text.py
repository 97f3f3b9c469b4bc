"""Turns the JSON text in which warpline stores values of no fixed type back into values."""

from __future__ import annotations

import json
from typing import Any, TypeAlias

# A `data_type` of metadata.json, such as "int", {"list": "json"} or {"object": [FIELD, ...]}.
DataType: TypeAlias = str | dict[str, Any]

# A struct gives every row every key, so objects that each have their own would fill the memory.
MOST_KEYS = 1000


def holds_json(data_type: DataType) -> bool:
    if isinstance(data_type, str):
        return data_type == "json"
    if "list" in data_type:
        return holds_json(data_type["list"])
    return any(holds_json(field["data_type"]) for field in data_type["object"])


def decode(chunks: list[Any], data_type: DataType) -> list[Any]:
    """The Arrow arrays of one column, with each `json` part typed if its values share a type."""
    import pyarrow as pa

    if not holds_json(data_type):
        return chunks
    if isinstance(data_type, str):
        return _decode_texts(chunks)
    if "list" in data_type:
        items = decode([chunk.values for chunk in chunks], data_type["list"])
        return [
            pa.ListArray.from_arrays(chunk.offsets, values, mask=chunk.is_null())
            for chunk, values in zip(chunks, items, strict=True)
        ]
    names = [field["name"] for field in data_type["object"]]
    fields = [
        decode([chunk.flatten()[place] for chunk in chunks], field["data_type"])
        for place, field in enumerate(data_type["object"])
    ]
    return [
        pa.StructArray.from_arrays(children, names, mask=chunk.is_null())
        for chunk, *children in zip(chunks, *fields, strict=True)
    ]


def _decode_texts(chunks: list[Any]) -> list[Any]:
    import pyarrow as pa

    values = [
        [None if text is None else json.loads(text) for text in chunk.to_pylist()]
        for chunk in chunks
    ]
    everything = [value for chunk in values for value in chunk]
    if not everything or not _share_a_type(everything):
        return chunks
    try:
        shared = pa.infer_type(everything)
        return [pa.array(chunk, shared) for chunk in values]
    except (pa.ArrowException, OverflowError):
        return chunks


def _share_a_type(values: list[Any]) -> bool:
    """Whether Parquet can hold these as they are. pyarrow alone would read `true` as 1.0."""
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))
    if kinds == {list}:
        return _share_a_type([item for value in present for item in value])
    if kinds == {dict}:
        by_key: dict[str, list[Any]] = {}
        for value in present:
            for key, item in value.items():
                by_key.setdefault(key, []).append(item)
        return 0 < len(by_key) <= MOST_KEYS and all(map(_share_a_type, by_key.values()))
    return len(kinds) <= 1 or kinds == {int, float}
