"""Short ways to build the jobs that the tests run."""

import json
import os
import subprocess
import sys
import textwrap
import time

import data_designer.config as dd
import pandas as pd
import pyarrow.parquet as pq

from warpline.designer import ConfigBuilder, DataDesigner, RunConfig
from warpline_designer.binary import find_binary


def designer(folder, provider=None, **run_config):
    providers = [
        dd.ModelProvider(name="local", endpoint=provider.url if provider else "http://127.0.0.1:9")
    ]
    made = DataDesigner(folder, model_providers=providers, auto_configure_logging=False)
    made.set_run_config(RunConfig(**run_config))
    return made


def numbered(rows, cap=8, **more):
    """A builder whose seed counts from 0 in the column `n`, with the model alias `m`."""
    parameters = dd.ChatCompletionInferenceParams(max_parallel_requests=cap)
    model = dd.ModelConfig(
        alias="m",
        model="chat",
        provider="local",
        inference_parameters=parameters,
        skip_health_check=True,
    )
    seed = dd.DataFrameSeedSource(df=pd.DataFrame({"n": range(rows), **more}))
    return ConfigBuilder([model]).with_seed_dataset(seed)


def custom(name, function, reads=("n",), sides=(), models=(), by_column=False, **keys):
    decorated = dd.custom_column_generator(list(reads), list(sides), list(models))(function)
    strategy = "full_column" if by_column else "cell_by_cell"
    return dd.CustomColumnConfig(
        name=name, generator_function=decorated, generation_strategy=strategy, **keys
    )


def computed(name, value, reads=("n",), **keys):
    """A custom column that holds `value(row)`."""
    return custom(name, lambda row: {**row, name: value(row)}, reads, **keys)


def asked(name, prompt):
    return dd.LLMTextColumnConfig(name=name, prompt=prompt, model_alias="m")


def values(results, name):
    return pq.read_table(results.artifact_storage.final_dataset_path)[name].to_pylist()


def file_types(folder, name):
    """The column's type in each batch file."""
    return [str(pq.read_schema(file).field(name).type) for file in sorted(folder.glob("*.parquet"))]


def losses(results):
    lines = (results.dataset_path / "dropped_rows.jsonl").read_text().splitlines()
    return [json.loads(line)["message"] for line in lines]


def start_warpline(folder, *arguments, **files):
    """Starts the command in `folder`, after writing each `name=source` there as `name.py`."""
    for name, source in files.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(source))
    path = os.pathsep.join(os.path.abspath(entry) for entry in [folder / "site", *sys.path])
    return subprocess.Popen(
        [find_binary(), *map(str, arguments)],
        cwd=folder,
        env={**os.environ, "WARPLINE_PYTHON": sys.executable, "PYTHONPATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def warpline(folder, *arguments, **files):
    """The command's exit code and output."""
    process = start_warpline(folder, *arguments, **files)
    output = process.communicate(timeout=120)[0]
    return process.returncode, output


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
