"""Drafts, a filter, and edits of what is left, as a workflow that is run and then resumed."""

import os

import data_designer.config as dd
import pandas as pd
from data_designer.interface import DataDesigner, ResumeMode, SkippedStageResult

provider = dd.ModelProvider(name="local", endpoint=os.environ["PROVIDER_URL"])
designer = DataDesigner(model_providers=[provider])
models = [dd.ModelConfig(alias="writer", model="writer", provider="local")]

drafts = dd.DataDesignerConfigBuilder(models)
drafts.with_seed_dataset(dd.DataFrameSeedSource(df=pd.DataFrame({"page": range(6)})))
drafts.add_column(dd.LLMTextColumnConfig(name="draft", prompt="p{{ page }}", model_alias="writer"))

edits = dd.DataDesignerConfigBuilder(models)
edits.add_column(dd.LLMTextColumnConfig(name="edit", prompt="{{ draft }}", model_alias="writer"))

filtered = []


def keep(condition):
    def write_kept(stage_folder):
        filtered.append(stage_folder.name)
        kept = pd.read_parquet(stage_folder / "parquet-files").query(condition)
        kept.to_parquet(stage_folder / "kept.parquet", index=False)
        return stage_folder / "kept.parquet"

    return write_kept


workflow = designer.compose_workflow(name="book")
workflow.add_stage(
    "drafts", drafts, num_records=6, on_success=keep("page % 2 == 0"), on_success_version="1"
)
workflow.add_stage(
    "edits",
    edits,
    output_processors=[dd.DropColumnsProcessorConfig(name="final", column_names=["draft"])],
)

assert list(workflow.run(targets="drafts").load_stage_output("drafts")["page"]) == [0, 2, 4]
results = workflow.run(resume=ResumeMode.IF_POSSIBLE)
assert filtered == ["stage-0-drafts"]
assert results["drafts"].count_records() == 6
assert results.count_stage_output_records("drafts") == results.count_records() == 3
assert list(results.load_dataset()["edit"]) == ["Re: Re: p0", "Re: Re: p2", "Re: Re: p4"]
assert results.load_analysis().num_records == 3
results.export("book.parquet")

nothing = designer.compose_workflow(name="nothing")
nothing.add_stage("drafts", drafts, num_records=2, on_success=keep("page < 0"), allow_empty=True)
nothing.add_stage("edits", edits)
assert isinstance(nothing.run()["edits"], SkippedStageResult)
