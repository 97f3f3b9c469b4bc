"""What warpline's jobs can have and Data Designer's cannot."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike, fspath
from typing import Any, Literal, TypedDict, TypeVar

from data_designer.config import models, run_config
from data_designer.config.base import SkipConfig
from data_designer.config.config_builder import DataDesignerConfigBuilder
from data_designer.config.errors import BuilderSerializationError
from typing_extensions import Self

from .values import to_json

_Builder = TypeVar("_Builder", bound=DataDesignerConfigBuilder)


class ModelProvider(models.ModelProvider):
    """A provider that may have replicas, a command for its key, or be the mock."""

    endpoint: str = ""
    endpoints: list[str] | None = None
    endpoints_file: str | None = None
    api_key_command: str | None = None
    stream: bool | None = None
    mock: dict[str, Any] | None = None


class RunConfig(run_config.RunConfig):
    """A run configuration with warpline's own keys too."""

    max_lost_share: float | None = None
    max_draws_per_root: int | None = None
    no_progress_timeout_seconds: int | None = None
    sandbox_memory_mb: int | None = None


class HostGrant(TypedDict):
    host: str
    max_parallel_requests: int


class Grants(TypedDict, total=False):
    """What a WebAssembly plugin may reach."""

    folders: Mapping[str, str | PathLike[str]]
    env: Sequence[str]
    hosts: Sequence[str | HostGrant]


class Price(TypedDict, total=False):
    """Dollars for a million tokens, except that `image` is for one image."""

    input: float
    output: float
    cached_input: float
    cache_write: float
    batch_input: float
    batch_output: float
    image: float


@dataclass
class Additions:
    """All that a `ConfigBuilder` holds beyond Data Designer's builder."""

    steps: list[dict[str, Any]] = field(default_factory=list)
    steps_before: dict[str, int] = field(default_factory=dict)
    """By column, in the order in which they were added: how many steps came first."""
    columns: dict[str, dict[str, Any]] = field(default_factory=dict)
    plugins: list[dict[str, Any]] = field(default_factory=list)
    exports: list[dict[str, Any]] = field(default_factory=list)
    limits: dict[str, dict[str, Any]] = field(default_factory=dict)
    billing: dict[str, dict[str, Any]] = field(default_factory=dict)


class ConfigBuilder(DataDesignerConfigBuilder):
    """Data Designer's builder, with steps, WebAssembly plugins, training files, rates and prices.

    Order matters: a column that is added after a step is made only for the rows that leave it.
    """

    @property
    def _additions(self) -> Additions:
        additions: Additions = vars(self).setdefault("_warpline", Additions())
        return additions

    def add_column(self, column_config: Any = None, **keys: Any) -> Self:
        super().add_column(column_config, **keys)
        name = keys["name"] if column_config is None else column_config.name
        self._additions.columns.pop(name, None)
        return self._place(name)

    def delete_column(self, column_name: str) -> Self:
        super().delete_column(column_name)
        self._additions.columns.pop(column_name, None)
        self._additions.steps_before.pop(column_name, None)
        return self

    def add_job_column(
        self,
        name: str,
        column_type: str,
        *,
        drop: bool = False,
        skip: SkipConfig | None = None,
        **keys: object,
    ) -> Self:
        """Adds a column with the keys of a job file, such as a plugin's or a `chunk`."""
        super().delete_column(name)
        entry = {"name": name, "column_type": column_type, "drop": drop, "skip": skip, **keys}
        self._additions.columns[name] = _given(entry)
        return self._place(name)

    def add_plugin(
        self,
        source: str | PathLike[str],
        *,
        sha256: str | None = None,
        grants: Grants | None = None,
        limits: Mapping[str, float] | None = None,
    ) -> Self:
        """Adds a WebAssembly plugin's column type, from a file, a registry or a web address."""
        key = "ref" if "://" in fspath(source) else "path"
        entry = {key: fspath(source), "sha256": sha256, "grants": grants, "limits": limits}
        self._additions.plugins.append(_given(entry))
        return self

    def keep(self, condition: str) -> Self:
        """Passes on the rows for which this template is true."""
        return self._step({"keep": condition})

    def expand(self, name: str, *, column: str | None = None, times: int | None = None) -> Self:
        """Makes a row of each item of `column`, or so many `times`, with the item in `name`."""
        return self._step({"expand": _given({"column": column, "times": times, "as": name})})

    def collect(self, name: str) -> Self:
        """Closes the nearest open `expand`, with the children in the list `name`."""
        return self._step({"collect": {"as": name}})

    def distinct(self, *columns: str, similarity: float | None = None) -> Self:
        """Passes a row on unless an earlier one had the same values, or ones this similar."""
        return self._step({"distinct": _given({"columns": columns, "similarity": similarity})})

    def add_export(
        self,
        name: str,
        *,
        template: Mapping[str, object] | None = None,
        splits: Mapping[str, float] | None = None,
    ) -> Self:
        """Writes `exports/NAME`, a folder of splits that is ready to train on."""
        entry = {"name": name, "processor_type": "export", "template": template, "splits": splits}
        self._additions.exports.append(_given(entry))
        return self

    def set_limits(
        self,
        model_alias: str,
        *,
        max_parallel_requests: int | Literal["auto"] | None = None,
        requests_per_minute: int | None = None,
        tokens_per_minute: int | None = None,
    ) -> Self:
        """States a model's rates, or has its cap found."""
        self._additions.limits[model_alias] = _given(
            {
                "max_parallel_requests": max_parallel_requests,
                "requests_per_minute": requests_per_minute,
                "tokens_per_minute": tokens_per_minute,
            }
        )
        return self

    def set_billing(
        self, model_alias: str, *, price: Price | None = None, batch: bool | None = None
    ) -> Self:
        """States a model's price, and whether it uses its provider's batch routes."""
        stated = self._additions.billing.setdefault(model_alias, {})
        stated |= _given({"price": price, "batch": batch})
        return self

    def get_builder_config(self) -> Any:
        if self._additions != Additions(steps_before=self._additions.steps_before):
            raise BuilderSerializationError(
                "Data Designer's export would leave out this builder's steps and plugins; "
                "a run writes the whole job to its dataset's builder_config.json"
            )
        return super().get_builder_config()

    def _place(self, column: str) -> Self:
        self._additions.steps_before.setdefault(column, len(self._additions.steps))
        return self

    def _step(self, step: dict[str, Any]) -> Self:
        self._additions.steps.append(step)
        return self


def additions_of(builder: DataDesignerConfigBuilder) -> Additions:
    return builder._additions if isinstance(builder, ConfigBuilder) else Additions()


def copy_builder(builder: _Builder) -> _Builder:
    """A builder that later changes to this one leave alone. It shares the functions and seed."""
    shared: list[object] = [builder.get_seed_config()]
    for column in builder.get_column_configs():
        shared.append(getattr(column, "generator_function", None))
        shared.append(getattr(column, "validator_params", None))
        if (params := getattr(column, "generator_params", None)) is not None:
            shared += vars(params).values()
    return copy.deepcopy(builder, {id(value): value for value in shared})


def _given(keys: Mapping[str, object]) -> dict[str, Any]:
    return {key: to_json(value) for key, value in keys.items() if value is not None}
