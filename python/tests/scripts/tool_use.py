"""Questions that a model answers with a tool, on providers and a tool server given in code."""

import json
import os
import sys
from pathlib import Path

import data_designer.config as dd
from data_designer.engine.secret_resolver import SecretsFileResolver
from data_designer.interface import DataDesigner

Path("secrets.json").write_text(json.dumps({"chat-key": "opens-chat"}))
url = os.environ["PROVIDER_URL"]
designer = DataDesigner(
    model_providers=[
        dd.ModelProvider(name="chat", endpoint=url, api_key="chat-key"),
        dd.ModelProvider(name="vectors", endpoint=url, extra_headers={"X-Team": "search"}),
    ],
    secret_resolver=SecretsFileResolver(Path("secrets.json")),
    mcp_providers=[
        dd.LocalStdioMCPProvider(
            name="stock",
            command=sys.executable,
            args=[str(Path(__file__).parents[1] / "stock_server.py")],
            env={"UNIT": "crates"},
        )
    ],
)
assert designer.list_mcp_tool_names("stock") == ["count_stock"]

builder = dd.DataDesignerConfigBuilder(
    model_configs=[
        dd.ModelConfig(alias="clerk", model="writer", provider="chat"),
        dd.ModelConfig(
            alias="embedder",
            model="embedder",
            provider="vectors",
            inference_parameters=dd.EmbeddingInferenceParams(),
        ),
    ],
    tool_configs=[dd.ToolConfig(tool_alias="warehouse", providers=["stock"])],
)
builder.add_column(
    dd.SamplerColumnConfig(
        name="item", sampler_type="category", params=dd.CategorySamplerParams(values=["tea", "jam"])
    )
)
builder.add_column(
    dd.LLMTextColumnConfig(
        name="answer",
        prompt="How much {{ item }} is left?",
        model_alias="clerk",
        tool_alias="warehouse",
        with_trace=dd.TraceType.ALL_MESSAGES,
    )
)
builder.add_column(
    dd.EmbeddingColumnConfig(name="vector", target_column="answer", model_alias="embedder")
)

dataset = designer.create(builder, num_records=5).load_dataset()
assert set(dataset["answer"]) == {"Re: 42 crates"}
roles = [message["role"] for message in dataset["answer__trace"][0]]
assert roles == ["user", "assistant", "tool", "assistant"]
