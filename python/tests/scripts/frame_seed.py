"""Support tickets from a DataFrame, made asynchronously, then used to seed two more datasets."""

import asyncio
import datetime
import os

import data_designer.config as dd
import numpy as np
import pandas as pd
from data_designer.interface import DataDesigner, DatasetCreationResults, ResumeMode

tickets = pd.DataFrame(
    {
        "number": range(100, 106),
        "team": pd.Categorical(["billing", "login"] * 3),
        "hours": [1.5, np.nan, 2.0, 8.25, np.nan, 3.0],
        "code": [7, "E12", 9, "E3", 2.5, 1],
        "urgent": [True, False] * 3,
        "opened": pd.date_range("2025-03-01 09:00", periods=6, unit="us"),
        "due": [datetime.date(2025, 4, day) for day in range(1, 7)],
        "labels": [["new"], ["old", "vip"]] * 3,
        "customer": [{"name": name, "plan": "pro"} for name in "ABCDEF"],
    },
    index=list("uvwxyz"),
)

provider = dd.ModelProvider(name="local", endpoint=os.environ["PROVIDER_URL"])
designer = DataDesigner(artifact_path="out", model_providers=[provider])
designer.set_run_config(dd.RunConfig(buffer_size=4))
builder = dd.DataDesignerConfigBuilder(
    [dd.ModelConfig(alias="agent", model="writer", provider="local")]
)
builder.with_seed_dataset(
    dd.DataFrameSeedSource(df=tickets), selection_strategy=dd.IndexRange(start=1, end=4)
)
builder.add_column(
    dd.LLMTextColumnConfig(name="answer", prompt="Help {{ customer.name }}.", model_alias="agent")
)
builder.add_processor(dd.DropColumnsProcessorConfig(name="tidy", column_names=["urgent"]))
builder.add_processor(
    dd.SchemaTransformProcessorConfig(
        name="chat", template={"messages": [{"role": "assistant", "content": "{{ answer }}"}]}
    )
)

results = asyncio.run(designer.acreate(builder, num_records=8, dataset_name="tickets"))
assert isinstance(results, DatasetCreationResults)
assert list(results.load_dataset()["number"]) == [101, 102, 103, 104] * 2
assert results.load_processor_dataset("chat")["messages"][0][0]["content"] == "Re: Help B."
assert results.get_path_to_processor_artifacts("chat").is_dir()

again = designer.create(builder, num_records=8, dataset_name="tickets", resume=ResumeMode.ALWAYS)
assert again.artifact_storage.base_dataset_path == results.artifact_storage.base_dataset_path

follow_up = results.to_config_builder(columns=["number", "answer"])
follow_up.add_column(dd.ExpressionColumnConfig(name="loud", expr="{{ answer | upper }}"))
batches = []
designer.create(follow_up, num_records=8, dataset_name="loud", on_batch_complete=batches.append)
assert [len(pd.read_parquet(batch)) for batch in batches] == [4, 4]

preview = designer.preview(builder, num_records=2)
assert len(preview.processor_artifacts["chat"]) == 2
assert "customer" in preview.dataset_metadata.seed_column_names
from_preview = preview.to_config_builder(columns=["team"])
from_preview.add_column(dd.ExpressionColumnConfig(name="queue", expr="q-{{ team }}"))
designer.create(from_preview, num_records=2, dataset_name="queues")
