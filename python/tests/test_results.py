"""A dataset that the real engine wrote, as `DatasetCreationResults` reads and exports it."""

import csv
import json
import subprocess

import data_designer.config as dd
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from data_designer.config.errors import InvalidFileFormatError

from warpline_designer.binary import find_binary
from warpline_designer.errors import ArtifactStorageError
from warpline_designer.results import DatasetCreationResults, FunnelStep
from warpline_designer.storage import ArtifactStorage

MODELS = [{"alias": "writer", "model": "m", "provider": "mock"}]
COPY = {"name": "copy", "column_type": "expression", "expr": "{{ id }}", "dtype": "int"}
ANSWER = {"name": "answer", "column_type": "llm-text", "model_alias": "writer", "prompt": "{{id}}"}


def make(folder, records, *, flags=(), types=None, replies=(), builder=None, **job):
    """Runs a job with one root for each of these seed records, and two roots a batch."""
    seed = folder / "seed.jsonl"
    seed.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    source = {"seed_type": "local", "path": str(seed), "types": types or {}}
    job = {"model_configs": MODELS, "seed_config": {"source": source}, "columns": [COPY], **job}
    mock = {"name": "mock", "provider_type": "mock", "mock": {"replies": list(replies)}}
    files = {"job": job, "run": {"buffer_size": 2}, "providers": {"providers": [mock]}}
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    arguments = ["job.json", "-n", "all", "--seed", "7", "--run-config", "run.json"]
    arguments += ["--providers", "providers.json", *flags]
    ended = subprocess.run(
        [find_binary(), "create", *arguments], cwd=folder, capture_output=True, check=False
    )
    assert ended.returncode in (0, 3, 4), ended.stderr.decode()
    return DatasetCreationResults(
        artifact_storage=ArtifactStorage(folder / "artifacts", "dataset"),
        config_builder=builder or dd.DataDesignerConfigBuilder([dd.ModelConfig(**MODELS[0])]),
    )


def numbered(count):
    return [{"id": number} for number in range(count)]


def rewrite(results, frame):
    """Leaves the folder as a Python processor does."""
    batches = results.artifact_storage.final_dataset_path
    batches.rename(batches.with_name("unprocessed-parquet-files"))
    batches.mkdir()
    frame.to_parquet(batches / "batch_00000.parquet")


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_finished_dataset_is_read_in_order_with_arrow_types(tmp_path):
    hidden = {**COPY, "name": "hidden", "drop": True}
    chat = {"name": "chat", "processor_type": "schema_transform", "template": {"q": "Q{{ id }}"}}
    results = make(tmp_path, numbered(5), columns=[COPY, hidden], processors=[chat])

    dataset = results.load_dataset()
    assert dataset.to_dict("list") == {"id": [0, 1, 2, 3, 4], "copy": [0, 1, 2, 3, 4]}
    assert dataset["id"].dtype == pd.ArrowDtype(pa.int64())
    whole = results.artifact_storage.load_dataset_with_dropped_columns()
    assert whole["hidden"].tolist() == [0, 1, 2, 3, 4]
    assert results.load_processor_dataset("chat")["q"].tolist() == ["Q0", "Q1", "Q2", "Q3", "Q4"]
    assert results.count_records() == results.requested_num_records == 5
    assert (results.seed, results.stop_reason, results.funnel) == (7, None, [])
    assert not results.is_partial
    assert results.dataset_metadata.seed_column_names == ["id"]
    assert results.load_dropped_rows().empty
    seed = results.to_config_builder(["copy"]).get_seed_config().source.df
    assert seed.to_dict("list") == {"copy": [0, 1, 2, 3, 4]}
    with pytest.raises(ArtifactStorageError, match=r"'chats'.*\['chat'\]"):
        results.load_processor_dataset("chats")

    results.display_sample_record(3, save_path=tmp_path / "record.html")
    assert "Seed Columns" in (tmp_path / "record.html").read_text()
    explanation = results.explain()
    assert str(explanation).startswith(f"Limited by {explanation.limit}: ")
    assert explanation.report["rows_written"] == 5


def test_json_text_becomes_values_only_where_they_share_a_type(tmp_path):
    columns = {
        "objects": [None, None, {"a": 1}, {"a": 2.5, "b": ["x"]}],
        "texts": ["12", "true", None, "a"],
        "mixed": [1.5, 2.5, True, None],
        "empty": [{}, {}, {}, {}],
        "huge": [2**53 + 1, 0.5, 1, 1],
    }
    records = [
        {"id": row, **{name: json.dumps(values[row]) for name, values in columns.items()}}
        for row in range(4)
    ]
    results = make(tmp_path, records, types=dict.fromkeys(columns, "json"))

    loaded = pa.Table.from_pandas(results.load_dataset()).to_pydict()
    assert loaded["objects"] == [None, None, {"a": 1, "b": None}, {"a": 2.5, "b": ["x"]}]
    assert loaded["texts"] == columns["texts"]
    assert loaded["mixed"] == ["1.5", "2.5", "true", None]
    assert loaded["empty"] == ["{}"] * 4
    assert loaded["huge"][0] == str(2**53 + 1)
    assert pq.read_table(results.export(tmp_path / "rows.parquet")).to_pydict() == loaded
    lines = read_lines(results.export(tmp_path / "rows.jsonl"))
    assert [line["mixed"] for line in lines] == columns["mixed"]


def test_json_text_is_decoded_at_any_depth_around_skipped_and_dropped_rows(tmp_path):
    item = {"type": "object", "properties": {"any": {}}}
    schema = {"type": "object", "properties": {"items": {"type": "array", "items": item}}}
    column = {**ANSWER, "column_type": "llm-structured", "output_format": schema}
    column |= {"prompt": "row {{ id }}.", "skip": {"when": "{{ id == 1 }}"}}
    replies = [{"prompt_contains": f"row {number}.", "status": 400} for number in (2, 3)]
    replies.append({"content": '```json\n{"items": [{"any": {"k": 1}}, {}]}\n```'})
    results = make(tmp_path, numbered(5), columns=[column], replies=replies)

    filled = {"items": [{"any": {"k": 1}}, {"any": None}]}
    assert pa.array(results.load_dataset()["answer"]).to_pylist() == [filled, None, filled]
    assert results.is_partial
    dropped = results.load_dropped_rows()
    assert dropped[["number", "column", "reason"]].values.tolist() == [
        [2, "answer", "rejected"],
        [3, "answer", "rejected"],
    ]


def test_a_stopped_run_says_why_and_exports_what_it_has(tmp_path):
    results = make(tmp_path, numbered(40), columns=[ANSWER], flags=["--max-requests", "4"])

    assert results.is_partial
    assert "request" in results.stop_reason
    assert 0 < results.actual_num_records < 40
    assert len(read_lines(results.export(tmp_path / "rows.jsonl"))) == results.count_records()


def test_steps_give_a_funnel_and_an_export_keeps_the_training_files(tmp_path):
    export = {"name": "sft", "processor_type": "export"}
    results = make(tmp_path, numbered(4), steps=[{"keep": "{{ id > 0 }}"}], processors=[export])
    before = sorted(results.dataset_path.rglob("*"))

    assert results.funnel[1] == FunnelStep(1, "keep", 4, 3, 1, 0, 0, 0)
    assert not results.is_partial
    assert len(read_lines(results.export(tmp_path / "rows.txt", format="jsonl"))) == 3
    assert sorted(results.dataset_path.rglob("*")) == before
    assert pq.read_metadata(results.get_export_path("sft") / "train.parquet").num_rows == 3
    with pytest.raises(ArtifactStorageError, match="`export` processor named 'dpo'"):
        results.get_export_path("dpo")
    with pytest.raises(InvalidFileFormatError, match="jsonl, csv, parquet"):
        results.export(tmp_path / "rows.xlsx")
    assert not list(tmp_path.glob(".export-*"))


def test_rewritten_rows_are_exported_as_the_engine_would(tmp_path):
    texts = ["=1+1", " @x", "\ufeff=A1", "\uff1dA1", "-1,5", "+44 (0)1 x2", "---", "-A1+B2", "é\n"]
    texts += ["- a bullet", "- sum(A1)", "+ image (x)", "-cmd|' /C calc'! x", "- see a!B", 'a,"b"']
    records = [
        {"id": row, "text": text, "day": "2024-03-01", "tags": ["é"], "even": row % 2 == 0}
        for row, text in enumerate(texts)
    ]
    results = make(tmp_path, records)
    by_engine = read_csv(results.export(tmp_path / "a.csv"))
    lines = read_lines(results.export(tmp_path / "a.jsonl"))
    assert [by_engine[0]["text"], by_engine[9]["text"]] == ["'=1+1", "- a bullet"]

    rewrite(results, results.load_dataset())
    assert read_csv(results.export(tmp_path / "b.csv")) == by_engine
    assert read_lines(results.export(tmp_path / "b.jsonl")) == lines


def test_rewritten_files_count_for_more_than_the_metadata(tmp_path):
    records = [{"id": row, "any": '"12"'} for row in range(4)]
    hidden = {**COPY, "name": "hidden", "drop": True}
    results = make(tmp_path, records, types={"any": "json"}, columns=[COPY, hidden])
    rewrite(results, results.load_dataset().loc[[0, 1, 3], ["id", "any"]].assign(added=1.5))

    expected = {"id": [0, 1, 3], "any": ["12"] * 3, "added": [1.5] * 3}
    assert results.load_dataset().to_dict("list") == expected
    assert results.count_records() == 3
    assert pq.read_table(results.export(tmp_path / "rows.parquet")).to_pydict() == expected
    with pytest.raises(ArtifactStorageError, match="4 rows and the dataset 3"):
        results.artifact_storage.load_dataset_with_dropped_columns()


def test_a_damaged_batch_is_named_and_spoils_no_earlier_export(tmp_path):
    results = make(tmp_path, numbered(4))
    earlier = results.export(tmp_path / "rows.csv").read_bytes()
    (results.artifact_storage.final_dataset_path / "batch_00001.parquet").write_bytes(b"torn")

    with pytest.raises(ArtifactStorageError, match="batch_00001"):
        results.load_dataset()
    with pytest.raises(ArtifactStorageError, match="batch_00001"):
        results.export(tmp_path / "rows.csv")
    assert (tmp_path / "rows.csv").read_bytes() == earlier
