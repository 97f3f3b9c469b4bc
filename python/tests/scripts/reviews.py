# %%
"""Product reviews: the usual path from a builder to exported files. Also runs as a notebook."""

import os
from pathlib import Path
from typing import Literal

import data_designer.config as dd
import pandas as pd
from data_designer.interface import DataDesigner
from pydantic import BaseModel


class Product(BaseModel):
    name: str
    price: float
    stock: int
    size: Literal["small", "large"]
    tags: list[str]


provider = dd.ModelProvider(name="local", endpoint=os.environ["PROVIDER_URL"])
designer = DataDesigner(model_providers=[provider])
builder = dd.DataDesignerConfigBuilder(
    model_configs=[
        dd.ModelConfig(alias="writer", model="writer", provider="local"),
        dd.ModelConfig(alias="coder", model="coder", provider="local"),
    ]
)

# %%
samplers = {
    "id": ("uuid", dd.UUIDSamplerParams(prefix="r-", short_form=True)),
    "shelf": ("category", dd.CategorySamplerParams(values=["garden", "kitchen"])),
    "weight": ("gaussian", dd.GaussianSamplerParams(mean=5, stddev=1)),
    "visits": ("poisson", dd.PoissonSamplerParams(mean=3)),
    "day": ("datetime", dd.DatetimeSamplerParams(start="2025-01-01", end="2025-06-01")),
}
for name, (sampler_type, params) in samplers.items():
    builder.add_column(dd.SamplerColumnConfig(name=name, sampler_type=sampler_type, params=params))
builder.add_column(
    dd.SamplerColumnConfig(
        name="stars",
        sampler_type=dd.SamplerType.UNIFORM,
        params=dd.UniformSamplerParams(low=1, high=5),
        convert_to="int",
    )
)
builder.add_column(
    dd.LLMStructuredColumnConfig(
        name="product",
        prompt="Invent a {{ shelf }} product.",
        output_format=Product,
        model_alias="writer",
    )
)
builder.add_column(
    dd.LLMTextColumnConfig(
        name="review", prompt="Give {{ product.name }} {{ stars }} stars.", model_alias="writer"
    )
)
builder.add_column(
    dd.LLMCodeColumnConfig(
        name="code", prompt="Add {{ stars }}.", code_lang=dd.CodeLang.PYTHON, model_alias="coder"
    )
)
builder.add_column(dd.ExpressionColumnConfig(name="liked", expr="{{ stars > 3 }}", dtype="bool"))

designer.validate(builder)
designer.check_models(builder)

# %%
preview = designer.preview(builder, num_records=3)
preview.display_sample_record()
preview.analysis.to_report()
preview.dataset.to_parquet("preview.parquet")

# %%
results = designer.create(builder, num_records=12, dataset_name="reviews")
results.display_sample_record(index=2)
dataset = results.load_dataset()
assert results.count_records() == len(dataset) == 12
assert list(dataset["review"]) == [f"Re: Give plain words {n} stars." for n in dataset["stars"]]
assert results.artifact_storage.final_dataset_path == Path.cwd() / "artifacts/reviews/parquet-files"

analysis = results.load_analysis()
analysis.to_report("report.html")
assert "review" in Path("report.html").read_text()
(review,) = analysis.get_column_statistics_by_type(dd.DataDesignerColumnType.LLM_TEXT)
assert (review.num_records, review.num_null) == (12, 0)
assert review.input_tokens_mean > 0 and review.output_tokens_mean > 0

# %%
results.export("reviews.parquet")
for exported in (
    pd.read_csv(results.export("reviews.csv")),
    pd.read_json(results.export("reviews.jsonl"), lines=True),
):
    assert set(exported.columns) == set(dataset.columns)
    assert list(exported["id"]) == list(dataset["id"])
