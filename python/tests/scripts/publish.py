"""Pushes a dataset to the Hub at `HF_ENDPOINT`, from its results and from its folder."""

import data_designer.config as dd
from data_designer.integrations.huggingface import HuggingFaceHubClient
from data_designer.interface import DataDesigner

# Data Designer wants a provider even if no column calls one.
designer = DataDesigner(model_providers=[dd.ModelProvider(name="none", endpoint="unused")])
builder = dd.DataDesignerConfigBuilder(model_configs=[])
builder.add_column(
    dd.SamplerColumnConfig(
        name="city", sampler_type="category", params=dd.CategorySamplerParams(values=["Oslo"])
    )
)
builder.add_column(dd.ExpressionColumnConfig(name="greeting", expr="Hello, {{ city }}"))
builder.add_processor(
    dd.SchemaTransformProcessorConfig(name="pairs", template={"text": "{{ greeting }}"})
)
results = designer.create(builder, num_records=4, dataset_name="greetings")

url = results.push_to_hub("team/tides", "Greetings.", private=True, tags=["demo"])
assert url.endswith("/datasets/team/tides")
HuggingFaceHubClient.push_to_hub_from_folder(
    dataset_path=results.artifact_storage.base_dataset_path,
    repo_id="team/tides",
    description="The same greetings.",
)
