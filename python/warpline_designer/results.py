"""What `DataDesigner.create` returns."""

from __future__ import annotations

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_designer.config.config_builder import DataDesignerConfigBuilder
from data_designer.config.dataset_metadata import DatasetMetadata
from data_designer.config.run_config import ResumeMode
from data_designer.config.utils.visualization import WithRecordSamplerMixin

from .errors import ArtifactStorageError
from .explanation import Explanation, explain
from .export import ExportFormat, export_rows
from .parquet_rows import ParquetRows
from .storage import ArtifactStorage

if TYPE_CHECKING:
    import pandas as pd
    from data_designer.config.analysis.dataset_profiler import DatasetProfilerResults

_DROPPED_ROW_KEYS = ["number", "draw", "replaced", "column", "reason", "message", "cells"]


@dataclass(frozen=True)
class FunnelStep:
    """The rows that went in and out of one step. `lost` are the `failed` that were not redrawn."""

    step: int
    kind: str
    rows_in: int
    rows_out: int
    filtered: int
    failed: int
    lost: int
    tokens_on_filtered: int


class DatasetCreationResults(WithRecordSamplerMixin):
    """A dataset on disk. Each answer is read from its folder, so it covers earlier runs too."""

    def __init__(
        self,
        *,
        artifact_storage: ArtifactStorage,
        config_builder: DataDesignerConfigBuilder,
        requested_resume_mode: ResumeMode = ResumeMode.NEVER,
        effective_resume_mode: ResumeMode = ResumeMode.NEVER,
        early_shutdown: bool = False,
    ) -> None:
        self.artifact_storage = artifact_storage
        self.requested_resume_mode = requested_resume_mode
        self.effective_resume_mode = effective_resume_mode
        self.early_shutdown = early_shutdown
        self.task_traces: list[Any] = []
        self._config_builder = config_builder
        self._analysis: DatasetProfilerResults | None = None

    @property
    def dataset_path(self) -> Path:
        return self.artifact_storage.base_dataset_path

    @property
    def dataset_metadata(self) -> DatasetMetadata:  # type: ignore[override]
        return DatasetMetadata(
            seed_column_names=[
                column["field"]["name"]
                for column in self.artifact_storage.read_metadata()["columns"]
                if column["column_type"] == "seed-dataset" and column["destination"] != "nowhere"
            ]
        )

    @property
    def requested_num_records(self) -> int:
        """These are roots in a job with steps."""
        return int(self.artifact_storage.read_metadata()["target_num_records"])

    @property
    def actual_num_records(self) -> int:
        return self.count_records()

    @property
    def is_partial(self) -> bool:
        """Whether the run stopped or lost rows. Rows that were filtered out are not lacking."""
        metadata = self.artifact_storage.read_metadata()
        return bool(metadata["status"] != "complete" or metadata["num_lost_records"])

    @property
    def seed(self) -> int:
        """Given to `create`, it draws the same samples again."""
        return int(self.artifact_storage.read_metadata()["seed"])

    @property
    def stop_reason(self) -> str | None:
        """Why the run ended early, if it did."""
        reason: str | None = self.artifact_storage.read_metadata()["stop_reason"]
        return reason

    @property
    def funnel(self) -> list[FunnelStep]:
        """Empty for a job without steps."""
        return [
            FunnelStep(**{field.name: step[field.name] for field in fields(FunnelStep)})
            for step in self.artifact_storage.read_metadata().get("funnel", [])
        ]

    @property
    def cost(self) -> float | None:
        """The dollars that the last run paid. None unless every model has a price."""
        cost = self.artifact_storage.read_metadata().get("run", {}).get("cost", {})
        return float(cost["dollars"]["paid"]) if cost.get("dollars") else None

    def load_dataset(self) -> pd.DataFrame:
        return self.artifact_storage.load_dataset()

    def count_records(self) -> int:
        folder = self.artifact_storage.final_dataset_path
        return ParquetRows(folder).count() if any(folder.glob("*.parquet")) else 0

    def load_analysis(self) -> DatasetProfilerResults:
        from .analysis import analyse

        if self._analysis is None:
            self._analysis = analyse(self.artifact_storage, self._config_builder)
        return self._analysis

    def load_dropped_rows(self) -> pd.DataFrame:
        """Each dropped row's `number`, failed `column`, `reason`, `message` and other `cells`."""
        import pandas as pd

        path = self.dataset_path / "dropped_rows.jsonl"
        try:
            rows = [json.loads(line) for line in path.read_bytes().splitlines()]
        except (OSError, ValueError) as error:
            raise ArtifactStorageError(
                f"cannot read {path}: {error}; resume the dataset's run, which writes it at its end"
            ) from error
        step_keys = ["path", "step"] if self.funnel else []
        dropped: pd.DataFrame = pd.DataFrame(rows, columns=_DROPPED_ROW_KEYS + step_keys)
        return dropped

    def load_processor_dataset(self, processor_name: str) -> pd.DataFrame:
        return self.artifact_storage.load_processor_dataset(processor_name)

    def get_path_to_processor_artifacts(self, processor_name: str) -> Path:
        return self.artifact_storage.get_processor_path(processor_name)

    def get_export_path(self, name: str) -> Path:
        """The folder of splits that the `export` processor of this name wrote."""
        folder = self.dataset_path / "exports" / name
        if not folder.is_dir():
            raise ArtifactStorageError(
                f"there is no {folder}; add an `export` processor named {name!r}, "
                "and let its run finish"
            )
        return folder

    def to_config_builder(self, columns: list[str] | None = None) -> DataDesignerConfigBuilder:
        """A builder with the same models and tools, seeded with these rows from memory."""
        from data_designer.config.seed_source_dataframe import DataFrameSeedSource

        dataset = self.load_dataset()
        builder = DataDesignerConfigBuilder(
            model_configs=list(self._config_builder.model_configs),
            tool_configs=list(self._config_builder.tool_configs),
        )
        seed = dataset if columns is None else dataset[columns]
        return builder.with_seed_dataset(DataFrameSeedSource(df=seed))

    def export(self, path: Path | str, *, format: ExportFormat | None = None) -> Path:
        """Writes the dataset as one file, in `format` or else that of the path's extension.

        In CSV, an apostrophe guards each text that a spreadsheet would run as a formula.
        """
        return export_rows(self.artifact_storage.final_dataset_path, path, format)

    def explain(self) -> Explanation:
        """What held the latest run back, and which setting to change."""
        return explain(self.dataset_path)

    def push_to_hub(
        self,
        repo_id: str,
        description: str,
        *,
        token: str | None = None,
        private: bool = False,
        tags: list[str] | None = None,
    ) -> str:
        """Uploads the dataset to the Hugging Face Hub, and returns its address."""
        from .hub import push_to_hub

        return push_to_hub(
            self.dataset_path, repo_id, description, token=token, private=private, tags=tags
        )
