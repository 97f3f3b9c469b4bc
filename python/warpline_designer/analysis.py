"""Data Designer's analysis of a dataset, measured one column at a time."""

from __future__ import annotations

from typing import Any

import pandas as pd
import pyarrow as pa
from data_designer.config.analysis.column_profilers import JudgeScoreProfilerResults
from data_designer.config.analysis.column_statistics import (
    DEFAULT_COLUMN_STATISTICS_MAP,
    CategoricalDistribution,
    ColumnDistributionType,
    GeneralColumnStatistics,
    LLMTextColumnStatistics,
    MissingValue,
    NumericalDistribution,
    SamplerColumnStatistics,
    SeedDatasetColumnStatistics,
    ValidationColumnStatistics,
)
from data_designer.config.analysis.dataset_profiler import DatasetProfilerResults
from data_designer.config.config_builder import DataDesignerConfigBuilder
from data_designer.config.sampler_params import SamplerType, is_numerical_sampler_type

from .errors import ArtifactStorageError, DataDesignerProfilingError
from .parquet_rows import ParquetRows, read_json
from .storage import ArtifactStorage

PROFILES_VERSION = 1

_MISSING = MissingValue.CALCULATION_FAILED


def analyse(
    storage: ArtifactStorage, config_builder: DataDesignerConfigBuilder
) -> DatasetProfilerResults:
    """Statistics for the job's columns. Dropped and side columns are only named."""
    try:
        return _analyse(storage, config_builder)
    except (ArtifactStorageError, KeyError, ValueError, pa.ArrowException) as error:
        raise DataDesignerProfilingError(
            f"cannot analyse {storage.base_dataset_path}: {error}"
        ) from error


def _analyse(
    storage: ArtifactStorage, builder: DataDesignerConfigBuilder
) -> DatasetProfilerResults:
    metadata, rows = storage.read_metadata(), ParquetRows(storage.final_dataset_path)
    configs: dict[str, Any] = {config.name: config for config in builder.get_column_configs()}
    classes = {
        name: statistics_class
        for name, statistics_class in _statistics_classes(configs, metadata).items()
        if name in rows.names
    }
    # A Python processor may have left none of the job's columns, and an analysis needs one.
    classes = classes or dict.fromkeys(rows.names, GeneralColumnStatistics)

    statistics = []
    for name, statistics_class in classes.items():
        column = rows.read([name])[name]
        figures = _general_figures(column)
        if issubclass(statistics_class, LLMTextColumnStatistics):
            figures |= _token_figures(metadata["run"].get("column_tokens", {}).get(name, {}))
        elif statistics_class is SamplerColumnStatistics:
            figures |= _sampler_figures(column, SamplerType(configs[name].sampler_type))
        elif statistics_class is ValidationColumnStatistics:
            figures["num_valid_records"] = _count_valid(column)
        statistics.append(statistics_class(column_name=name, **figures))

    stored = list(rows.names)
    if any(storage.dropped_columns_dataset_path.glob("*.parquet")):
        stored += ParquetRows(storage.dropped_columns_dataset_path).names
    return DatasetProfilerResults(
        num_records=rows.count(),
        target_num_records=_target(metadata),
        column_statistics=statistics,
        side_effect_column_names=[name for name in stored if name not in classes],
        column_profiles=_read_profiles(storage),
    )


def _statistics_classes(
    configs: dict[str, Any], metadata: dict[str, Any]
) -> dict[str, type[GeneralColumnStatistics]]:
    """The builder's columns, then those of the seed, steps and Wasm plugins."""
    classes: dict[str, Any] = {
        name: DEFAULT_COLUMN_STATISTICS_MAP.get(config.column_type, GeneralColumnStatistics)
        for name, config in configs.items()
    }
    side_columns = {name for config in configs.values() for name in config.side_effect_columns}
    kinds = {
        column["field"]["name"]: column["column_type"]
        for column in metadata["columns"]
        if isinstance(column["destination"], str)
    }
    for name, kind in kinds.items():
        if kind == "seed-dataset":
            classes.setdefault(name, SeedDatasetColumnStatistics)
        elif name not in side_columns and kinds.get(name.rpartition("__")[0]) != kind:
            classes.setdefault(name, GeneralColumnStatistics)
    return classes


def _target(metadata: dict[str, Any]) -> int:
    """With steps, roots were asked for and not rows, so it is the rows plus what is lacking."""
    asked: int = metadata["target_num_records"]
    if not (funnel := metadata.get("funnel")):
        return asked
    lacking = metadata["num_lost_records"] + max(0, asked - funnel[0]["rows_in"])
    return int(metadata["actual_num_records"] + lacking)


def _general_figures(column: Any) -> dict[str, Any]:
    present = column.filter(~column.is_null(nan_is_null=True).to_numpy())
    try:
        distinct = len(present.unique())
    except pa.ArrowNotImplementedError:
        # Arrow cannot compare nested values, and their hashes take little memory.
        parts = (present.slice(start, 1000).to_pylist() for start in range(0, len(present), 1000))
        distinct = len({hash(repr(value)) for part in parts for value in part})
    return {
        "num_records": len(column),
        "num_null": len(column) - len(present),
        "num_unique": distinct,
        "pyarrow_dtype": str(column.type),
        "simple_dtype": _simple_type(column.type),
    }


def _simple_type(arrow_type: Any) -> str:
    types = pa.types
    if types.is_list(arrow_type) or types.is_large_list(arrow_type):
        return f"list[{_simple_type(arrow_type.value_type)}]"
    tests = {
        "dict": types.is_struct,
        "int": types.is_integer,
        "float": types.is_floating,
        "string": lambda it: types.is_string(it) or types.is_large_string(it),
        "timestamp": types.is_timestamp,
        "time": types.is_time,
        "date": types.is_date,
    }
    return next((name for name, test in tests.items() if test(arrow_type)), str(arrow_type))


def _token_figures(tokens: dict[str, Any]) -> dict[str, Any]:
    """One reply has no deviation, but the report fails on a median that lacks one."""
    return {
        f"{side}_tokens_{figure}": (tokens[side].get(figure) or 0.0)
        if tokens.get(side)
        else _MISSING
        for side in ("input", "output")
        for figure in ("mean", "median", "stddev")
    }


def _sampler_figures(column: Any, sampler_type: SamplerType) -> dict[str, Any]:
    kind = ColumnDistributionType.OTHER
    distribution: object = None
    series = column.to_pandas(types_mapper=pd.ArrowDtype)
    try:
        if sampler_type in (SamplerType.CATEGORY, SamplerType.SUBCATEGORY):
            kind = ColumnDistributionType.CATEGORICAL
            distribution = CategoricalDistribution.from_series(series)
        elif is_numerical_sampler_type(sampler_type):
            kind = ColumnDistributionType.NUMERICAL
            distribution = NumericalDistribution.from_series(series)
    except (IndexError, NotImplementedError, TypeError, ValueError):
        # There are too few rows, or `convert_to` made text of the numbers.
        kind, distribution = ColumnDistributionType.UNKNOWN, _MISSING
    return {"sampler_type": sampler_type, "distribution_type": kind, "distribution": distribution}


def _count_valid(column: Any) -> int | MissingValue:
    if not pa.types.is_struct(column.type) or "is_valid" not in column.type.names:
        return _MISSING
    verdicts = column.flatten()[column.type.get_field_index("is_valid")]
    return int(verdicts.to_pylist().count(True))


def _read_profiles(storage: ArtifactStorage) -> list[JudgeScoreProfilerResults] | None:
    path = storage.base_dataset_path / "profiles.json"
    if not path.exists():
        return None
    stored = read_json(path)
    if stored.get("format_version") != PROFILES_VERSION:
        raise ArtifactStorageError(
            f"{path} has format version {stored.get('format_version')}, "
            f"and this release reads {PROFILES_VERSION}; upgrade warpline"
        )
    return list(map(JudgeScoreProfilerResults.model_validate, stored["column_profiles"])) or None
