"""workflow-metadata.json, which has Data Designer's keys and a format version."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from .errors import DataDesignerWorkflowError

FILE_NAME = "workflow-metadata.json"
FORMAT_VERSION = 1


class _Stage(BaseModel):
    """A stage as it was composed. A path within the workflow's folder is relative to that."""

    model_config = ConfigDict(extra="allow")

    index: int
    name: str
    stage_dir: str
    depends_on: list[str]
    allow_empty: bool
    on_success_version: str | None
    output_processors: list[dict[str, Any]]
    output: str
    sampling_strategy: str
    selection_strategy: dict[str, Any] | None


class _StartedStage(_Stage):
    """`config` is the job as the engine stored it, without secrets, and empty until it has."""

    fingerprint: str
    num_records_requested: int
    seeded_from_stage: str | None
    seed_path: str | None
    config: dict[str, Any]


class RunningWorkflowStageMetadata(_StartedStage):
    """A stage that is under way, or was interrupted."""

    status: Literal["running"]


class FailedWorkflowStageMetadata(_StartedStage):
    status: Literal["failed"]
    duration_sec: float | None = None


class CompletedWorkflowStageMetadata(_StartedStage):
    """`output_seed_path` is what the next stage is seeded from."""

    status: Literal["completed", "completed_empty"]
    num_records_actual: int
    output_records: int
    output_seed_path: str
    callback_output_path: str | None
    stage_output_override_path: str | None = None
    output_processor_output_path: str | None
    duration_sec: float


class SkippedWorkflowStageMetadata(_Stage):
    status: Literal["skipped_empty_upstream"]
    upstream_stage: str


WorkflowStageMetadata: TypeAlias = Annotated[
    RunningWorkflowStageMetadata
    | FailedWorkflowStageMetadata
    | CompletedWorkflowStageMetadata
    | SkippedWorkflowStageMetadata,
    Field(discriminator="status"),
]


def validate_workflow_stage_metadata(value: object) -> WorkflowStageMetadata:
    """The model that suits the stage's `status`."""
    adapter: TypeAdapter[WorkflowStageMetadata] = TypeAdapter(WorkflowStageMetadata)
    return adapter.validate_python(value)


class WorkflowMetadata(BaseModel):
    """The stages that the latest run reached.

    `callback_files` has what `on_success` made in each stage's folder, which is the workflow's to
    remove. It outlasts a run that stops short of the stage.
    """

    model_config = ConfigDict(extra="allow")

    format_version: int = FORMAT_VERSION
    name: str
    library_version: str
    stages: list[WorkflowStageMetadata]
    callback_files: dict[str, list[str]] = {}


def read_metadata(folder: Path) -> WorkflowMetadata:
    """Raises OSError or ValueError if the file is missing, damaged or not warpline's."""
    path = folder / FILE_NAME
    stored = json.loads(path.read_bytes())
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise ValueError("warpline did not write it")  # noqa: TRY004
    if version > FORMAT_VERSION:
        raise DataDesignerWorkflowError(
            f"{path} has format version {version}, and this release reads {FORMAT_VERSION}; "
            "upgrade warpline, or give the workflow another name"
        )
    return WorkflowMetadata.model_validate(stored)


def write_metadata(folder: Path, metadata: WorkflowMetadata) -> None:
    """The file appears whole or not at all. The caller holds the workflow's lock."""
    draft = folder / f".{FILE_NAME}.partial"
    with draft.open("w", encoding="utf-8") as file:
        file.write(metadata.model_dump_json(indent=2) + "\n")
        file.flush()
        os.fsync(file.fileno())
    draft.replace(folder / FILE_NAME)
