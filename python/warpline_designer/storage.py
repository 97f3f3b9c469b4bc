"""The read side of a dataset's folder, under the names of Data Designer's `ArtifactStorage`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_designer.config.utils.io_helpers import list_processor_names

from .errors import ArtifactStorageError
from .parquet_rows import BATCHES, DROPPED_COLUMNS, METADATA, PROCESSORS, ParquetRows, read_json

if TYPE_CHECKING:
    import pandas as pd


class ArtifactStorage:
    """The folder `artifact_path/dataset_name`, which the engine has written."""

    def __init__(self, artifact_path: Path | str, dataset_name: str = "dataset") -> None:
        self.artifact_path = Path(artifact_path)
        self.dataset_name = dataset_name

    @property
    def resolved_dataset_name(self) -> str:
        return self.dataset_name

    @property
    def base_dataset_path(self) -> Path:
        return self.artifact_path / self.dataset_name

    @property
    def final_dataset_path(self) -> Path:
        return self.base_dataset_path / BATCHES

    @property
    def dropped_columns_dataset_path(self) -> Path:
        return self.base_dataset_path / DROPPED_COLUMNS

    @property
    def processors_outputs_path(self) -> Path:
        return self.base_dataset_path / PROCESSORS

    @property
    def metadata_file_path(self) -> Path:
        return self.base_dataset_path / METADATA

    def read_metadata(self) -> dict[str, Any]:
        return read_json(self.metadata_file_path)

    def load_dataset(self) -> pd.DataFrame:
        return ParquetRows(self.final_dataset_path).load()

    def load_dataset_with_dropped_columns(self) -> pd.DataFrame:
        dataset = self.load_dataset()
        if not any(self.dropped_columns_dataset_path.glob("*.parquet")):
            return dataset
        dropped = ParquetRows(self.dropped_columns_dataset_path).load()
        if len(dropped) != len(dataset):
            raise ArtifactStorageError(
                f"{self.dropped_columns_dataset_path} has {len(dropped)} rows and the dataset "
                f"{len(dataset)}, as when a processor removes some; read the two separately"
            )
        whole: pd.DataFrame = dataset.join(
            dropped[[name for name in dropped if name not in dataset]]
        )
        return whole

    def list_processor_names(self) -> list[str]:
        return list_processor_names(self.processors_outputs_path)

    def get_processor_path(self, processor_name: str) -> Path:
        """The folder that a processor wrote, or its one Parquet file."""
        known = self.list_processor_names()
        if processor_name not in known:
            raise ArtifactStorageError(
                f"{self.base_dataset_path} has no artifacts of a processor {processor_name!r}; "
                f"it has those of {known}"
            )
        folder = self.processors_outputs_path / processor_name
        return folder if folder.is_dir() else folder.with_name(f"{processor_name}.parquet")

    def load_processor_dataset(self, processor_name: str) -> pd.DataFrame:
        return ParquetRows(self.get_processor_path(processor_name)).load()
