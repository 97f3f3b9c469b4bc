"""The Parquet files that Python's seed readers and person readers leave for the engine."""

import data_designer.config as dd
import duckdb
import fsspec
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from data_designer.config.seed import SeedConfig

from warpline_designer.seeds import write_personas, write_seed
from warpline_designer.stand_ins import seed_readers as readers
from warpline_designer.stand_ins.person_reader import PersonReader
from warpline_designer.stand_ins.seed_readers import SeedReaderError


@pytest.fixture
def write(tmp_path):
    def records(source, *given, **strategies):
        if isinstance(source, pd.DataFrame):
            source = dd.DataFrameSeedSource(df=source)
        file = tmp_path / "seed.parquet"
        write_seed(SeedConfig(source=source, **strategies), given, None, file)
        return pq.read_table(file).to_pydict()

    return records


@pytest.fixture
def notes(tmp_path):
    (tmp_path / "notes").mkdir()
    for name in "ab":
        (tmp_path / "notes" / f"{name}.txt").write_text(name * 2)
    return dd.FileContentsSeedSource(path=str(tmp_path / "notes"))


def reader_of(manifest, hydrate=lambda row: row, columns=None):
    class Rows(readers.FileContentsSeedReader):
        output_columns = columns

        def build_manifest(self, *, context):
            return manifest

        def hydrate_row(self, *, manifest_row, context):
            return hydrate(manifest_row)

    return Rows()


@pytest.mark.parametrize("given", [None, [readers.FileContentsSeedReader()]])
def test_the_engine_reads_its_own_sources(given, notes, tmp_path):
    assert write_seed(SeedConfig(source=notes), given, None, tmp_path / "seed.parquet") is None
    assert not (tmp_path / "seed.parquet").exists()


def test_the_same_records_give_the_same_file_and_leave_shuffling_to_the_engine(tmp_path):
    files = [tmp_path / "first.parquet", tmp_path / "second.parquet"]
    for file in files:
        seed = SeedConfig(
            source=dd.DataFrameSeedSource(df=pd.DataFrame({"n": range(300_000)})),
            sampling_strategy="shuffle",
            selection_strategy=dd.PartitionBlock(index=1, num_partitions=2),
        )
        assert write_seed(seed, None, None, file) == {"sampling_strategy": "shuffle"}

    assert files[0].read_bytes() == files[1].read_bytes()
    assert pq.read_table(files[0])["n"].to_pylist() == list(range(150_000, 300_000))


def test_an_untidy_frame_gives_data_designers_values(write):
    frame = pd.DataFrame(
        {
            "gaps": [1.5, np.nan],
            "counts": pd.array([pd.NA, 2], dtype="Int64"),
            "mixed": [1, "x"],
            "kinds": pd.Categorical(["a", None]),
            7: [True, False],
        },
        index=["left", "out"],
    )

    assert write(frame) == {
        "gaps": [1.5, None],
        "counts": [None, 2],
        "mixed": ["1", "x"],
        "kinds": ["a", None],
        "7": [True, False],
    }


def test_a_time_zone_becomes_utc_with_a_warning(write, caplog):
    (time,) = write(pd.DataFrame({"at": [pd.Timestamp("2025-01-01", tz="Asia/Tokyo")]}))["at"]

    assert time.isoformat() == "2024-12-31T15:00:00+00:00"
    assert "column `at` has a time zone" in caplog.text


@pytest.mark.parametrize(
    "cells", [[1j], pd.period_range("2025", periods=1), pd.to_timedelta([1], "s"), pd.cut([1], 1)]
)
def test_a_column_that_cannot_be_stored_is_named(cells, write):
    with pytest.raises(SeedReaderError, match=r"the seed `df`.*the column `odd`.*convert"):
        write(pd.DataFrame({"fine": [1], "odd": cells}))


@pytest.mark.parametrize("frame", [pd.DataFrame(), pd.DataFrame({"a": []})])
def test_an_empty_frame_is_refused(frame, write):
    with pytest.raises(SeedReaderError, match="no records"):
        write(frame)


@pytest.mark.parametrize(
    "selection", [dd.IndexRange(start=0, end=2), dd.PartitionBlock(num_partitions=3)]
)
def test_a_selection_past_the_end_is_refused(selection, write):
    with pytest.raises(SeedReaderError, match="it has 2 rows"):
        write(pd.DataFrame({"a": [1, 2]}), selection_strategy=selection)


def test_only_the_selected_rows_of_a_manifest_are_hydrated(write, notes):
    reader = reader_of([{"n": 0}, {"n": 1}, {"n": 2}], lambda row: [{"n": 2 // row["n"]}] * 2)

    selection = dd.IndexRange(start=1, end=2)
    assert write(notes, reader, selection_strategy=selection) == {"n": [2, 2, 1, 1]}
    with pytest.raises(SeedReaderError, match="`Rows` failed with ZeroDivisionError"):
        write(notes, reader)


def test_a_late_batch_widens_the_types(write, notes):
    early = {"size": 1, "note": None, "parts": {"a": 1}}
    late = {"size": 0.5, "note": "text", "parts": {"b": "x"}}
    manifest = [{"n": n} for n in range(1025)]

    reader = reader_of(manifest, lambda row: late if row["n"] == 1024 else early, list(early))

    assert {name: cells[-2:] for name, cells in write(notes, reader).items()} == {
        "size": [1.0, 0.5],
        "note": [None, "text"],
        "parts": [{"a": 1, "b": None}, {"a": None, "b": "x"}],
    }


@pytest.mark.parametrize(
    ("hydrate", "message"),
    [
        (lambda row: {"n": row["n"] or "zero"}, "the column `n` has values of no one type"),
        (lambda row: {"n": "last" if row["n"] == 1024 else 1}, "changes its type.* n "),
        (lambda row: {"m": 1}, r"gave the columns \['m'\].*`output_columns`"),
        (lambda row: None, "gave a NoneType"),
        (lambda row: [], "no records"),
    ],
)
def test_a_readers_bad_records_are_explained(hydrate, message, write, notes):
    with pytest.raises(SeedReaderError, match=message):
        write(notes, reader_of([{"n": n} for n in range(1025)], hydrate))


def test_a_built_in_reader_on_another_file_system_is_used(write, notes, tmp_path):
    class InMemory(readers.LocalFileSystemProvider):
        def create_context(self, *, runtime_path):
            files = fsspec.filesystem("dir", path=f"/{tmp_path.name}", target_protocol="memory")
            files.pipe_file("z.txt", b"remote")
            return readers.SeedReaderFileSystemContext(files, tmp_path)

    assert write(notes, readers.FileContentsSeedReader(InMemory()))["content"] == ["remote"]


def test_two_readers_of_one_type_are_refused(write, notes):
    with pytest.raises(SeedReaderError, match="2 readers of the seed type `file_contents`"):
        write(notes, reader_of([]), reader_of([]))


def test_a_person_readers_tables_are_copied_by_locale(tmp_path):
    class People(PersonReader):
        def create_duckdb_connection(self):
            return duckdb.connect().execute("CREATE TABLE en_US AS SELECT 'Ada' AS first_name")

        def get_dataset_uri(self, locale):
            return locale

    write_personas(People(), ["en_US"], tmp_path)

    assert pq.read_table(tmp_path / "datasets/en_US.parquet").to_pylist() == [{"first_name": "Ada"}]
    with pytest.raises(SeedReaderError, match="`People` cannot read the locale `ja_JP`"):
        write_personas(People(), ["ja_JP"], tmp_path)
