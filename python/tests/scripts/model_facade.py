"""Custom columns that call models in every way that the `models` argument offers."""

import asyncio
import base64
import json
import os
from pathlib import Path

import data_designer.config as dd
import pandas as pd
from data_designer.engine.models.errors import ModelGenerationValidationFailureError
from data_designer.engine.models.parsers.errors import ParserException
from data_designer.engine.models.utils import ChatMessage
from data_designer.interface import DataDesigner

ALIASES = ["writer", "embedder", "dalle"]


def needs_please(reply):
    if "please" not in reply:
        raise ParserException("Say please.")
    return len(reply) > 0


@dd.custom_column_generator(
    required_columns=["topic"], side_effect_columns=["roles", "polite"], model_aliases=["writer"]
)
def critique(row, generator_params, models):
    writer = models["writer"]
    draft, trace = writer.generate(prompt=row["topic"], system_prompt="Be brief.", temperature=0.1)
    row["critique"], _ = writer.generate(prompt=draft, parser=str.upper, purpose="a critique")
    row["roles"] = [message.role for message in trace]
    row["polite"], trace = writer.generate(draft, parser=needs_please, max_correction_steps=1)
    assert len(trace) == 4 and writer.model_alias == writer.model_name == "writer"
    try:
        writer.generate(draft, parser=needs_please, max_conversation_restarts=1)
    except ModelGenerationValidationFailureError:
        return row
    raise AssertionError("the parser accepted a reply without please")


@dd.custom_column_generator(
    required_columns=["topic"],
    side_effect_columns=["tokens", "vector", "picture_kind", "messages"],
    model_aliases=ALIASES,
)
async def media(row, generator_params, models):
    (text, trace), completion, vectors, pictures = await asyncio.gather(
        models["writer"].agenerate(prompt=row["topic"]),
        models["writer"].acompletion([ChatMessage.as_user(row["topic"])]),
        models["embedder"].agenerate_text_embeddings([row["topic"], "other"]),
        models["dalle"].agenerate_image(prompt=row["topic"]),
    )
    assert completion.message.content == text
    row["media"] = text
    row["tokens"] = completion.usage.total_tokens
    row["vector"] = vectors[0]
    row["picture_kind"] = base64.b64decode(pictures[0])[1:4].decode()
    row["messages"] = [message.to_dict() for message in trace]
    return row


@dd.custom_column_generator(required_columns=["media"], model_aliases=["writer"])
def summary(df, generator_params, models):
    df["summary"], _ = models["writer"].generate(prompt=f"{len(df)} rows")
    return df


designer = DataDesigner(
    model_providers=[dd.ModelProvider(name="local", endpoint=os.environ["PROVIDER_URL"])]
)
kinds = [dd.ChatCompletionInferenceParams, dd.EmbeddingInferenceParams, dd.ImageInferenceParams]
builder = dd.DataDesignerConfigBuilder(
    [
        dd.ModelConfig(alias=alias, model=alias, provider="local", inference_parameters=kind())
        for alias, kind in zip(ALIASES, kinds, strict=True)
    ]
)
builder.with_seed_dataset(dd.DataFrameSeedSource(df=pd.DataFrame({"topic": ["owls", "tides"]})))
builder.add_column(dd.CustomColumnConfig(name="critique", generator_function=critique))
builder.add_column(dd.CustomColumnConfig(name="media", generator_function=media))
builder.add_column(
    dd.CustomColumnConfig(
        name="summary", generator_function=summary, generation_strategy="full_column"
    )
)

first = designer.create(builder, num_records=4).load_dataset().iloc[0]
assert (first["critique"], first["summary"]) == ("RE: RE: OWLS", "Re: 4 rows")
assert list(first["roles"]) == ["system", "user", "assistant"]
assert (first["tokens"], list(first["vector"]), first["picture_kind"]) == (18, [4.5, 0.25], "PNG")

# Outside a run, the models are those of the home folder, and every call has a plain form.
home_models = [model.model_dump(mode="json") for model in builder.model_configs]
Path(os.environ["DATA_DESIGNER_HOME"], "model_configs.yaml").write_text(
    json.dumps({"model_configs": home_models})
)
models = designer.get_models(ALIASES)
assert models["writer"].generate(prompt="owls")[0] == "Re: owls"
assert models["writer"].completion([ChatMessage.as_user("owls")]).message.content == "Re: owls"
assert models["embedder"].generate_text_embeddings(["owls"]) == [[4.5, 0.25]]
assert len(models["dalle"].generate_image(prompt="owls")) == 1
