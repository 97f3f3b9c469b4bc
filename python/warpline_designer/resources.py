"""What a run lends to the user's code, under the names that Data Designer's plugins use."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .facade import ModelFacade, from_engine

if TYPE_CHECKING:
    from data_designer.config.models import ModelConfig, ModelProvider
    from data_designer.config.run_config import RunConfig

    from .rows import SeedColumns
    from .storage import ArtifactStorage

Call = Callable[[Mapping[str, Any]], Future[dict[str, Any]]]


@dataclass(frozen=True)
class ModelProviderRegistry:
    providers: Sequence[ModelProvider]

    def find(self, name: str) -> ModelProvider | None:
        return next((provider for provider in self.providers if provider.name == name), None)

    def get_provider(self, name: str) -> ModelProvider:
        if (provider := self.find(name)) is None:
            known = [provider.name for provider in self.providers]
            error = from_engine("errors", "UnknownProviderError")
            raise error(f"there is no provider {name!r}; there are {known}")
        return provider


@dataclass(frozen=True)
class ModelRegistry:
    """A job's models. Their facades send through `call`."""

    model_configs: Mapping[str, ModelConfig]
    model_provider_registry: ModelProviderRegistry
    call: Call

    def get_model_config(self, *, model_alias: str) -> ModelConfig:
        if model_alias not in self.model_configs:
            known = list(self.model_configs)
            raise ValueError(f"there is no model alias {model_alias!r}; there are {known}")
        return self.model_configs[model_alias]

    def get_model_provider(self, *, model_alias: str) -> ModelProvider:
        config = self.get_model_config(model_alias=model_alias)
        return self.model_provider_registry.get_provider(config.provider)

    def get_model(self, *, model_alias: str) -> ModelFacade:
        config = self.get_model_config(model_alias=model_alias)
        return ModelFacade(config, self.model_provider_registry.find(config.provider), self.call)


@dataclass
class Surroundings:
    """What all the Python columns of one job share."""

    model_configs: Mapping[str, ModelConfig]
    providers: ModelProviderRegistry
    run_config: RunConfig
    artifact_storage: ArtifactStorage
    """It is the dataset's own once the run has started."""
    seed_columns: SeedColumns
    is_preview: bool = False

    def models(self, call: Call) -> ModelRegistry:
        return ModelRegistry(self.model_configs, self.providers, call)


class ResourceProvider:
    """What one plugin is built with."""

    def __init__(self, surroundings: Surroundings, call: Call) -> None:
        self._surroundings = surroundings
        self.model_registry = surroundings.models(call)
        self.run_config = surroundings.run_config

    @property
    def artifact_storage(self) -> ArtifactStorage:
        return self._surroundings.artifact_storage
