"""A shop's catalogue, made with a package's column, seed-reader and processor plugins."""

import os
from pathlib import Path

import data_designer.config as dd
from data_designer.interface import DataDesigner
from shop_plugins.config import (
    AuditConfig,
    LinesSource,
    PitchConfig,
    SerialConfig,
    ShareConfig,
    SlugConfig,
    SquaresSource,
)

Path("lists").mkdir()
Path("lists/a.txt").write_text("Green Tea\nRye Bread\n")
Path("lists/b.txt").write_text("")
Path("lists/c.txt").write_text("Plum Jam\nSea Salt\n")
Path("lists/d.txt").write_text("Not Selected\n")

provider = dd.ModelProvider(name="local", endpoint=os.environ["PROVIDER_URL"])
designer = DataDesigner(model_providers=[provider])
designer.set_run_config(dd.RunConfig(buffer_size=2))
builder = dd.DataDesignerConfigBuilder(
    [dd.ModelConfig(alias="writer", model="writer", provider="local")]
)
builder.with_seed_dataset(
    LinesSource(path="lists", file_pattern="*.txt"),
    selection_strategy=dd.IndexRange(start=0, end=2),
)
builder.add_column(SlugConfig(name="slug", source="line"))
builder.add_column(ShareConfig(name="share", source="slug"))
builder.add_column(PitchConfig(name="pitch", source="slug", model_alias="writer"))
builder.add_processor(AuditConfig(name="audit", without="sea-salt!"))

designer.preview(builder, num_records=2).dataset.to_parquet("preview.parquet")
dataset = designer.create(builder, num_records=4, dataset_name="catalogue").load_dataset()
assert list(dataset["slug"]) == ["green-tea!", "rye-bread!", "plum-jam!"]
assert list(dataset["batch"]) == [0, 0, 1]
assert dataset["pitch"][0] == "Re: Sell green-tea!"

squares = dd.DataDesignerConfigBuilder(model_configs=[])
squares.with_seed_dataset(SquaresSource(count=5))
squares.add_column(SerialConfig(name="serial"))
squares.add_column(dd.ExpressionColumnConfig(name="next", expr="{{ square + 1 }}", dtype="int"))
dataset = designer.create(squares, num_records=4, dataset_name="squares").load_dataset()
assert list(dataset["next"]) == [1, 2, 5, 10]
assert list(dataset["serial"]) == ["S0", "S1"] * 2
