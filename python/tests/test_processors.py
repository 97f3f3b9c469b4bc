"""Processor plugins, beside the engine's own processors and a resumed run."""

import json
import textwrap

import pyarrow.parquet as pq
from building import warpline

PLUGIN = """
    from typing import Literal
    from data_designer.config.base import ProcessorConfig
    from data_designer.engine.processing.processors.base import Processor
    from data_designer.plugins import Plugin, PluginType

    class ScrubConfig(ProcessorConfig):
        processor_type: Literal["scrub"] = "scrub"
        fails: bool = False

    class Scrub(Processor[ScrubConfig]):
        def process_before_batch(self, data):
            return data.assign(name=data["name"].str.strip(), was_trimmed=True)

        def process_after_batch(self, data, *, current_batch_number):
            assert not self.config.fails
            data["note"] = data["note"].str.replace("secret", "***")
            data["batch"] = current_batch_number
            return data.rename(columns={"name": "who"})

        def process_after_generation(self, data):
            return data[data["who"] != "b"]

    plugin = Plugin(
        config_qualified_name="scrub.ScrubConfig",
        impl_qualified_name="scrub.Scrub",
        plugin_type=PluginType.PROCESSOR,
    )
"""
JOB = """
    import data_designer.config as dd
    import pandas as pd
    from scrub import ScrubConfig

    def load_config_builder(params):
        builder = dd.DataDesignerConfigBuilder()
        names = pd.DataFrame({"name": [" a", "b ", "c", "d"]})
        names["id"] = pd.array([1, None, 2**60 + 1, None], dtype="Int64")
        builder.with_seed_dataset(dd.DataFrameSeedSource(df=names))
        builder.add_column(dd.ExpressionColumnConfig(name="note", expr="[{{ name }}] secret"))
        skip = dd.SkipConfig(when="{{ name == 'c' }}")
        spare = dd.ExpressionColumnConfig(name="spare", expr="{{ name }}", drop=True, skip=skip)
        builder.add_column(spare)
        builder.add_processor(ScrubConfig(name="scrub", fails=bool(params.argv)))
        chat = dd.SchemaTransformProcessorConfig(name="chat", template={"text": "{{ note }}"})
        return builder.add_processor(chat)
"""


def install(folder):
    (info := folder / "site/scrub-1.dist-info").mkdir(parents=True)
    (folder / "site/scrub.py").write_text(textwrap.dedent(PLUGIN))
    (info / "METADATA").write_text("Name: scrub\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[data_designer.plugins]\nscrub = scrub:plugin\n")
    (folder / "run.yaml").write_text("buffer_size: 2")


def test_each_hook_changes_what_comes_after_it_and_more_rows_can_follow(tmp_path):
    install(tmp_path)
    create = ["create", "job.py", "-c", "run.yaml", "-r", "if_possible", "-n"]
    for rows, kept in [(3, "ac"), (4, "acd"), (4, "acd")]:
        code, output = warpline(tmp_path, *create, rows, job=JOB)
        assert code == 0, output
        dataset = tmp_path / "artifacts/dataset"
        assert pq.read_table(dataset / "parquet-files").to_pylist() == [
            {"who": name, "was_trimmed": True, "note": f"[{name}] ***", "batch": int(name > "b")}
            | {"id": {"a": 1, "c": 2**60 + 1}.get(name)}
            for name in kept
        ]
    chat = pq.read_table(dataset / "processors-files/chat")
    assert chat["text"].to_pylist() == [f"[{name}] ***" for name in "abcd"]
    dropped = pq.read_table(dataset / "dropped-columns-parquet-files")
    assert dropped["spare"].to_pylist() == ["a", "b", None, "d"]
    code, output = warpline(tmp_path, "export", dataset, "-f", "jsonl")
    assert code == 1 and "a Python processor has rewritten" in output


def test_a_hook_that_raises_stops_the_run_and_stores_no_row(tmp_path):
    install(tmp_path)
    code, output = warpline(tmp_path, "create", "job.py", "--", "fail", job=JOB)
    assert code == 1 and "the run stopped" in output and "assert not self.config.fails" in output
    metadata = json.loads((tmp_path / "artifacts/dataset/metadata.json").read_text())
    assert metadata["actual_num_records"] == 0
