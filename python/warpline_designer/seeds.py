"""Writes the tables that only Python can read as Parquet, for the engine."""

import copy
import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from data_designer.config.seed import IndexRange, PartitionBlock, SamplingStrategy, SeedConfig
from data_designer.engine.resources import seed_reader
from data_designer.engine.resources.seed_reader import SeedReaderError
from data_designer.plugins.plugin import PluginType
from data_designer.plugins.registry import PluginRegistry

_BATCH_ROWS = 1024
_ENGINE_READERS = {
    "agent_rollout": "AgentRolloutSeedReader",
    "directory": "DirectorySeedReader",
    "file_contents": "FileContentsSeedReader",
    "hf": "HuggingFaceSeedReader",
    "local": "LocalFileSeedReader",
}

logger = logging.getLogger("data_designer.warpline")


def write_seed(
    seed_config: SeedConfig, readers: Sequence[Any] | None, secret_resolver: Any, file: Path
) -> dict[str, Any] | None:
    """Writes the selected records, and gives the job's `seed_config` without its `source`.

    Gives `None`, and writes nothing, if the engine reads this source itself.
    """
    source = seed_config.source
    reader = _choose_reader(source.seed_type, readers or [])
    if reader is None:
        return None
    seed = f"the seed `{source.seed_type}`"
    try:
        reader.attach(source, secret_resolver)
        selected = _selected_range(seed_config.selection_strategy, reader)
        batches = reader.create_batch_reader(
            batch_size=_BATCH_ROWS, index_range=selected, shuffle=False
        )
        _write_tables(_read_tables(batches), file)
    except SeedReaderError as error:
        raise type(error)(f"{seed}: {error}") from error
    except Exception as error:
        if source.seed_type == "df":
            _check_frame(source.df)
        raise SeedReaderError(
            f"{seed}: `{type(reader).__name__}` failed with {type(error).__name__}: {error}"
        ) from error
    return {"sampling_strategy": SamplingStrategy(seed_config.sampling_strategy).value}


def write_personas(person_reader: Any, locales: Iterable[str], folder: Path) -> None:
    """Copies each locale's people to where the `person` sampler looks in a folder of assets."""
    for locale in locales:
        try:
            connection = person_reader.create_duckdb_connection()
            people = connection.query(f"FROM '{person_reader.get_dataset_uri(locale)}'")
            batches = people.to_arrow_reader(_BATCH_ROWS)
            _write_tables(_read_tables(batches), folder / "datasets" / f"{locale}.parquet")
        except Exception as error:
            raise SeedReaderError(
                f"the person reader `{type(person_reader).__name__}` cannot read the locale "
                f"`{locale}`: {error}"
            ) from error


def _choose_reader(seed_type: str, readers: Sequence[Any]) -> Any:
    given = [reader for reader in readers if reader.get_seed_type() == seed_type]
    if len(given) > 1:
        raise SeedReaderError(
            f"`seed_readers` has {len(given)} readers of the seed type `{seed_type}`; keep one"
        )
    if given:
        # A copy, since attaching a source changes a reader.
        return None if _is_engines_own(given[0], seed_type) else copy.copy(given[0])
    if seed_type in _ENGINE_READERS:
        return None
    if seed_type == "df":
        return seed_reader.DataFrameSeedReader()
    for plugin in PluginRegistry().get_plugins(PluginType.SEED_READER):
        if plugin.name == seed_type:
            return plugin.impl_cls()
    raise SeedReaderError(
        f"nothing reads the seed type `{seed_type}`; install its plugin, "
        "or pass its reader in `seed_readers`"
    )


def _is_engines_own(reader: Any, seed_type: str) -> bool:
    """Whether it is a built-in reader, on the local disk, whose work the engine does."""
    local = seed_reader.LocalFileSystemProvider
    return (
        seed_type in _ENGINE_READERS
        and type(reader) is getattr(seed_reader, _ENGINE_READERS[seed_type])
        and type(getattr(reader, "_fs_provider", local())) is local
    )


def _selected_range(selection: IndexRange | PartitionBlock | None, reader: Any) -> Any:
    if selection is None:
        return None
    size = reader.get_seed_dataset_size()
    if isinstance(selection, IndexRange):
        if selection.end < size:
            return selection
    elif selection.num_partitions <= size:
        return selection.to_index_range(size)
    raise SeedReaderError(f"it has {size} rows, too few for {selection}; select fewer")


def _read_tables(batches: Any) -> Iterator[pa.Table]:
    while True:
        try:
            batch = batches.read_next_batch()
        except StopIteration:
            return
        if isinstance(batch, pa.RecordBatch | pa.Table):
            columns = zip(batch.schema.names, batch.columns, strict=True)
        else:
            columns = batch.to_pandas().items()
        if table := pa.table({str(name): _to_arrow(name, cells) for name, cells in columns}):
            yield table


def _to_arrow(name: object, cells: Any) -> Any:
    try:
        array = pa.array(cells) if isinstance(cells, pd.Series) else cells
    except (pa.ArrowException, OverflowError) as error:
        raise SeedReaderError(
            f"the column `{name}` has values of no one type ({error}); convert them, as with `str`"
        ) from error
    # pandas takes a batch of nothing but gaps for floats or text, which other batches may not be.
    if isinstance(cells, pd.Series) and array.null_count == len(array):
        return pa.nulls(len(array))
    if pa.types.is_dictionary(array.type):
        return array.cast(array.type.value_type)
    # DuckDB gives the machine's zone, which would make the file differ between machines.
    if pa.types.is_timestamp(array.type) and array.type.tz:
        return array.cast(pa.timestamp(array.type.unit, "UTC"))
    return array


def _write_tables(tables: Iterable[pa.Table], file: Path) -> None:
    """Batches wait on the disk, since a later one may widen a column's type."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=file.parent) as waiting:
        schema, sizes = pa.schema([]), []
        for table in tables:
            schema = _widen(schema, table.schema)
            start = waiting.tell()
            with pa.ipc.new_stream(waiting, table.schema) as stream:
                stream.write_table(table)
            sizes.append(waiting.tell() - start)
        if not sizes:
            raise SeedReaderError("it has no records; give it at least one")
        for field in schema:
            _check_field(field)

        waiting.seek(0)
        with pq.ParquetWriter(file, schema) as writer:
            for size in sizes:
                both = [schema.empty_table(), pa.ipc.open_stream(waiting.read(size)).read_all()]
                writer.write_table(pa.concat_tables(both, promote_options="permissive"))


def _widen(known: pa.Schema, new: pa.Schema) -> pa.Schema:
    try:
        return pa.unify_schemas([known, new], promote_options="permissive")
    except pa.ArrowException as error:
        # Arrow's message names the column.
        raise SeedReaderError(
            f"a column changes its type ({error}); convert its values, as with `str`"
        ) from error


def _check_field(field: pa.Field) -> None:
    try:
        pq.ParquetWriter(pa.BufferOutputStream(), pa.schema([field])).close()
    except pa.ArrowException as error:
        raise SeedReaderError(
            f"Parquet cannot hold the column `{field.name}`, which DuckDB reads as {field.type}; "
            "convert its values, as with `.astype(str)`"
        ) from error
    if pa.types.is_timestamp(field.type) and field.type.tz:
        logger.warning(
            f"The seed's column `{field.name}` has a time zone, so it becomes ISO 8601 text in "
            "UTC. To keep timestamps, remove the zone with `.dt.tz_localize(None)`."
        )


def _check_frame(frame: pd.DataFrame) -> None:
    """Finds the column that DuckDB refused, which its own message does not name."""
    import duckdb

    if frame.empty:
        raise SeedReaderError("the seed `df`: it has no records; give it at least one")
    for place, name in enumerate(frame.columns):
        try:
            duckdb.connect().from_df(frame.iloc[:, [place]]).to_arrow_table()
        except Exception as error:
            raise SeedReaderError(
                f"the seed `df`: cannot read the column `{name}`, of the type "
                f"{frame.dtypes.iloc[place]} ({error}); convert it, as with `.astype(str)`"
            ) from error
