"""A builder as the engine's job, with the parts of it that stay in this process."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_designer.config.errors import InvalidConfigError
from data_designer.config.run_config import RunConfig

from .column_configs import python_column
from .columns import Column
from .features import Additions, additions_of
from .link import PROTOCOL
from .processors import Processors
from .resources import Surroundings
from .rows import SeedColumns
from .seeds import write_personas, write_seed
from .settings import Settings, home_providers
from .storage import ArtifactStorage

if TYPE_CHECKING:
    from data_designer.config.config_builder import DataDesignerConfigBuilder


@dataclass
class Job:
    """`scratch` holds its temporary files, and must last as long as its run."""

    builder: DataDesignerConfigBuilder
    settings: Settings
    storage: ArtifactStorage
    scratch: Path
    name: str = "the builder"
    is_preview: bool = False
    columns: dict[str, Column] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    """What the engine's process needs besides this one's variables."""

    def __post_init__(self) -> None:
        config, settings = self.builder.build(), self.settings
        additions = additions_of(self.builder)
        self._surroundings = Surroundings(
            {model.alias: model for model in self.builder.model_configs},
            settings.known_providers(),
            settings.run_config or RunConfig(),
            self.storage,
            self._seed_columns(additions),
            self.is_preview,
        )
        self.processors = Processors(config.processors or [], self._surroundings)
        job = config.model_dump(mode="json", exclude={"columns", "seed_config", "processors"})
        job |= self._columns_and_steps(additions)
        job["processors"] = [it.model_dump(mode="json") for it in self.processors.built_in()]
        job["processors"] += additions.exports
        job["plugins"] = additions.plugins
        models = job["model_configs"] or []
        for alias, limits in additions.limits.items():
            _model_named(models, alias, "set_limits")["inference_parameters"] |= limits
        for alias, billing in additions.billing.items():
            # A preview is for looking at now.
            unbatched = {"batch": False} if self.is_preview else {}
            _model_named(models, alias, "set_billing").update(billing | unbatched)
        seed_file = self.scratch / "seed.parquet"
        job["seed_config"] = self._seed(config.seed_config, seed_file)
        self._lend_personas()
        self.offer = {
            "protocol": PROTOCOL,
            "name": self.name,
            "job": job,
            "providers": self._providers(additions),
            "mcp_providers": self._tool_servers(),
            "run_config": settings.run_config and _stated(settings.run_config),
            "seed_file": str(seed_file) if seed_file.exists() else None,
            "has_last_step": self.processors.has_last_step,
        }

    def write_to(self, folder: Path) -> None:
        """Tells the plugins where the run writes."""
        self.storage = ArtifactStorage(folder.parent, folder.name)
        self._surroundings.artifact_storage = self.storage

    def _seed_columns(self, additions: Additions) -> SeedColumns:
        made = [*self.builder.allowed_references, *additions.columns]
        made += [
            keys["as"]
            for step in additions.steps
            for keys in step.values()
            if isinstance(keys, dict) and "as" in keys
        ]
        seed = self.builder.get_seed_config()
        path = getattr(seed and seed.source, "runtime_path", "")
        return SeedColumns(set(made), path if str(path).lower().endswith(".csv") else None)

    def _columns_and_steps(self, additions: Additions) -> dict[str, Any]:
        configs = self.builder.get_column_configs()
        entries = {config.name: self._entry(config) for config in configs} | additions.columns
        stages: list[list[dict[str, Any]]] = [[] for _ in range(len(additions.steps) + 1)]
        for name in additions.steps_before | entries:
            stages[additions.steps_before.get(name, 0)].append(entries[name])
        dropped = [name for name, entry in entries.items() if entry.get("drop")]
        before, after = self.processors.columns(dropped)
        if after and (additions.steps or additions.exports):
            raise InvalidConfigError(
                "warpline cannot run a processor plugin's batch hooks in a job with steps or an "
                "export; put them in different stages of a workflow"
            )
        if before:
            samplers = [entry for entry in stages[0] if entry["column_type"] == "sampler"]
            others = [entry for entry in stages[0] if entry["column_type"] != "sampler"]
            stages[0] = [*samplers, self._adopt(before), *others]
        if after:
            stages[0].append(self._adopt(after))
        steps = []
        for step, columns in zip(additions.steps, stages[1:], strict=True):
            steps += [step, {"columns": columns}] if columns else [step]
        return {"columns": stages[0], "steps": steps}

    def _entry(self, config: Any) -> dict[str, Any]:
        if column := python_column(config, self._surroundings):
            return self._adopt(column)
        entry: dict[str, Any] = config.model_dump(mode="json")
        if config.column_type == "llm-judge":
            # JSON has made texts of the options' keys.
            for score, dumped in zip(config.scores, entry["scores"], strict=True):
                if all(isinstance(option, int) for option in score.options):
                    dumped["dtype"] = "int"
        return entry

    def _adopt(self, column: Column) -> dict[str, Any]:
        self.columns[column.name] = column
        return column.entry()

    def _seed(self, config: Any, file: Path) -> dict[str, Any] | None:
        if config is None:
            return None
        source, settings = config.source, self.settings
        if written := write_seed(config, settings.seed_readers, settings.resolver(), file):
            return {"source": {"seed_type": source.seed_type}, **written}
        seed: dict[str, Any] = config.model_dump(mode="json")
        # Data Designer fixes a relative path when the source is made, before any `chdir`.
        if source.seed_type == "local" and not os.path.exists(source.path.partition("*")[0] or "."):
            seed["source"]["path"] = source.runtime_path
        self._resolve(seed["source"], "token")
        return seed

    def _lend_personas(self) -> None:
        folder = self.settings.managed_assets_path
        if self.settings.person_reader is not None:
            columns: list[Any] = self.builder.get_column_configs()
            people = [it for it in columns if getattr(it, "sampler_type", None) == "person"]
            params = [p for it in people for p in (it.params, *it.conditional_params.values())]
            folder = self.scratch / "managed-assets"
            write_personas(self.settings.person_reader, {it.locale for it in params}, folder)
        if folder is not None:
            self.environment["DATA_DESIGNER_MANAGED_ASSETS_PATH"] = str(folder)

    def _providers(self, additions: Additions) -> list[dict[str, Any]] | None:
        if self.settings.model_providers is None and self.settings.secret_resolver is None:
            return None
        users: list[Any] = [*self.builder.get_column_configs(), *self.builder.get_profilers()]
        aliases = {getattr(user, "model_alias", None) for user in users}
        aliases.update(
            *(column.get_model_aliases() for column in self.builder.get_column_configs())
        )
        in_use = {
            model.provider
            for model in self.builder.model_configs
            if model.alias in aliases or additions.columns
        }
        given = self.settings.model_providers
        providers = [
            it.model_dump(mode="json") for it in (home_providers() if given is None else given)
        ]
        for provider in providers:
            if provider["name"] in in_use:
                self._resolve(provider, "api_key")
        return providers

    def _tool_servers(self) -> list[dict[str, Any]] | None:
        if self.settings.mcp_providers is None:
            return None
        in_use = {name for tools in self.builder.tool_configs for name in tools.providers}
        servers = [it.model_dump(mode="json") for it in self.settings.mcp_providers]
        for server in servers:
            if server["name"] in in_use:
                self._resolve(server, "api_key")
        return servers

    def _resolve(self, entry: dict[str, Any], key: str) -> None:
        """Passes a secret from the user's resolver by a variable, so that no file can get it."""
        if self.settings.secret_resolver is not None and entry.get(key):
            variable = f"WARPLINE_SECRET_{len(self.environment)}"
            self.environment[variable] = self.settings.secret_resolver.resolve(entry[key])
            entry[key] = variable


def _stated(config: RunConfig) -> dict[str, Any]:
    """Only what the user set, since Data Designer's defaults would replace the engine's."""
    return config.model_dump(mode="json", exclude_unset=True, exclude_none=True)


def _model_named(models: list[dict[str, Any]], alias: str, method: str) -> dict[str, Any]:
    by_alias = {model["alias"]: model for model in models}
    if alias not in by_alias:
        raise InvalidConfigError(
            f"`{method}` names the model alias {alias!r}; there are {list(by_alias)}"
        )
    return by_alias[alias]
