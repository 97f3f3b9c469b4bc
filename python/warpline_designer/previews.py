"""A temporary dataset as the `PreviewResults` that Data Designer's displays take."""

from __future__ import annotations

import base64
from typing import TYPE_CHECKING, Any

from data_designer.config.preview_results import PreviewResults

from .columns import frame_of

if TYPE_CHECKING:
    import pandas as pd
    from data_designer.config.config_builder import DataDesignerConfigBuilder

    from .results import DatasetCreationResults


def preview_of(
    results: DatasetCreationResults, builder: DataDesignerConfigBuilder
) -> PreviewResults:
    """It holds all that it shows, images too, since the dataset's folder is about to go."""
    storage = results.artifact_storage
    rows = _records(results.load_dataset())
    images = [it.name for it in builder.get_column_configs() if it.column_type == "image"]
    for row in rows:
        for name in filter(row.get, images):
            files = (storage.base_dataset_path / path for path in row[name])
            row[name] = [base64.b64encode(file.read_bytes()).decode() for file in files]
    return PreviewResults(
        config_builder=builder,
        dataset=frame_of(rows),
        dataset_metadata=results.dataset_metadata,
        analysis=results.load_analysis(),
        processor_artifacts={
            name: _records(storage.load_processor_dataset(name))
            for name in storage.list_processor_names()
        },
    )


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Plain lists and dicts, as a preview has them in Data Designer."""
    import pyarrow as pa

    return list(pa.Table.from_pandas(frame, preserve_index=False).to_pylist())
