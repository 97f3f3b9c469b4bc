"""Product reviews with a custom column. It needs no key: `warpline run reviews.py`."""

from typing import Any

import data_designer.config as dd

from warpline.designer import ConfigBuilder, DataDesigner, ModelProvider

model = dd.ModelConfig(alias="writer", model="any", provider="trial")
builder = ConfigBuilder([model])
products = dd.CategorySamplerParams(values=["kettle", "lamp", "tent"])
category = dd.SamplerType.CATEGORY
builder.add_column(dd.SamplerColumnConfig(name="product", sampler_type=category, params=products))


# ANCHOR: custom
@dd.custom_column_generator(
    required_columns=["product"], side_effect_columns=["words"], model_aliases=["writer"]
)
def review(row: dict[str, Any], generator_params: None, models: Any) -> dict[str, Any]:
    draft, _ = models["writer"].generate(f"Review a {row['product']}.")
    row["review"], _ = models["writer"].generate(f"Make this shorter: {draft}")
    row["words"] = len(row["review"].split())
    return row


builder.add_column(dd.CustomColumnConfig(name="review", generator_function=review))
# ANCHOR_END: custom

# ANCHOR: features
builder.keep("{{ words >= 3 }}").distinct("review")
builder.add_export("sft", template={"prompt": "{{ product }}", "completion": "{{ review }}"})

designer = DataDesigner(model_providers=[ModelProvider(name="trial", provider_type="mock")])
results = designer.create(builder, num_records=50, seed=7, max_requests=200)
print(results.load_dataset().head())
print(results.explain())
# ANCHOR_END: features
