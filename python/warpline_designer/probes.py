"""Jobs of one column, with which `DataDesigner` reaches a model or a tool server outside a run."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from data_designer.config.column_configs import CustomColumnConfig, ExpressionColumnConfig
from data_designer.config.config_builder import DataDesignerConfigBuilder
from data_designer.config.custom_column import custom_column_generator
from data_designer.config.mcp import ToolConfig

from .tasks import CURRENT_TASK

if TYPE_CHECKING:
    from data_designer.config.models import ModelConfig

    from .results import DatasetCreationResults


def listing_tools(server: str, timeout_sec: float) -> DataDesignerConfigBuilder:
    tools = ToolConfig(tool_alias=server, providers=[server], timeout_sec=timeout_sec)
    builder = DataDesignerConfigBuilder(tool_configs=[tools])
    return builder.add_column(ExpressionColumnConfig(name="unused", expr="0"))


def making_one_call(model: ModelConfig, request: Mapping[str, Any]) -> DataDesignerConfigBuilder:
    @custom_column_generator(model_aliases=[model.alias])
    def answer(row: dict[str, Any]) -> dict[str, Any]:
        task = CURRENT_TASK.get()
        return {"answer": json.dumps(task and task.call(request).result())}

    builder = DataDesignerConfigBuilder([model.model_copy(update={"skip_health_check": True})])
    return builder.add_column(CustomColumnConfig(name="answer", generator_function=answer))


def answer_in(results: DatasetCreationResults) -> dict[str, Any]:
    return dict(json.loads(results.load_dataset()["answer"][0]))
