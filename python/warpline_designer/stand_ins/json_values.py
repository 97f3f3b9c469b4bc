"""Reads the JSON text in a row, as plugins do before they render a template."""

import copy
import json
from typing import Any


def deserialize_json_values(data: Any) -> Any:
    """A copy of `data` in which every string that holds JSON, at any depth, is its value."""
    if isinstance(data, dict):
        return {key: deserialize_json_values(value) for key, value in data.items()}
    if isinstance(data, list):
        return [deserialize_json_values(item) for item in data]
    if not isinstance(data, str):
        return copy.deepcopy(data)
    try:
        return json.loads(data)
    except json.JSONDecodeError:
        return data
