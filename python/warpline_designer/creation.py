"""One run that makes a dataset, from its request to its results or its error."""

from __future__ import annotations

import datetime as dt
import logging
import time
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict

from data_designer.config.run_config import ResumeMode, RunConfig

from .engine import Engine, Event, RefusalError, in_python_words
from .errors import DataDesignerEarlyShutdownError, DataDesignerGenerationError
from .job import Job
from .progress import show_progress
from .results import DatasetCreationResults
from .values import to_json

logger = logging.getLogger("warpline")


class RunOptions(TypedDict, total=False):
    """What `create` takes beyond Data Designer's. Each is the command's flag of the same name."""

    seed: int | None
    date: dt.date | None
    exact: bool
    hold: Sequence[str]
    max_requests: int | None
    max_tokens: int | None
    max_cost: float | None
    """In dollars."""
    batch: bool
    prices: str | PathLike[str] | None
    shard: str | None
    """Its index from 0 and the number of shards, as in "0/4"."""
    endpoint_share: int


def create_dataset(
    engine: Engine,
    job: Job,
    num_records: object,
    resume: ResumeMode,
    options: RunOptions,
    on_batch_complete: Callable[[Path], None] | None = None,
) -> DatasetCreationResults:
    started = time.monotonic()
    request = _request(job, num_records, resume, options)
    moved: list[str] = []
    try:
        with show_progress(job.settings.run_config or RunConfig()) as show:

            def watch(event: Event) -> None:
                if event["event"] == "progress":
                    show(event)
                elif event["event"] == "batch" and on_batch_complete:
                    # A rebuilt dataset takes its name at the end, which may have been just now.
                    if (path := Path(event["path"])).exists():
                        on_batch_complete(path)
                    else:
                        moved.append(path.name)

            result = engine.ask(job, {"create": request}, watch)
    except RefusalError as refusal:
        raise DataDesignerGenerationError(str(refusal)) from None
    job.write_to(Path(result["folder"]))
    if on_batch_complete:
        for name in moved:
            on_batch_complete(job.storage.final_dataset_path / name)
    if result["stop"]:
        result["stop"]["message"] = in_python_words(result["stop"]["message"])
    _check(engine, result)
    if job.processors.has_last_step:
        try:
            job.processors.finish(job.storage)
        except Exception as error:
            message = f"`process_after_generation` failed, so the rows are unprocessed: {error!r}."
            raise DataDesignerGenerationError(message + engine.remedy()) from error
    _report(engine, job, result, time.monotonic() - started)
    return DatasetCreationResults(
        artifact_storage=job.storage,
        config_builder=job.builder,
        requested_resume_mode=resume,
        effective_resume_mode=ResumeMode.ALWAYS if result["is_resumed"] else ResumeMode.NEVER,
        early_shutdown=_stop_kind(result) == "early_shutdown",
    )


def _request(job: Job, rows: object, resume: ResumeMode, options: RunOptions) -> dict[str, Any]:
    if options.get("shard") and job.processors.has_last_step:
        raise DataDesignerGenerationError(
            "`process_after_generation` needs the whole dataset, so the job cannot run in shards"
        )
    hold = options.get("hold", [])
    return {
        "exact": False,
        "endpoint_share": 1,
        **to_json(options),
        "hold": [hold] if isinstance(hold, str) else list(hold),
        "num_records": str(rows),
        "artifact_path": str(job.storage.artifact_path.absolute()),
        "dataset_name": job.storage.dataset_name,
        "resume": resume.value,
    }


def _stop_kind(result: dict[str, Any]) -> str | None:
    return str(result["stop"]["kind"]) if result["stop"] else None


def _check(engine: Engine, result: dict[str, Any]) -> None:
    """Raises unless the run has rows to give. As in Data Designer, losing some is no error."""
    stop = _stop_kind(result)
    gives_what_it_has = stop in ("budget", "early_shutdown") and result["rows_written"] > 0
    if stop and not gives_what_it_has:
        is_early = stop == "early_shutdown"
        error = DataDesignerEarlyShutdownError if is_early else DataDesignerGenerationError
        message = f"the run stopped: {result['stop']['message'].rstrip('.')}.{engine.remedy()}"
        raise error(message) from engine.first_error
    if not stop and result["is_all_lost"]:
        message = f"every row was dropped{_first_loss(result)}"
        raise DataDesignerGenerationError(message) from engine.first_error
    if not stop and result["is_unpublished"]:
        raise DataDesignerGenerationError(
            f"the rebuilt dataset has too few rows to replace the old one, which stays as it was"
            f"{_first_loss(result)}. The new rows are in {result['folder']}; resume to try again, "
            "or raise `max_lost_share`"
        ) from engine.first_error


def _first_loss(result: dict[str, Any]) -> str:
    loss = result["first_loss"]
    return f"; the first in column `{loss['column']}`: {loss['message']}" if loss else ""


def _report(engine: Engine, job: Job, result: dict[str, Any], seconds: float) -> None:
    if result["stop"]:
        logger.warning("The run stopped: %s.%s", result["stop"]["message"], engine.remedy())
    if result["rows_lost"]:
        logger.warning("Dropped %d rows%s", result["rows_lost"], _first_loss(result))
    if not job.is_preview:
        logger.info(
            "Wrote %d rows to %s in %.1f s", result["rows_written"], result["folder"], seconds
        )
        logger.info("%s", result["verdict"])
    if result["cost"]:
        logger.info("%s", result["cost"])
