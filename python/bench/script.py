"""The script that `cargo xtask bench scripts` runs on both programs: `script.py ROWS ENDPOINT`.

Its job is `job.json`, in which a `custom` column names one of these functions.
"""

import json
import sys
from pathlib import Path
from typing import Any

import data_designer.config as dd
from data_designer.interface import DataDesigner  # type: ignore[import-not-found]


@dd.custom_column_generator(required_columns=["id"])
def length(row: dict[str, Any]) -> dict[str, Any]:
    row["length"] = len(row["id"])
    return row


@dd.custom_column_generator(required_columns=["id"], model_aliases=["a"])
def revised(row: dict[str, Any], generator_params: None, models: Any) -> dict[str, Any]:
    draft, _ = models["a"].generate(f"draft of {row['id']}")
    row["revised"], _ = models["a"].generate(f"revision of {draft}")
    return row


job = json.loads(Path("job.json").read_text())["data_designer"]
built_in = [column for column in job["columns"] if column["column_type"] != "custom"]
builder = dd.DataDesignerConfigBuilder.from_config({**job, "columns": built_in})
for column in job["columns"]:
    if column["column_type"] == "custom":
        function = {"length": length, "revised": revised}[column["name"]]
        builder.add_column(dd.CustomColumnConfig(name=column["name"], generator_function=function))

rows = int(sys.argv[1])
provider = dd.ModelProvider(name="bench", endpoint=sys.argv[2], api_key="none")
designer = DataDesigner("out", model_providers=[provider])
designer.set_run_config(dd.RunConfig(otel_metrics_port=None))
if designer.create(builder, num_records=rows).count_records() != rows:
    sys.exit("some rows are missing")
