"""Data Designer's analysis of datasets that the real engine wrote."""

import json

import data_designer.config as dd
import pandas as pd
import pytest
from data_designer.config.analysis.column_statistics import MissingValue
from test_results import ANSWER, COPY, MODELS, make, numbered, rewrite

from warpline_designer.errors import DataDesignerProfilingError


def sampler(name, kind, **settings):
    return {"name": name, "column_type": "sampler", "sampler_type": kind, **settings}


def make_from_builder(folder, rows, columns):
    builder = dd.DataDesignerConfigBuilder.from_config(
        {"model_configs": MODELS, "columns": columns}
    )
    return make(folder, numbered(rows), columns=columns, builder=builder)


def by_name(results):
    return {column.column_name: column for column in results.load_analysis().column_statistics}


def test_each_kind_of_column_has_its_own_statistics(tmp_path, capsys):
    sql = "{{ 'SELECT 1' if id < 4 else 'SELECT FROM WHERE (' }}"
    columns = [
        sampler("colour", "category", params={"values": ["red", "blue"]}),
        sampler("size", "uniform", params={"low": 1, "high": 9}),
        sampler("label", "uniform", params={"low": 1, "high": 9}, convert_to="str"),
        sampler("secret", "uuid", params={}, drop=True),
        sampler("person", "person_from_faker", params={}),
        {**ANSWER, "with_trace": "all_messages", "skip": {"when": "{{ id < 2 }}"}},
        {"name": "sql", "column_type": "expression", "expr": sql},
        {"name": "check", "column_type": "validation", "target_columns": ["sql"]}
        | {"validator_type": "code", "validator_params": {"code_lang": "sql:ansi"}},
    ]
    results = make_from_builder(tmp_path, 6, columns)
    analysis, found, dataset = results.load_analysis(), by_name(results), results.load_dataset()

    assert [(name, it.column_type, it.simple_dtype) for name, it in found.items()] == [
        ("colour", "sampler", "string"),
        ("size", "sampler", "float"),
        ("label", "sampler", "string"),
        ("person", "sampler", "dict"),
        ("answer", "llm-text", "string"),
        ("sql", "expression", "string"),
        ("check", "validation", "dict"),
        ("id", "seed-dataset", "int"),
    ]
    assert analysis.side_effect_column_names == ["answer__trace", "secret"]
    assert (analysis.num_records, analysis.target_num_records) == (6, 6)
    assert analysis.column_profiles is None
    histogram = found["colour"].distribution.histogram
    counts = dict(zip(histogram.categories, histogram.counts, strict=True))
    assert counts == dataset["colour"].value_counts().to_dict()
    assert found["size"].distribution.median == round(dataset["size"].median(), 2)
    assert found["label"].distribution == MissingValue.CALCULATION_FAILED
    assert (found["person"].num_unique, found["person"].distribution) == (6, None)
    assert (found["answer"].num_null, found["answer"].num_unique) == (2, 4)
    assert (found["check"].num_valid_records, found["check"].num_unique) == (4, 2)

    analysis.to_report()
    analysis.to_report(tmp_path / "report.html")
    assert "66.7%" in capsys.readouterr().out
    assert "66.7%" in (tmp_path / "report.html").read_text()


def test_tokens_and_profiles_come_from_the_engines_files(tmp_path):
    results = make_from_builder(tmp_path, 2, [ANSWER, {**ANSWER, "name": "other"}])
    metadata = results.artifact_storage.read_metadata()
    figures = {"mean": 4.5, "median": 4, "stddev": 0.5}
    tokens = {"answer": {"input": figures, "output": figures | {"mean": 9}}}
    metadata["run"]["column_tokens"] = tokens
    results.artifact_storage.metadata_file_path.write_text(json.dumps(metadata))
    summary = {"score_name": "tone", "summary": "Mostly kind.", "score_samples": []}
    profile = {"column_name": "grade", "summaries": {"tone": summary}, "score_distributions": "--"}
    profiles = results.dataset_path / "profiles.json"

    profiles.write_text(json.dumps({"format_version": 2}))
    with pytest.raises(DataDesignerProfilingError, match=r"profiles\.json has format version 2"):
        results.load_analysis()

    profiles.write_text(json.dumps({"format_version": 1, "column_profiles": [profile]}))
    found = by_name(results)
    assert (found["answer"].input_tokens_mean, found["answer"].output_tokens_mean) == (4.5, 9)
    assert found["other"].input_tokens_mean == MissingValue.CALCULATION_FAILED
    results.load_analysis().to_report(tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text()
    assert "Mostly kind." in report
    assert "4.0 +/- 0.5" in report


def test_the_columns_of_steps_have_general_statistics(tmp_path):
    traced = {**ANSWER, "with_trace": "all_messages"}
    steps = [{"expand": {"times": 3, "as": "try"}}, {"columns": [traced]}]
    results = make(tmp_path, numbered(2), steps=steps)

    found = {name: it.column_type for name, it in by_name(results).items()}
    assert found == {"id": "seed-dataset", "copy": "general", "try": "general", "answer": "general"}
    assert results.load_analysis().side_effect_column_names == ["answer__trace"]
    assert round(results.load_analysis().percent_complete) == 100


def test_rewritten_rows_are_analysed_as_they_are(tmp_path):
    results = make_from_builder(tmp_path, 4, [COPY])
    rewrite(results, pd.DataFrame({"renamed": [1.0, float("nan"), 1.0]}))

    [column] = results.load_analysis().column_statistics
    assert (column.column_name, column.num_records) == ("renamed", 3)
    assert (column.num_null, column.num_unique) == (1, 1)


def test_a_damaged_batch_is_a_profiling_error(tmp_path):
    results = make(tmp_path, numbered(2))
    (results.artifact_storage.final_dataset_path / "batch_00000.parquet").write_bytes(b"torn")

    with pytest.raises(DataDesignerProfilingError, match="batch_00000"):
        results.load_analysis()
