"""Workflows on the real engine, with a model server on loopback that counts what is paid for."""

import json
import shutil
from pathlib import Path

import data_designer.config as dd
import pandas as pd
import pytest
from data_designer.config.run_config import ResumeMode
from provider import USAGE, text_of

from warpline_designer.designer import DataDesigner
from warpline_designer.errors import DataDesignerWorkflowError
from warpline_designer.workflow import SkippedStageResult, SkippedStageStatus
from warpline_designer.workflow_metadata import read_metadata

STORED = Path(__file__).parents[2] / "tests" / "stored" / "workflows"
MODEL = dd.ModelConfig(alias="writer", model="m", provider="local", skip_health_check=True)


@pytest.fixture
def designer(tmp_path, provider):
    local = dd.ModelProvider(name="local", endpoint=provider.url, api_key="unused")
    return DataDesigner(tmp_path / "artifacts", model_providers=[local])


@pytest.fixture
def paid(provider):
    """Gives the prompts that were sent since it was last called."""

    def take():
        prompts = sorted(text_of(request["messages"][-1]) for request in provider.requests)
        provider.requests.clear()
        return prompts

    return take


@pytest.fixture
def folder(designer):
    return designer.artifact_path / "chain"


@pytest.fixture
def chain(designer, tmp_path):
    """Composes a stage that asks about each of three topics, and one that asks about the answer."""
    pd.DataFrame({"topic": ["a", "b", "c"]}).to_parquet(tmp_path / "topics.parquet")
    topics = dd.LocalFileSeedSource(path=str(tmp_path / "topics.parquet"))

    def compose(prompt="Check {{ draft }}", **first_stage):
        drafts = asking("draft", "{{ topic }}").with_seed_dataset(topics)
        workflow = designer.compose_workflow(name="chain")
        workflow.add_stage("drafts", drafts, **{"num_records": 3} | first_stage)
        return workflow.add_stage("checks", asking("check", prompt))

    return compose


def asking(name, prompt):
    column = dd.LLMTextColumnConfig(name=name, prompt=prompt, model_alias="writer")
    return dd.DataDesignerConfigBuilder([MODEL]).add_column(column)


def keeping(*topics):
    """The stage's settings for a callback that keeps these topics."""

    def keep(stage):
        rows = pd.read_parquet(stage / "parquet-files")
        (stage / "kept").mkdir()
        rows[rows["topic"].isin(topics)].to_parquet(stage / "kept" / f"{len(topics)}.parquet")
        return stage / "kept"

    return {"on_success": keep, "on_success_version": "".join(topics)}


def statuses(folder):
    return [stage.status for stage in read_metadata(folder).stages]


def test_a_stage_is_seeded_from_the_one_before_and_reused_while_unchanged(chain, paid, folder):
    results = chain().run()

    assert results.load_dataset()["check"].tolist() == [f"Re: Check Re: {it}" for it in "abc"]
    assert list(results) == ["drafts", "checks"]
    assert results["drafts"].dataset_path == folder / "stage-0-drafts"
    assert results.load_analysis().num_records == results.count_records() == 3
    assert results.load_analysis().column_statistics[0].input_tokens_mean == USAGE["prompt_tokens"]
    assert len(paid()) == 6
    stored = (folder / "workflow-metadata.json").read_text()

    again = chain().run(resume=ResumeMode.ALWAYS)
    assert again.load_dataset().equals(results.load_dataset())
    assert again.load_analysis().num_records == 3
    assert (paid(), (folder / "workflow-metadata.json").read_text()) == ([], stored)

    with pytest.raises(DataDesignerWorkflowError, match="stage 'checks' has changed"):
        chain("Test {{ draft }}").run(resume=ResumeMode.ALWAYS)
    assert statuses(folder) == ["completed", "completed"]
    chain("Test {{ draft }}").run(resume=ResumeMode.IF_POSSIBLE)
    assert paid() == ["Test Re: a", "Test Re: b", "Test Re: c"]


def test_a_rebuilt_stage_pays_only_for_new_requests_even_with_fewer_rows(chain, paid):
    def topics(**settings):
        return chain(**settings).run(resume=ResumeMode.IF_POSSIBLE).load_dataset()["topic"].tolist()

    assert topics(**keeping("a", "c")) == ["a", "c"]
    paid()
    assert topics(**keeping("a", "b", "c")) == ["a", "b", "c"]
    assert paid() == ["Check Re: b"]
    assert topics(**keeping("c")) == ["c"]
    assert topics(num_records=2) == ["a", "b"]
    assert topics() == ["a", "b", "c"]
    assert paid() == []


def test_fresh_answers_are_asked_for_and_only_the_workflows_files_go(chain, paid, folder):
    chain(**keeping("a")).run()
    paid()
    chain(**keeping("a")).run(resume=ResumeMode.ALWAYS, rerun_from="checks")
    assert paid() == ["Check Re: a"]
    assert not list(folder.glob("*.old-*"))

    (folder / "stage-0-drafts" / "kept" / "notes.txt").write_text("mine")
    edited = "parquet-files/batch_00000.parquet"
    pd.DataFrame({"topic": ["mine"]}).to_parquet(folder / "stage-0-drafts" / edited)
    results = chain(**keeping("a")).run()
    assert paid() == ["Check Re: a", "a", "b", "c"]
    assert results["drafts"].dataset_path == folder / "stage-0-drafts"
    [aside] = folder.glob("*.old-*")
    assert sorted(aside.rglob("*.*")) == [aside / "kept" / "notes.txt", aside / edited]


def test_a_folder_that_is_not_the_workflows_is_kept_whole(chain, folder):
    (folder / "stage-0-drafts").mkdir(parents=True)
    (folder / "stage-0-drafts" / "metadata.json").write_text('{"target_num_records": 3}')

    assert chain().run(targets="drafts").count_records() == 3
    assert (folder / "stage-0-drafts.old-1" / "metadata.json").exists()


def test_a_failed_stage_resumes_without_its_callbacks_leftovers(chain, paid, folder):
    def fail(stage):
        (stage / "kept").mkdir()
        (stage / "kept" / "half.parquet").write_bytes(b"torn")
        raise KeyError("the callback's own")

    with pytest.raises(KeyError, match="the callback's own"):
        chain(on_success=fail, on_success_version="b").run()
    assert statuses(folder) == ["failed"]
    paid()

    assert chain(**keeping("b")).run(resume=ResumeMode.ALWAYS).count_records() == 1
    assert paid() == ["Check Re: b"]


def test_a_callback_without_a_version_runs_every_time(chain, paid):
    calls = []
    workflow = chain(on_success=lambda stage: calls.append(stage) or stage / "parquet-files")
    workflow.run()
    paid()

    workflow.run(resume=ResumeMode.IF_POSSIBLE)
    assert (len(calls), paid()) == (2, [])
    with pytest.raises(DataDesignerWorkflowError, match="without an `on_success_version`"):
        workflow.run(resume=ResumeMode.ALWAYS)


def test_reviewed_rows_take_the_place_of_a_stages_output(chain, paid, folder, tmp_path):
    drafts = chain().run(targets="drafts")
    assert (list(drafts), paid()) == (["drafts"], ["a", "b", "c"])
    reviewed = folder / "stage-0-drafts" / "reviewed.parquet"
    drafts.load_dataset().head(1).assign(draft="better").to_parquet(reviewed)
    overrides = {"drafts": reviewed}

    with pytest.raises(DataDesignerWorkflowError, match="move it out"):
        chain().run(stage_output_overrides=overrides)
    results = chain().run(resume=ResumeMode.ALWAYS, stage_output_overrides=overrides)
    assert paid() == ["Check better"]
    exported = results.export_stage("drafts", tmp_path / "drafts.jsonl")
    assert json.loads(exported.read_text()) == {"topic": "a", "draft": "better"}

    drafts = chain().run(resume=ResumeMode.ALWAYS, targets=["drafts"])
    assert drafts.get_stage_output_path("drafts") == reviewed
    with pytest.raises(DataDesignerWorkflowError, match="`export` the output"):
        drafts.push_to_hub("not a name", "")


def test_an_empty_output_is_refused_or_skips_the_later_stages(chain, folder):
    with pytest.raises(DataDesignerWorkflowError, match="'drafts' produced an empty output"):
        chain(**keeping()).run()

    results = chain(**keeping(), allow_empty=True).run(resume=ResumeMode.IF_POSSIBLE)
    skipped = SkippedStageResult(SkippedStageStatus.SKIPPED_EMPTY_UPSTREAM, "drafts")
    assert results["checks"] == skipped
    assert statuses(folder) == ["completed_empty", "skipped_empty_upstream"]
    with pytest.raises(DataDesignerWorkflowError, match="'checks' was skipped"):
        results.load_dataset()


def test_output_processors_shape_what_is_handed_on(chain, paid, folder):
    drop = dd.DropColumnsProcessorConfig(name="drop", column_names=["topic"])
    results = chain(output_processors=[drop]).run()
    assert list(results["drafts"].load_dataset()) == ["draft"]
    assert list(results.load_dataset()) == ["draft", "check"]
    paid()

    chat = dd.SchemaTransformProcessorConfig(name="chat", template={"draft": "{{ topic }}!"})
    workflow = chain(output_processors=[chat], output="processor:chat", num_records=4)
    workflow.run(resume=ResumeMode.IF_POSSIBLE)
    assert paid() == ["Check a!", "Check a!", "Check b!", "Check c!", "a"]
    reused = workflow.run(resume=ResumeMode.ALWAYS)
    assert reused["drafts"].load_processor_dataset("chat")["draft"].tolist()[0] == "a!"
    assert not list(folder.rglob("*.old*"))


def test_values_of_no_fixed_type_reach_the_next_stage_as_values(designer, provider):
    provider.reply = lambda request: '```json\n{"facts": {"legs": 4}}\n```'
    schema = {"type": "object", "properties": {"facts": {"type": "object"}}}
    first = dd.DataDesignerConfigBuilder([MODEL]).add_column(
        dd.LLMStructuredColumnConfig(
            name="animal", prompt="One", model_alias="writer", output_format=schema
        )
    )
    second = dd.DataDesignerConfigBuilder([MODEL]).add_column(
        dd.ExpressionColumnConfig(name="legs", expr="{{ animal.facts.legs }}", dtype="int")
    )
    workflow = designer.compose_workflow(name="chain").add_stage("one", first, num_records=2)

    assert workflow.add_stage("two", second).run().load_dataset()["legs"].tolist() == [4, 4]


def test_a_stage_may_have_brackets_in_its_name(chain):
    workflow = chain().add_stage("more [1]", asking("more", "{{ topic }}"))
    results = workflow.add_stage("last", asking("last", "{{ more }}")).run()

    assert results.load_dataset()["last"].tolist() == ["Re: Re: a", "Re: Re: b", "Re: Re: c"]


def test_a_second_run_at_the_same_time_is_refused(chain):
    with pytest.raises(DataDesignerWorkflowError, match="another run is writing"):
        chain(on_success=lambda stage: chain().run()).run()


@pytest.mark.parametrize(
    ("stage", "run", "message"),
    [
        ({"num_records": 0}, {}, "'drafts': `num_records`"),
        ({"output": "processor:none"}, {}, r"one of \['final'\]"),
        ({"sampling_strategy": "any"}, {}, "SamplingStrategy"),
        ({}, {"targets": "none"}, "`targets` names 'none'"),
        ({}, {"targets": []}, "no stage to run"),
        ({}, {"rerun_from": "drafts"}, "`resume` is NEVER"),
        ({}, {"resume": "always", "targets": "drafts", "rerun_from": "checks"}, "names 'checks'"),
        ({}, {"resume": "always"}, "cannot resume from"),
        ({}, {"stage_output_overrides": {"checks": "none.parquet"}}, "'checks'.*none.parquet"),
    ],
)
def test_a_mistake_is_refused_before_any_request(chain, paid, stage, run, message):
    with pytest.raises(DataDesignerWorkflowError, match=message):
        chain(**stage).run(**run)
    assert paid() == []


def test_a_name_cannot_lead_out_of_the_folder(designer, chain):
    with pytest.raises(DataDesignerWorkflowError, match="cannot name a workflow"):
        designer.compose_workflow(name="..")
    with pytest.raises(DataDesignerWorkflowError, match="cannot name a stage"):
        chain().add_stage("a/../../b", asking("more", "More"))


def test_damaged_metadata_costs_no_answer_and_a_later_format_is_left_alone(chain, paid, folder):
    chain().run()
    paid()
    (folder / "workflow-metadata.json").write_text("{")
    assert chain().run(resume=ResumeMode.IF_POSSIBLE).count_records() == 3
    assert paid() == []

    (folder / "workflow-metadata.json").write_text('{"format_version": 2}')
    with pytest.raises(DataDesignerWorkflowError, match="format version 2"):
        chain().run()


def test_version_1_of_the_metadata_opens(chain, folder):
    shutil.copytree(STORED / "v1", folder)
    stored = read_metadata(folder)
    assert statuses(folder) == ["completed_empty", "skipped_empty_upstream"]
    assert stored.stages[0].output_seed_path == "stage-0-drafts/kept"
    assert stored.callback_files == {"stage-0-drafts": ["kept/0.parquet"]}

    assert chain().run(resume=ResumeMode.IF_POSSIBLE).count_records() == 3
