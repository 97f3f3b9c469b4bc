"""Answers that Python functions validate and a model judges, with a profile of the scores."""

import os

import data_designer.config as dd
import pandas as pd
from data_designer.interface import DataDesigner

batch_sizes = []


def is_short(df):
    batch_sizes.append(len(df))
    lengths = df["answer"].str.len()
    return pd.DataFrame({"is_valid": lengths < 10, "length": lengths, "rule": "under 10"})


def repeats_question(df):
    pairs = zip(df["question"], df["answer"], strict=True)
    return pd.DataFrame([{"is_valid": question in answer} for question, answer in pairs])


provider = dd.ModelProvider(name="local", endpoint=os.environ["PROVIDER_URL"])
designer = DataDesigner(model_providers=[provider])
builder = dd.DataDesignerConfigBuilder(
    [dd.ModelConfig(alias="writer", model="writer", provider="local")]
)
questions = pd.DataFrame({"question": ["Why?", "How far is the moon?"]})
builder.with_seed_dataset(dd.DataFrameSeedSource(df=questions))
builder.add_column(
    dd.LLMTextColumnConfig(name="answer", prompt="{{ question }}", model_alias="writer")
)
builder.add_column(
    dd.ValidationColumnConfig(
        name="short",
        target_columns=["answer"],
        validator_type=dd.ValidatorType.LOCAL_CALLABLE,
        validator_params=dd.LocalCallableValidatorParams(validation_function=is_short),
        batch_size=4,
    )
)
builder.add_column(
    dd.ValidationColumnConfig(
        name="on_topic",
        target_columns=["question", "answer"],
        validator_type=dd.ValidatorType.LOCAL_CALLABLE,
        validator_params=dd.LocalCallableValidatorParams(
            validation_function=repeats_question,
            output_schema={
                "type": "object",
                "properties": {
                    "data": {
                        "type": "array",
                        "items": {
                            "type": "object",
                            "properties": {"is_valid": {"type": "boolean"}},
                            "required": ["is_valid"],
                        },
                    }
                },
            },
        ),
    )
)
builder.add_column(
    dd.LLMJudgeColumnConfig(
        name="grade",
        prompt="Judge: {{ answer }}",
        model_alias="writer",
        scores=[
            dd.Score(name="clarity", description="Is it clear?", options={1: "No", 2: "Yes"}),
            dd.Score(name="tone", description="Its tone", options={"rude": "Rude", "kind": "Kind"}),
        ],
    )
)
builder.add_profiler(dd.JudgeScoreProfilerConfig(model_alias="writer", summary_score_sample_size=3))

results = designer.create(builder, num_records=10)
dataset = results.load_dataset()
assert [cell["is_valid"] for cell in dataset["short"]] == [True, False] * 5
assert dataset["short"][0]["length"] == len("Re: Why?")
assert sorted(batch_sizes) == [2, 4, 4]

analysis = results.load_analysis()
validators = analysis.get_column_statistics_by_type(dd.DataDesignerColumnType.VALIDATION)
assert {each.column_name: each.num_valid_records for each in validators} == {
    "short": 5,
    "on_topic": 10,
}
(profile,) = analysis.column_profiles
assert profile.column_name == "grade"
assert profile.score_distributions.distributions["clarity"].mean == 2
assert profile.score_distributions.histograms["tone"].counts == [10]
assert profile.summaries["clarity"].summary
assert len(profile.summaries["clarity"].score_samples) == 3
analysis.to_report()
