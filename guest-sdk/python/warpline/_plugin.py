import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from ._calls import Tool
from ._metadata import Metadata
from ._random import start_generators
from ._row import Row
from ._schema import Schema, config_schema, json_schema, to_json

# `warpline.designer` also runs on Python 3.10.
if sys.version_info >= (3, 11):
    from typing import dataclass_transform
else:
    from typing_extensions import dataclass_transform

_DESCRIPTION_VERSION = 1


class ConfigError(Exception):
    """Raise it from `describe`, `set_up` or `__post_init__` to refuse a job before it starts."""


@dataclass(frozen=True, kw_only=True)
class Column:
    """What one configured column reads, writes and calls."""

    output: Schema
    inputs: Mapping[str, str] = field(default_factory=dict)
    """From each key of `Row.input` to the column that fills it. With none, it is from scratch."""
    side_columns: Mapping[str, Schema] = field(default_factory=dict)
    """The side column `draft` of the column `reply` is stored as `reply__draft`."""
    model_aliases: list[str] = field(default_factory=list)
    """The only aliases that the column may call."""
    by: Literal["cell", "batch"] = "cell"
    """With `batch`, the rows that are ready share one instance, which suits quick local work."""
    tool_alias: str | None = None
    """The entry of the job's `tool_configs` whose tools `Row.converse` offers."""
    tools: Sequence[Tool] = ()
    """The plugin's own tools, which `Row.converse` offers too."""


@dataclass(frozen=True, kw_only=True)
class Grants:
    """What a plugin cannot work without. A job that grants less is refused, and told so."""

    folders: Sequence[str] = ()
    """The names under which it looks for folders."""
    env: Sequence[str] = ()
    hosts: Sequence[str] = ()


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
class Plugin(ABC):
    """A `column_type`. A subclass is a dataclass, whose fields are the column's keys in a job.

    The first line of its docstring is the plugin's summary.
    """

    column_type: ClassVar[str]
    plugin_version: ClassVar[str | None] = None
    wanted_grants: ClassVar[Grants] = Grants()
    _summary: ClassVar[str | None]

    def __init_subclass__(cls) -> None:
        cls._summary = cls.__doc__ and cls.__doc__.strip().partition("\n")[0]
        dataclass(kw_only=True)(cls)

    @abstractmethod
    def describe(self) -> Column: ...

    def set_up(self) -> None:  # noqa: B027
        """Runs once for a column, before any row. Keep what it loads in attributes.

        Each cell or batch starts from a copy of all that this left in memory.
        """

    @abstractmethod
    def generate(self, row: Row) -> object:
        """The row's value, as JSON data. Raise `Failure` to fail this row alone."""

    def scheduling_metadata(self) -> Metadata | None:
        """None is the normal answer: the host then goes by the declared model aliases."""
        return None


def plugin_description(plugin: type[Plugin]) -> dict[str, Any]:
    return {
        "version": _DESCRIPTION_VERSION,
        "column_type": plugin.column_type,
        "summary": plugin._summary,
        "config_schema": config_schema(plugin),
        "plugin_version": plugin.plugin_version,
        "grants": vars(plugin.wanted_grants),
    }


def column_description(column: Column) -> dict[str, Any]:
    return {
        "version": _DESCRIPTION_VERSION,
        "output": json_schema(column.output),
        "inputs": dict(column.inputs),
        "side_columns": {name: json_schema(kind) for name, kind in column.side_columns.items()},
        "model_aliases": column.model_aliases,
        "by": column.by,
        "tool_alias": column.tool_alias,
        "tools": [tool.definition() for tool in column.tools],
    }


def generate_json(plugin: Plugin, row: Row) -> str:
    start_generators(row.seed)
    return to_json(plugin.generate(row))
