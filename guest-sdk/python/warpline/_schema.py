import dataclasses
import json
import types
import typing
from collections.abc import Collection
from typing import Any, Literal, TypeAlias

Schema: TypeAlias = object
"""A JSON Schema as a dict, or a type such as `str`, `list[float]` or a `TypedDict`."""

_SCALARS: dict[object, dict[str, Any]] = {
    str: {"type": "string"},
    int: {"type": "integer"},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    types.NoneType: {"type": "null"},
    Any: {},
}


def json_schema(schema: Schema) -> dict[str, Any]:
    if isinstance(schema, dict):
        return schema
    origin, arguments = typing.get_origin(schema) or schema, typing.get_args(schema)
    if origin in _SCALARS:
        return _SCALARS[origin]
    if origin is typing.Annotated:
        keywords = [extra for extra in arguments[1:] if isinstance(extra, dict)]
        if any("$ref" in part for part in keywords):
            # The reference gives the type, and a second one beside it would only repeat that.
            return {k: v for part in keywords for k, v in part.items()}
        return {k: v for part in [json_schema(arguments[0]), *keywords] for k, v in part.items()}
    if origin in (typing.Required, typing.NotRequired):
        return json_schema(arguments[0])
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [json_schema(argument) for argument in arguments]}
    if origin is list:
        return {"type": "array", "items": json_schema(arguments[0] if arguments else Any)}
    if origin is dict:
        values = json_schema(arguments[1] if arguments else Any)
        return {"type": "object", "additionalProperties": values}
    if typing.is_typeddict(origin):
        return _typed_dict(origin)
    raise TypeError(
        f"{schema!r} has no JSON Schema; use str, int, float, bool, list, dict, Literal, "
        "a union, a TypedDict, or a JSON Schema as a dict"
    )


def config_schema(plugin: Any) -> dict[str, Any]:
    """The schema of a dataclass's constructor."""
    hints = _hints(plugin)
    fields = [field for field in dataclasses.fields(plugin) if field.init]
    schema = _object(
        {field.name: hints[field.name] for field in fields},
        [f.name for f in fields if f.default is f.default_factory is dataclasses.MISSING],
    )
    for field in fields:
        if field.default is not dataclasses.MISSING:
            properties = schema["properties"]
            properties[field.name] = {**properties[field.name], "default": field.default}
    return schema


def to_json(value: object) -> str:
    return _ENCODER.encode(value)


def _hints(owner: object) -> dict[str, Any]:
    return typing.get_type_hints(owner, include_extras=True)


def _typed_dict(kind: Any) -> dict[str, Any]:
    def is_required(name: str) -> bool:
        # `__required_keys__` misses these marks under `from __future__ import annotations`.
        marks = {typing.Required: True, typing.NotRequired: False}
        origin: Any = typing.get_origin(hints[name])
        return marks.get(origin, name in kind.__required_keys__)

    hints = _hints(kind)
    return _object(hints, list(filter(is_required, hints)))


def _object(hints: dict[str, Any], required: Collection[str]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {name: json_schema(hint) for name, hint in hints.items()},
        "required": [name for name in hints if name in required],
        "additionalProperties": False,
    }


_ENCODER = json.JSONEncoder(allow_nan=False)
