"""Data Designer's scripts give on warpline the tables that they give on Data Designer 0.9.7."""

import json
import os
import sys

import nbformat
import pytest
from comparison import RECORD, SCRIPTS, TESTS, describe_tables, run_script, script_environment
from nbclient import NotebookClient

from warpline_designer.binary import find_binary


def expected_tables(name):
    """What Data Designer gave, with each of warpline's deliberate differences."""
    tables = json.loads(RECORD.read_text())[name]
    if name == "agent_logs":
        # A seed's column has its type even where every cell is null.
        tables["artifacts/dataset/parquet-files"]["columns"]["agent_id"] = "string"
    elif name == "tool_use":
        # A trace has one type, whichever fields its messages fill.
        columns = tables["artifacts/dataset/parquet-files"]["columns"]
        trace = columns["answer__trace"]
        columns["answer__trace"] = trace.replace("role:", "reasoning_content: string, role:")
    elif name == "frame_seed":
        # A preview leaves no files.
        del tables["out/preview-dataset/processors-files/chat.parquet"]
    elif name == "installed_plugins":
        # The rows from before `process_after_generation` are kept, for resuming.
        processed = tables["artifacts/catalogue/parquet-files"]
        tables["artifacts/catalogue/unprocessed-parquet-files"] = {**processed, "rows": 4}
    return tables


def run_on_warpline(script, folder, python):
    return run_script([find_binary(), "run"], script, folder, WARPLINE_PYTHON=python)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_a_script_gives_the_recorded_tables(script, tmp_path):
    assert run_on_warpline(script, tmp_path, sys.executable) == expected_tables(script.stem)


# These scripts import the most from the engine.
@pytest.mark.parametrize("name", ["installed_plugins", "model_facade", "agent_logs"])
def test_a_script_runs_on_warpline_beside_data_designers_engine(name, tmp_path):
    python = os.environ.get("FULL_DESIGNER_PYTHON")
    if python is None:
        pytest.skip("FULL_DESIGNER_PYTHON does not name an interpreter with `data-designer`")
    script = TESTS / "scripts" / f"{name}.py"

    assert run_on_warpline(script, tmp_path, python) == expected_tables(name)


def test_a_notebook_changes_one_import_and_shows_progress(tmp_path):
    script = (TESTS / "scripts/reviews.py").read_text()
    script = script.replace("from data_designer.interface import", "from warpline.designer import")
    cells = [nbformat.v4.new_code_cell(code) for code in script.split("# %%\n")[1:]]
    client = NotebookClient(nbformat.v4.new_notebook(cells=cells), timeout=120)

    with script_environment(tmp_path) as environment:
        notebook = client.execute(cwd=tmp_path, env=environment)

    assert describe_tables(tmp_path) == expected_tables("reviews")
    (creating,) = (cell for cell in notebook.cells if "designer.create(" in cell.source)
    shown = [output.get("data", {}).get("text/html", "") for output in creating.outputs]
    assert any("<progress" in html for html in shown)
