"""One run of a workflow: which stages it reuses, and how it makes the others."""

from __future__ import annotations

import fcntl
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from data_designer.config.config_builder import DataDesignerConfigBuilder
from data_designer.config.run_config import ResumeMode
from data_designer.config.seed_source import LocalFileSeedSource
from data_designer.config.utils.constants import DEFAULT_NUM_RECORDS
from data_designer.config.version import get_library_version

from . import stage_folder
from .errors import ArtifactStorageError, DataDesignerWorkflowError
from .export import export_rows
from .features import copy_builder
from .parquet_rows import ParquetRows, read_json
from .results import DatasetCreationResults
from .stage_folder import OUTPUT_PROCESSORS
from .storage import ArtifactStorage
from .workflow_metadata import (
    FILE_NAME,
    CompletedWorkflowStageMetadata,
    SkippedWorkflowStageMetadata,
    WorkflowMetadata,
    read_metadata,
    validate_workflow_stage_metadata,
    write_metadata,
)
from .workflow_results import (
    CompositeWorkflowResults,
    SkippedStageResult,
    SkippedStageStatus,
    StageResult,
)
from .workflow_stage import Stage

if TYPE_CHECKING:
    from .designer import DataDesigner

logger = logging.getLogger(__name__)

Completed = CompletedWorkflowStageMetadata


class WorkflowRun:
    """Stages from the index `fresh_from` on get new answers. `overrides` is by index too."""

    def __init__(
        self,
        designer: DataDesigner,
        folder: Path,
        resume: ResumeMode,
        fresh_from: int,
        overrides: dict[int, Path],
    ) -> None:
        self._designer = designer
        self._folder = folder
        self._resume = resume
        self._fresh_from = fresh_from
        self._overrides = overrides
        self._results: dict[str, StageResult] = {}
        self._metadata = WorkflowMetadata(
            name=folder.name, library_version=get_library_version(), stages=[]
        )
        self._earlier: dict[str, Any] = {}
        # A stage that ran, or was overridden, may hand on other rows than before.
        self._is_upstream_new = False

    def run(self, stages: list[Stage]) -> CompositeWorkflowResults:
        self._check_overrides(stages)
        outputs: dict[str, Path] = {}
        upstream: Completed | None = None
        with _locked(self._folder):
            self._read_earlier_run()
            for stage in stages:
                if upstream is not None and upstream.output_records == 0:
                    self._skip(stage, upstream)
                else:
                    upstream = self._reuse_or_make(stage, upstream)
                    outputs[stage.name] = self._folder / upstream.output_seed_path
            write_metadata(self._folder, self._metadata)
        return CompositeWorkflowResults(
            name=self._folder.name,
            stage_results=self._results,
            final_stage_name=stages[-1].name,
            stage_output_paths=outputs,
        )

    def _check_overrides(self, stages: list[Stage]) -> None:
        for index, path in self._overrides.items():
            _count_output(stages[index], path)
            for stage in stages[self._fresh_from :]:
                if path.resolve().is_relative_to((self._folder / stage.folder_name).resolve()):
                    raise DataDesignerWorkflowError(
                        f"the override {path} is in the folder of stage {stage.name!r}, "
                        "which this run starts afresh; move it out of that folder"
                    )

    def _read_earlier_run(self) -> None:
        path = self._folder / FILE_NAME
        try:
            earlier = read_metadata(self._folder)
        except (OSError, ValueError) as error:
            if self._resume == ResumeMode.ALWAYS:
                raise DataDesignerWorkflowError(
                    f"cannot resume from {path}: {error}; pass ResumeMode.IF_POSSIBLE, "
                    "which rebuilds each stage from the answers that it has"
                ) from error
            if path.exists():
                logger.warning("cannot read %s, so every stage runs: %s", path, error)
            return
        self._earlier = {stage.stage_dir: stage for stage in earlier.stages}
        self._metadata.callback_files = earlier.callback_files

    def _skip(self, stage: Stage, empty: Completed) -> None:
        status = SkippedStageStatus.SKIPPED_EMPTY_UPSTREAM
        self._results[stage.name] = SkippedStageResult(status, empty.name)
        self._metadata.stages.append(
            SkippedWorkflowStageMetadata(
                **stage.describe(), status="skipped_empty_upstream", upstream_stage=empty.name
            )
        )

    def _reuse_or_make(self, stage: Stage, upstream: Completed | None) -> Completed:
        rows = stage.num_records or (upstream.output_records if upstream else DEFAULT_NUM_RECORDS)
        fingerprint = stage.fingerprint(rows, upstream.fingerprint if upstream else None)
        earlier = self._earlier.get(stage.folder_name)
        if not self._is_upstream_new and stage.index < self._fresh_from:
            if getattr(earlier, "fingerprint", None) != fingerprint:
                obstacle = "has changed, or has not run"
            elif not isinstance(earlier, Completed):
                obstacle = None
            elif (obstacle := self._why_not_reusable(stage, earlier)) is None:
                return self._reuse(stage, earlier)
            if obstacle and self._resume == ResumeMode.ALWAYS:
                raise DataDesignerWorkflowError(
                    f"cannot resume {self._folder}: stage {stage.name!r} {obstacle}; "
                    "pass ResumeMode.IF_POSSIBLE, which pays only for new requests"
                )

        self._is_upstream_new = True
        record: dict[str, Any] = stage.describe() | {
            "fingerprint": fingerprint,
            "num_records_requested": rows,
            "seeded_from_stage": stage.upstream_name,
            "seed_path": upstream.output_seed_path if upstream else None,
            "config": {},
        }
        self._save(record | {"status": "running"})
        start = time.monotonic()
        try:
            record |= self._make(stage, rows, upstream)
        except Exception:
            self._save(record | {"status": "failed", "duration_sec": time.monotonic() - start})
            raise
        return cast(Completed, self._save(record | {"duration_sec": time.monotonic() - start}))

    def _why_not_reusable(self, stage: Stage, earlier: Completed) -> str | None:
        if stage.on_success is not None and stage.on_success_version is None:
            return "has an `on_success` without an `on_success_version`"
        output = self._overrides.get(stage.index, self._folder / earlier.output_seed_path)
        try:
            ParquetRows(output).count()
            dataset = ArtifactStorage(self._folder, stage.folder_name).final_dataset_path
            if ParquetRows(dataset).count() < earlier.num_records_actual:
                return f"has lost rows from {dataset}"
        except ArtifactStorageError as error:
            return f"has lost its rows ({error})"
        return None

    def _reuse(self, stage: Stage, earlier: Completed) -> Completed:
        storage, builder = ArtifactStorage(self._folder, stage.folder_name), stage.builder
        if earlier.output_processor_output_path is not None:
            storage = ArtifactStorage(storage.base_dataset_path, OUTPUT_PROCESSORS)
            builder = _output_processors_builder(stage)
        self._results[stage.name] = DatasetCreationResults(
            artifact_storage=storage,
            config_builder=builder,
            requested_resume_mode=self._resume,
            effective_resume_mode=ResumeMode.ALWAYS,
        )
        record = earlier.model_dump() | self._select_output(
            stage, self._folder / earlier.output_seed_path
        )
        if stage.index in self._overrides:
            self._is_upstream_new = True
        else:
            record["stage_output_override_path"] = earlier.stage_output_override_path
        # It is not saved yet, so that a run which is refused later keeps the later stages' records.
        reused = Completed.model_validate(record)
        self._metadata.stages.append(reused)
        return reused

    def _make(self, stage: Stage, rows: int, upstream: Completed | None) -> dict[str, Any]:
        """Runs the stage, and returns what its record gains by that."""
        folder = self._folder / stage.folder_name
        self._remove_callback_files(stage)
        stage_folder.prepare(folder / OUTPUT_PROCESSORS, rows, keep_answers=False)
        stage_folder.prepare(folder, rows, keep_answers=stage.index < self._fresh_from)
        if upstream is None:
            main = self._create(stage.builder, folder, rows)
        else:
            if stage.builder.get_seed_config() is not None:
                logger.warning(
                    "stage %r is seeded from stage %r, so its own seed is not read",
                    stage.name,
                    upstream.name,
                )
            with _as_seed(self._folder / upstream.output_seed_path, folder) as source:
                builder = copy_builder(stage.builder).with_seed_dataset(
                    source,
                    sampling_strategy=stage.sampling_strategy,
                    selection_strategy=stage.selection_strategy,
                )
                main = self._create(builder, folder, rows)

        result, made = main, main.count_records()
        if stage.output_processors and made:
            processed = folder / OUTPUT_PROCESSORS
            with _as_seed(main.artifact_storage.final_dataset_path, processed) as source:
                builder = _output_processors_builder(stage).with_seed_dataset(source)
                result = self._create(builder, processed, made)
        self._results[stage.name] = result

        callback_output = self._call_on_success(stage)
        output = callback_output or _configured_output(stage, main, result)
        return self._select_output(stage, output) | {
            "config": read_json(folder / "builder_config.json")["data_designer"],
            "num_records_actual": made,
            "callback_output_path": self._portable(callback_output),
            "output_processor_output_path": self._portable(
                None if result is main else result.dataset_path
            ),
        }

    def _create(
        self, builder: DataDesignerConfigBuilder, folder: Path, rows: int
    ) -> DatasetCreationResults:
        return self._designer.create(
            builder,
            num_records=rows,
            dataset_name=folder.name,
            artifact_path=folder.parent,
            resume=ResumeMode.IF_POSSIBLE,
        )

    def _call_on_success(self, stage: Stage) -> Path | None:
        if stage.on_success is None:
            return None
        folder = self._folder / stage.folder_name
        before = stage_folder.other_files(folder)
        try:
            output = stage.on_success(folder)
        finally:
            made = stage_folder.other_files(folder) - before
            self._metadata.callback_files[stage.folder_name] = sorted(made)
        if not isinstance(output, str | Path):
            raise DataDesignerWorkflowError(
                f"`on_success` of stage {stage.name!r} returned {type(output).__name__}; "
                "return the path of a Parquet file or folder"
            )
        return Path(output).absolute()

    def _remove_callback_files(self, stage: Stage) -> None:
        """A callback expects a folder without its earlier files, unless one is now an override."""
        folder = self._folder / stage.folder_name
        overrides = [path.resolve() for path in self._overrides.values()]
        names = [
            name
            for name in self._metadata.callback_files.pop(stage.folder_name, [])
            if not any(map((folder / name).resolve().is_relative_to, overrides))
        ]
        stage_folder.remove_files(folder, names)

    def _select_output(self, stage: Stage, own_output: Path) -> dict[str, Any]:
        override = self._overrides.get(stage.index)
        output = override or own_output
        rows = _count_output(stage, output)
        if rows == 0 and not stage.allow_empty:
            raise DataDesignerWorkflowError(
                f"stage {stage.name!r} produced an empty output, in {output}; "
                "pass `allow_empty=True` to skip the later stages"
            )
        return {
            "status": "completed" if rows else "completed_empty",
            "output_records": rows,
            "output_seed_path": self._portable(output),
            "stage_output_override_path": self._portable(override),
        }

    def _portable(self, path: Path | None) -> str | None:
        if path is None:
            return None
        return str(path.relative_to(self._folder) if path.is_relative_to(self._folder) else path)

    def _save(self, record: dict[str, Any]) -> object:
        """Records the stage as the last one, since whatever came after it is out of date."""
        stage = validate_workflow_stage_metadata(record)
        self._metadata.stages[stage.index :] = [stage]
        write_metadata(self._folder, self._metadata)
        return stage


def _count_output(stage: Stage, path: Path) -> int:
    try:
        return ParquetRows(path).count()
    except ArtifactStorageError as error:
        raise DataDesignerWorkflowError(
            f"cannot use the output of stage {stage.name!r}: {error}"
        ) from error


def _configured_output(
    stage: Stage, main: DatasetCreationResults, processed: DatasetCreationResults
) -> Path:
    name = stage.output.removeprefix("processor:")
    if stage.output == "final" or main.count_records() == 0:
        return processed.artifact_storage.final_dataset_path
    owner = processed if any(it.name == name for it in stage.output_processors) else main
    try:
        return owner.get_path_to_processor_artifacts(name)
    except ArtifactStorageError as error:
        raise DataDesignerWorkflowError(
            f"stage {stage.name!r} cannot hand on {stage.output!r}: {error}"
        ) from error


def _output_processors_builder(stage: Stage) -> DataDesignerConfigBuilder:
    builder = DataDesignerConfigBuilder(
        model_configs=list(stage.builder.model_configs),
        tool_configs=list(stage.builder.tool_configs),
    )
    for processor in stage.output_processors:
        builder.add_processor(processor.model_copy(deep=True))
    return builder


@contextmanager
def _as_seed(path: Path, dataset: Path) -> Iterator[LocalFileSeedSource]:
    """The Parquet at `path` as the seed of `dataset`, with the values that `load_dataset` gives.

    A seed would read JSON text as text, and a `[` in a wildcard's path as part of the wildcard, so
    such rows go through a copy.
    """
    if not ParquetRows(path).json_columns and "[" not in str(path):
        yield LocalFileSeedSource(path=str(path / "*.parquet" if path.is_dir() else path))
        return
    copy = export_rows(path, dataset.with_name(f".{dataset.name}.seed.parquet"), "parquet")
    try:
        yield LocalFileSeedSource(path=str(copy))
    finally:
        copy.unlink()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keeps a second run from clearing a stage that the first is writing."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DataDesignerWorkflowError(
                f"another run is writing {folder}; wait for it, or give the workflow another name"
            ) from None
        try:
            yield
        finally:
            # A child that a callback forked shares the lock, and closing would leave it held.
            fcntl.flock(file, fcntl.LOCK_UN)
