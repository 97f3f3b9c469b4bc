"""What a workflow's `run` returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_designer.config.utils.type_helpers import StrEnum

from .errors import DataDesignerWorkflowError
from .export import ExportFormat, export_rows
from .parquet_rows import ParquetRows
from .results import DatasetCreationResults

if TYPE_CHECKING:
    import pandas as pd
    from data_designer.config.analysis.dataset_profiler import DatasetProfilerResults


class SkippedStageStatus(StrEnum):
    SKIPPED_EMPTY_UPSTREAM = "skipped_empty_upstream"


@dataclass(frozen=True)
class SkippedStageResult:
    """A stage that did not run, because `upstream_stage` gave no rows."""

    status: SkippedStageStatus
    upstream_stage: str


StageResult = DatasetCreationResults | SkippedStageResult


class CompositeWorkflowResults(Mapping[str, StageResult]):
    """Each stage's dataset by the stage's name, after its `output_processors` if it has any.

    A stage's output is what it hands on, which `output`, `on_success` or an override may select.
    """

    def __init__(
        self,
        *,
        name: str,
        stage_results: dict[str, StageResult],
        final_stage_name: str,
        stage_output_paths: dict[str, Path] | None = None,
    ) -> None:
        self.name = name
        self.stage_results = stage_results
        self.final_stage_name = final_stage_name
        self._output_paths = stage_output_paths or {}

    def __getitem__(self, stage_name: str) -> StageResult:
        return self.stage_results[stage_name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.stage_results)

    def __len__(self) -> int:
        return len(self.stage_results)

    @property
    def final_result(self) -> DatasetCreationResults:
        return self._result_of(self.final_stage_name)

    def load_dataset(self) -> pd.DataFrame:
        return self.load_stage_output(self.final_stage_name)

    def load_analysis(self) -> DatasetProfilerResults:
        return self.final_result.load_analysis()

    def count_records(self) -> int:
        return self.count_stage_output_records(self.final_stage_name)

    def export(self, path: Path | str, *, format: ExportFormat | None = None) -> Path:
        return self.export_stage(self.final_stage_name, path, format=format)

    def get_stage_output_path(self, stage_name: str) -> Path:
        dataset = self._result_of(stage_name).artifact_storage.final_dataset_path
        return self._output_paths.get(stage_name, dataset)

    def load_stage_output(self, stage_name: str) -> pd.DataFrame:
        """A frame with numpy's types, as Data Designer loads a stage's output."""
        frame: pd.DataFrame = ParquetRows(self.get_stage_output_path(stage_name)).read().to_pandas()
        return frame

    def count_stage_output_records(self, stage_name: str) -> int:
        return ParquetRows(self.get_stage_output_path(stage_name)).count()

    def export_stage(
        self, stage_name: str, path: Path | str, *, format: ExportFormat | None = None
    ) -> Path:
        return export_rows(self.get_stage_output_path(stage_name), path, format)

    def push_to_hub(self, *args: Any, **kwargs: Any) -> str:
        """`final_result.push_to_hub`, refused if that would upload other rows than the output."""
        output = self.get_stage_output_path(self.final_stage_name)
        if output.resolve() != self.final_result.artifact_storage.final_dataset_path.resolve():
            raise DataDesignerWorkflowError(
                f"the output of stage {self.final_stage_name!r} is {output}, and `push_to_hub` "
                "would upload its dataset; `export` the output, or push `final_result`"
            )
        return self.final_result.push_to_hub(*args, **kwargs)

    def _result_of(self, stage_name: str) -> DatasetCreationResults:
        result = self[stage_name]
        if isinstance(result, SkippedStageResult):
            raise DataDesignerWorkflowError(
                f"stage {stage_name!r} was skipped, because stage {result.upstream_stage!r} gave "
                "no rows; check for a `SkippedStageResult` before you read it"
            )
        return result
