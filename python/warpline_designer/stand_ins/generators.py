"""The base classes of column plugins."""

from __future__ import annotations

import asyncio
from abc import abstractmethod
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, Any

from data_designer.config.column_configs import GenerationStrategy
from data_designer.config.scheduling import SchedulingMetadata

from .task import ConfigurableTask, TaskConfigT

if TYPE_CHECKING:
    import pandas as pd
    from data_designer.config.models import ModelConfig


class ColumnGenerator(ConfigurableTask[TaskConfigT]):
    """Fills a column. A subclass writes `generate` or `agenerate`, and gets the other."""

    @staticmethod
    @abstractmethod
    def get_generation_strategy() -> GenerationStrategy: ...

    @property
    def can_generate_from_scratch(self) -> bool:
        return False

    @property
    def is_order_dependent(self) -> bool:
        return False

    def get_scheduling_metadata(self) -> SchedulingMetadata:
        return SchedulingMetadata.local()

    def generate(self, data: Any) -> Any:
        self._require("agenerate")
        # Another thread, since this one may be running an event loop, as in a notebook.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, self.agenerate(data)).result()

    async def agenerate(self, data: Any) -> Any:
        self._require("generate")
        return await asyncio.to_thread(self.generate, data.copy())

    def log_pre_generation(self) -> None:
        """A subclass's message before its first cell."""

    def _is_overridden(self, method_name: str) -> bool:
        return getattr(type(self), method_name) is not getattr(ColumnGenerator, method_name)

    def _require(self, method_name: str) -> None:
        if not self._is_overridden(method_name):
            raise NotImplementedError(f"`{self.name}` needs a `generate` or an `agenerate` method")


class ColumnGeneratorCellByCell(ColumnGenerator[TaskConfigT]):
    """Adds its column to one row at a time."""

    @staticmethod
    def get_generation_strategy() -> GenerationStrategy:
        return GenerationStrategy.CELL_BY_CELL

    @abstractmethod
    def generate(self, data: dict[str, Any]) -> dict[str, Any]: ...


class ColumnGeneratorFullColumn(ColumnGenerator[TaskConfigT]):
    """Adds its column to a whole row group."""

    @staticmethod
    def get_generation_strategy() -> GenerationStrategy:
        return GenerationStrategy.FULL_COLUMN

    @abstractmethod
    def generate(self, data: pd.DataFrame) -> pd.DataFrame: ...


class FromScratchColumnGenerator(ColumnGenerator[TaskConfigT]):
    """Makes its column from nothing but a count of rows."""

    @property
    def can_generate_from_scratch(self) -> bool:
        return True

    @abstractmethod
    def generate_from_scratch(self, num_records: int) -> pd.DataFrame: ...

    async def agenerate_from_scratch(self, num_records: int) -> pd.DataFrame:
        return await asyncio.to_thread(self.generate_from_scratch, num_records)


class ColumnGeneratorWithModelRegistry(ColumnGenerator[TaskConfigT]):
    """Calls models by their aliases."""

    @property
    def model_registry(self) -> Any:
        return self.resource_provider.model_registry

    def get_model(self, model_alias: str) -> Any:
        return self.model_registry.get_model(model_alias=model_alias)

    def get_model_config(self, model_alias: str) -> ModelConfig:
        config: ModelConfig = self.model_registry.get_model_config(model_alias=model_alias)
        return config

    def get_model_provider_name(self, model_alias: str) -> str:
        return str(self.model_registry.get_model_provider(model_alias=model_alias).name)


class ColumnGeneratorWithModel(ColumnGeneratorWithModelRegistry[TaskConfigT]):
    """Calls the model that its config's `model_alias` names."""

    @cached_property
    def model(self) -> Any:
        return self.get_model(self.config.model_alias)  # type: ignore[attr-defined]

    @cached_property
    def model_config(self) -> ModelConfig:
        return self.get_model_config(self.config.model_alias)  # type: ignore[attr-defined]

    @cached_property
    def inference_parameters(self) -> Any:
        return self.model_config.inference_parameters

    def _build_multi_modal_context(self, record: dict[str, Any]) -> list[dict[str, Any]] | None:
        """The row's media as content blocks, if the config has a `multi_modal_context`."""
        contexts = getattr(self.config, "multi_modal_context", None)
        if not contexts:
            return None
        folder = str(self.base_dataset_path)
        return [block for each in contexts for block in each.get_contexts(record, base_path=folder)]
