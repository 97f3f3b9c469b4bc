"""warpline's own features, from Python."""

import datetime as dt
import time
from pathlib import Path

import data_designer.config as dd
import pyarrow.parquet as pq
import pytest
from building import asked, computed, custom, designer, numbered, values
from data_designer.config.errors import BuilderSerializationError
from provider import Provider

from warpline.designer import DataDesigner, ModelProvider


def test_steps_run_between_the_columns_in_the_order_of_the_calls(tmp_path):
    builder = numbered(6).add_column(computed("words", lambda row: ["a", "b", "a"][: row["n"]]))
    builder.keep("{{ n > 0 }}").expand("word", column="words")
    builder.add_column(computed("loud", lambda row: row["word"].upper(), ["word"]))
    builder.distinct("n", "loud").collect("kept")
    builder.add_column(
        custom("sizes", lambda df: df.assign(sizes=df["kept"].map(len)), ["kept"], by_column=True)
    )
    builder.add_export("train", template={"size": "{{ sizes }}"})
    results = designer(tmp_path).create(builder, num_records="all")
    assert values(results, "sizes") == [1, 2, 2, 2, 2]
    exported = pq.read_table(next(results.get_export_path("train").rglob("*.parquet")))
    assert exported["size"].to_pylist() == [1, 2, 2, 2, 2]
    with pytest.raises(BuilderSerializationError, match="steps"):
        builder.get_builder_config()


def test_a_seed_and_a_date_give_the_same_rows_and_exact_fills_the_gaps(tmp_path):
    params = dd.UniformSamplerParams(low=0, high=1)
    builder = numbered(1).add_column(
        dd.SamplerColumnConfig(name="u", sampler_type="uniform", params=params)
    )
    builder.add_column(computed("x", lambda row: 1 / (row["u"] > 0.2), ["u"]))
    made = designer(tmp_path, disable_early_shutdown=True)
    options = {"num_records": 20, "seed": 7, "date": dt.date(2025, 1, 1), "exact": True}
    first, second = (made.create(builder, dataset_name=name, **options) for name in "ab")
    assert values(first, "u") == values(second, "u") and first.count_records() == 20
    with pytest.raises(TypeError, match="'sead'"):
        made.create(builder, sead=7)


def test_replicas_share_the_requests_and_explain_names_the_limit(tmp_path, provider):
    with Provider() as other:
        provider.delay = other.delay = 0.05
        replicas = ModelProvider(name="local", endpoints=[provider.url, other.url])
        builder = (
            numbered(40).add_column(asked("x", "{{ n }}")).set_limits("m", max_parallel_requests=3)
        )
        made = DataDesigner(tmp_path, model_providers=[replicas], auto_configure_logging=False)
        results = made.create(builder, num_records=40)
    assert provider.requests and other.requests
    assert str(results.explain()).startswith("Limited by your cap of 3")
    tokens = results.load_analysis().get_column_statistics_by_type("llm-text")[0]
    assert (tokens.input_tokens_median, tokens.output_tokens_mean) == (11, 7)


def test_a_webassembly_plugin_runs_beside_a_python_column(tmp_path, provider):
    component = Path(__file__).parents[2] / "host/sandbox/tests/released/1.0.0/translate.wasm"
    builder = numbered(2).add_column(computed("text", lambda row: f"word {row['n']}"))
    builder.add_plugin(component, limits={"memory_mb": 64})
    builder.add_job_column("fr", "translate", source="text", languages=["French"], model_alias="m")
    results = designer(tmp_path, provider).create(builder, num_records=2)
    assert "word 1" in str(values(results, "fr")[1])


def test_explain_names_the_setting_that_gives_a_slow_function_more_threads(tmp_path, provider):
    builder = numbered(6).add_column(computed("slow", lambda row: time.sleep(0.25) or "a"))
    builder.add_column(asked("x", "{{ slow }}"))
    made = designer(tmp_path, provider, non_inference_max_parallel_workers=1)
    explanation = made.create(builder, num_records=6).explain()
    assert "`slow`" in explanation.cause
    assert explanation.setting == "non_inference_max_parallel_workers"


def test_a_workflow_notices_that_its_seed_file_has_changed(tmp_path):
    for word in ["old", "new"]:
        (seed := tmp_path / "seed [1].csv").write_text(f"word\n{word}\n")
        builder = numbered(1).with_seed_dataset(dd.LocalFileSeedSource(path=str(seed)))
        builder.add_column(dd.ExpressionColumnConfig(name="x", expr="{{ word }}"))
        workflow = designer(tmp_path).compose_workflow(name="flow")
        results = workflow.add_stage("only", builder, num_records=1).run(resume="if_possible")
        assert results.load_dataset()["x"].tolist() == [word]


def test_a_price_gives_a_cost_and_a_cap_and_a_function_stays_out_of_batches(tmp_path, provider):
    def ask(row, generator_params, models):
        return {**row, "x": models["m"].generate(prompt=f"Ask {time.monotonic_ns()}")[0]}

    made, builder = designer(tmp_path, provider), numbered(10)
    builder.add_column(custom("x", ask, models=["m"]))
    with pytest.raises(Exception, match="`max_cost`: the model `m` has no price"):
        made.create(builder, max_cost=1)
    builder.set_billing("m", price={"input": 0, "output": 10_000}, batch=True)
    results = made.create(builder, num_records=10, max_cost=0.3)
    assert (results.cost, results.count_records(), len(provider.requests)) == (0.28, 4, 4)
    table = tmp_path / "prices.json"
    table.write_text('{"chat": {"input_cost_per_token": 0.001, "output_cost_per_token": 0}}')
    plain = numbered(2).add_column(asked("x", "{{ n }}"))
    assert made.create(plain, num_records=2, dataset_name="b", prices=table).cost == 0.022
