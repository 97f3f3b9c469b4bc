"""Runs the scripts in `scripts/`, and describes the tables that they leave.

`python comparison.py PYTHON [SCRIPT…]` records what the Data Designer of that interpreter gives.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from provider import Provider
from test_hub import TOKEN, Hub

TESTS = Path(__file__).resolve().parent
SCRIPTS = sorted((TESTS / "scripts").glob("*.py"))
RECORD = TESTS / "data_designer_tables.json"

# Data Designer has its dataset card checked at huggingface.co, whatever `HF_ENDPOINT` says.
RUN_WITHOUT_CARD_CHECK = """
import runpy, sys, huggingface_hub
huggingface_hub.RepoCard.validate = lambda *arguments, **keywords: None
runpy.run_path(sys.argv[1], run_name="__main__")
"""


@contextmanager
def script_environment(folder):
    """The variables of a script that has its own home, the test servers and the test plugins.

    What it uploads to the Hub ends in `folder/hub`.
    """
    with Provider() as provider, ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.url, hub.files, hub.is_private = f"http://127.0.0.1:{hub.server_port}", {}, True
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield {
                **{name: value for name, value in os.environ.items() if not name.startswith("HF_")},
                "HOME": str(folder),
                "DATA_DESIGNER_HOME": str(folder / ".data-designer"),
                "NEMO_TELEMETRY_ENABLED": "false",
                "PYTHONPATH": os.pathsep.join([str(TESTS / "site"), str(TESTS.parent)]),
                "PROVIDER_URL": provider.url,
                # A request for any other host ends at the test's Hub, which refuses it.
                **dict.fromkeys(
                    ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"], hub.url
                ),
                **dict.fromkeys(["NO_PROXY", "no_proxy"], "127.0.0.1"),
                "HF_ENDPOINT": hub.url,
                "HF_TOKEN": TOKEN,
                "HF_HUB_DISABLE_TELEMETRY": "1",
                "HF_HUB_DISABLE_XET": "1",
            }
        finally:
            hub.shutdown()
    for name, content in hub.files.items():
        (folder / "hub" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "hub" / name).write_bytes(content)


def run_script(command, script, folder, **variables):
    """Runs `command` on the script in an empty folder, and describes the tables there."""
    with script_environment(folder) as environment:
        done = subprocess.run(
            [*command, script],
            cwd=folder,
            env=environment | variables,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
    assert done.returncode == 0, done.stderr[-6000:]
    return describe_tables(folder)


def describe_tables(folder):
    """The rows and column types of each Parquet file, and of each folder of batches."""
    tables = {}
    for file in sorted(folder.rglob("*.parquet")):
        path = file.relative_to(folder)
        if any(part.startswith(".") for part in path.parts):
            continue
        name = (path.parent if path.name.startswith("batch_") else path).as_posix()
        columns = dict(sorted((field.name, _spell(field.type)) for field in pq.read_schema(file)))
        table = tables.setdefault(name, {"rows": 0, "columns": columns})
        assert table["columns"] == columns, f"{path} has other types than the batch before it"
        table["rows"] += pq.read_metadata(file).num_rows
    return tables


def _spell(kind):
    """A type's name, without a struct's order of fields or the width of a string's offsets."""
    if pa.types.is_struct(kind):
        return f"struct<{', '.join(sorted(f'{part.name}: {_spell(part.type)}' for part in kind))}>"
    if pa.types.is_list(kind):
        return f"list<{_spell(kind.value_type)}>"
    return "string" if pa.types.is_large_string(kind) else str(kind)


def record(python, *names):
    """Records the named scripts again, or all of them."""
    command = [python, "-c", RUN_WITHOUT_CARD_CHECK]
    tables = json.loads(RECORD.read_text()) if names else {}
    for script in SCRIPTS:
        if not names or script.stem in names:
            print(script.name, flush=True)
            with tempfile.TemporaryDirectory() as folder:
                tables[script.stem] = run_script(command, script, Path(folder).resolve())
    RECORD.write_text(json.dumps(tables, indent=2, sort_keys=True) + "\n")


if __name__ == "__main__":
    record(os.path.abspath(sys.argv[1]), *sys.argv[2:])
