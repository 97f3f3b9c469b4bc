"""A temporary dataset as the `PreviewResults` that Data Designer's displays take."""

from __future__ import annotations

import base64
import functools
import operator
from typing import TYPE_CHECKING, Any

from data_designer.config.preview_results import PreviewResults

from .rows import frame_of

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
    columns: list[Any] = builder.get_column_configs()
    for column in columns:
        if column.column_type == "llm-structured":
            _remove_padding([row.get(column.name) for row in rows], column.output_format)
    images = [it.name for it in columns if it.column_type == "image"]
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


def _remove_padding(answers: list[Any], schema: Any) -> None:
    """Parquet has given each object every key. A null that the schema forbids was no key at all."""
    import jsonschema

    validator = jsonschema.validators.validator_for(schema)(schema)
    for answer in answers:
        errors = list(validator.iter_errors(answer))
        while errors:
            error = errors.pop()
            errors += error.context
            if error.instance is None and error.absolute_path:
                *outer, key = error.absolute_path
                holder = functools.reduce(operator.getitem, outer, answer)
                # Under `anyOf`, one branch may refuse a null that another takes.
                if isinstance(holder, dict) and not (
                    error.parent and error.parent.instance is None
                ):
                    holder.pop(key, None)


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Plain lists and dicts, as a preview has them in Data Designer."""
    import pyarrow as pa

    return list(pa.Table.from_pandas(frame, preserve_index=False).to_pylist())
