"""What the `warpline` command has Python do: run a script, or load a job and make its columns."""

import inspect
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from queue import SimpleQueue
from types import ModuleType
from typing import Any

from .aliases import replace_interface


def main() -> None:
    """Takes `run` or `job`, a file, and that file's arguments."""
    mode, *sys.argv = sys.argv[1:]
    file = Path(sys.argv[0])
    if file.suffix == ".ipynb":
        _refuse(file, "it is a notebook", "open it, and import DataDesigner from warpline.designer")
    if not file.is_file():
        _refuse(file, "there is no such file", "give the path of a Python script")
    replace_interface()
    paths = [str(Path(__file__).with_name("children")), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    os.environ["WARPLINE_ENVIRONMENT"] = sys.prefix
    try:
        if mode == "run":
            _execute(file, "__main__")
        else:
            _serve_job(file, sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception as error:  # noqa: BLE001 (it is shown without these frames)
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename == __file__:
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        sys.exit(1)


def _refuse(file: Path, cause: str, fix: str) -> None:
    sys.exit(f"error: {file}: {cause}\n  fix: {fix}")


def _execute(file: Path, name: str) -> ModuleType:
    """As the interpreter runs a script. `runpy` would take the module away again at its end."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file.absolute())
    sys.path.insert(0, str(file.resolve().parent))
    code = compile(file.read_bytes(), module.__file__, "exec", dont_inherit=True)
    exec(code, vars(module))  # noqa: S102 (running the script is the point)
    return module


def _load_builder(file: Path, arguments: Sequence[str]) -> Any:
    from data_designer.config.config_builder import DataDesignerConfigBuilder
    from data_designer.config.script_params import DataDesignerScriptParams

    load: Any = getattr(_execute(file, "warpline_job"), "load_config_builder", None)
    if not callable(load):
        _refuse(file, "it defines no `load_config_builder()`", "run a script with `warpline run`")
    params = DataDesignerScriptParams(argv=tuple(arguments))
    match list(inspect.signature(load).parameters.values()):
        case [] if not arguments:
            builder = load()
        case [only] if only.kind == only.KEYWORD_ONLY:
            builder = load(**{only.name: params})
        case [_]:
            builder = load(params)
        case _:
            cause = "`load_config_builder` cannot take the command's arguments"
            _refuse(file, cause, "give it one parameter, a `DataDesignerScriptParams`")
    if not isinstance(builder, DataDesignerConfigBuilder):
        cause = f"`load_config_builder` returned {type(builder).__name__}"
        _refuse(file, cause, "return the `DataDesignerConfigBuilder`")
    return builder


def _serve_job(file: Path, arguments: Sequence[str]) -> None:
    """Standard input is the socket to the command, which owns the run and hears its signals."""
    from .job import Job
    from .link import Link
    from .settings import Settings, write_home_defaults
    from .storage import ArtifactStorage
    from .tasks import TaskRunner

    link = Link(socket.socket(fileno=os.dup(0)))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    write_home_defaults()
    builder = _load_builder(file, arguments)
    events: SimpleQueue[dict[str, Any] | None] = SimpleQueue()
    with tempfile.TemporaryDirectory(prefix="warpline-") as scratch:
        job = Job(builder, Settings(), ArtifactStorage(scratch), Path(scratch), str(file))
        for heard in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
            signal.signal(heard, lambda *_: None)
        TaskRunner(link, job.columns, events.put)
        link.tell(job.offer)
        while (event := events.get()) and event["event"] in ("started", "finish"):
            job.write_to(Path(event["folder"]).absolute())
            if event["event"] == "finish":
                link.tell(job.processors.finish(job.storage))
    if event is None or event["event"] == "error":
        cause = event["message"] if event else "warpline has ended"
        sys.exit(f"error: {cause}, so {file} stops too. Its dataset can be resumed.")
