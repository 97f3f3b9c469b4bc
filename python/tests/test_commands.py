"""`warpline run`, and `.py` jobs."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest
from building import warpline

JOB = """
    import data_designer.config as dd
    from helper import shout

    @dd.custom_column_generator(required_columns=["word"])
    def loud(row):
        return {**row, "loud": shout(row["word"])}

    def load_config_builder(params):
        builder = dd.DataDesignerConfigBuilder()
        words = dd.CategorySamplerParams(values=list(params.argv))
        word = dd.SamplerColumnConfig(name="word", sampler_type="category", params=words)
        builder.add_column(word)
        return builder.add_column(dd.CustomColumnConfig(name="loud", generator_function=loud))
"""
HELPER = "def shout(word): return word.upper()"


def test_a_python_job_is_validated_previewed_and_created(tmp_path):
    code, output = warpline(tmp_path, "validate", "job.py", "--", "oak", job=JOB, helper=HELPER)
    assert code == 0 and "The job is valid" in output, output
    code, output = warpline(tmp_path, "preview", "job.py", "-n", 1, "--", "oak")
    assert code == 0 and "OAK" in output, output
    create = ["create", "job.py", "-n", 2, "-f", "csv", "-r", "always", "--", "--oak"]
    assert warpline(tmp_path, *create[:6], *create[8:])[0] == 0
    assert (tmp_path / "artifacts/dataset/dataset.csv").read_text().count("--OAK") == 2
    assert warpline(tmp_path, *create)[0] == 0
    code, output = warpline(tmp_path, *create, helper=HELPER.replace("upper", "title"))
    assert code == 1 and "`loud` changed" in output, output

    code, output = warpline(tmp_path, "create", "artifacts/dataset/builder_config.json")
    assert code == 1 and "which a job file does not hold" in output, output
    assert pq.read_table(tmp_path / "artifacts/dataset/parquet-files").num_rows == 2


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1", "defines no `load_config_builder()`"),
        ("def load_config_builder(): return 1", "returned int"),
        ("def load_config_builder(): return 1 / 0", "ZeroDivisionError"),
        ("def load_config_builder(:", "SyntaxError"),
    ],
)
def test_a_faulty_python_job_says_why(tmp_path, source, message):
    code, output = warpline(tmp_path, "validate", "job.py", job=source)
    assert code == 1 and message in output and "job.py gave no job" in output


def test_a_script_has_its_own_arguments_folder_and_exit_code(tmp_path):
    script = """\ufeff# A file as Notepad saves it.
import os, sys
os.environ["DATA_DESIGNER_HOME"] = os.path.abspath("own-home")
import helper
from data_designer.interface import DataDesigner
DataDesigner(model_providers=[])
print(__name__, sys.argv, DataDesigner.__module__)
sys.exit(7)
"""
    code, output = warpline(tmp_path, "run", "s.py", "--help", "-v", "--", "x", s=script, helper="")
    assert (code, output) == (
        7,
        "__main__ ['s.py', '--help', '-v', '--', 'x'] warpline_designer.designer\n",
    )
    assert (tmp_path / "own-home/model_configs.yaml").exists()
    code, output = warpline(tmp_path, "run", "s.py", s="1 / 0")
    assert code == 1 and output.count("File ") == 1 and "ZeroDivisionError" in output


def test_the_manuals_example_runs(tmp_path):
    code, output = warpline(tmp_path, "run", Path(__file__).parents[1] / "examples/reviews.py")
    assert code == 0 and "Limited by" in output, output
    assert list((tmp_path / "artifacts/dataset/exports/sft").rglob("*.parquet"))


def test_a_process_that_a_script_spawns_has_the_same_imports(tmp_path):
    script = """
        import multiprocessing
        from data_designer.interface import DataDesigner

        def home():
            return DataDesigner.__module__

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply_async(home).get(60))
    """
    assert warpline(tmp_path, "run", "s.py", s=script) == (0, "warpline_designer.designer\n")
