"""Writes rows as one JSON Lines, CSV or Parquet file."""

from __future__ import annotations

import base64
import csv
import json
import math
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args

from data_designer.config.errors import InvalidFileFormatError

from .binary import find_binary
from .errors import ArtifactStorageError
from .parquet_rows import BATCHES, METADATA, ParquetRows

ExportFormat = Literal["jsonl", "csv", "parquet"]
SUPPORTED_EXPORT_FORMATS: tuple[str, ...] = get_args(ExportFormat)

_EXIT_UNFINISHED = 3


def export_rows(source: Path, path: Path | str, format: ExportFormat | None) -> Path:
    """Streams the Parquet at `source` into `path`, which appears whole or not at all."""
    path = Path(path)
    extension = format or path.suffix.removeprefix(".").lower()
    if extension not in SUPPORTED_EXPORT_FORMATS:
        raise InvalidFileFormatError(
            f"cannot export {path} as {extension!r}; "
            f"end its name with, or pass as `format`, one of {', '.join(SUPPORTED_EXPORT_FORMATS)}"
        )
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot export {path}: its folder is missing; create it first")
    rows, target = ParquetRows(source), path.resolve()
    with tempfile.TemporaryDirectory(prefix=".export-", dir=target.parent) as scratch:
        draft = Path(scratch, f"rows.{extension}")
        if extension == "parquet":
            _write_parquet(rows, draft)
        elif rows.metadata is not None and source.is_dir():
            _run_engine(source, rows.metadata, draft)
        elif extension == "csv":
            _write_csv(rows, draft)
        else:
            _write_jsonl(rows, draft)
        draft.replace(target)
    return path


def _run_engine(source: Path, metadata: dict[str, Any], draft: Path) -> None:
    """Runs `warpline export` on a dataset of these rows alone, laid out in the draft's folder.

    On the real one it would also export each processor, and change the format of `exports/`.
    """
    columns = [column | {"destination": "dataset"} for column in metadata["columns"]]
    alone = metadata | {"dataset_name": draft.stem, "columns": columns}
    (draft.parent / METADATA).write_text(json.dumps(alone), encoding="utf-8")
    (draft.parent / BATCHES).symlink_to(source.absolute())
    ended = subprocess.run(
        [find_binary(), "export", draft.parent, "-f", draft.suffix[1:]],
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    if ended.returncode not in (0, _EXIT_UNFINISHED):
        cause = ended.stderr.strip().replace(str(draft.parent / BATCHES), str(source))
        raise ArtifactStorageError(f"cannot export {source}: {cause}")


def _write_parquet(rows: ParquetRows, draft: Path) -> None:
    """The engine's Parquet would keep JSON text where `load_dataset` has values."""
    import pyarrow.parquet as pq

    tables = rows.read_by_file()
    first = next(tables)
    with pq.ParquetWriter(draft, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _write_jsonl(rows: ParquetRows, draft: Path) -> None:
    with draft.open("w", encoding="utf-8") as file:
        file.writelines(f"{_json(record)}\n" for record in _records(rows))


def _write_csv(rows: ParquetRows, draft: Path) -> None:
    with draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_csv_cell, rows.names))
        writer.writerows(map(_csv_cell, record.values()) for record in _records(rows))


def _records(rows: ParquetRows) -> Iterator[dict[str, Any]]:
    for table in rows.read_by_file():
        for batch in table.to_batches(max_chunksize=1000):
            yield from map(_plain, batch.to_pylist())


def _plain(value: Any) -> Any:
    """The value in the types that JSON has."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if value is None or isinstance(value, str | int):
        return value
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _csv_cell(value: Any) -> Any:
    if isinstance(value, dict | list):
        return _json(value)
    return f"'{value}" if isinstance(value, str) and _is_formula(value) else value


# The engine's rule, from host/store/src/export/formula.rs. A test holds the two together.
_START = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ufeff]*")
_NUMBER_OR_RULE = re.compile(
    r"[+-] ?[$€£]?[0-9.,]*[0-9]\.?([eE][+-]?[0-9]+)? ?[%€]?"
    r"|\+[0-9 ()./-]+( ?(x|ext\.?) ?[0-9]+)?"
    r"|[ +-]+"
)
_WORD = re.compile(r"\W[^\W\d_]+($|[^\w$])")
_ACTION = re.compile(
    r"[A-Za-z0-9_.]\("
    r"|(?ai:\b(call|dde|filterxml|hyperlink|image|import[a-z]+|rtd|webservice)\s+\()"
    r"|\A[^|]*\|(?s:.*)!"
    r"|![A-Za-z0-9_$']"
)


def _is_formula(text: str) -> bool:
    """Whether a spreadsheet would run it. Numbers, phone numbers and plain bullets are safe."""
    text = _START.sub("", text, count=1).rstrip()
    if text.startswith(("+", "-", "\uff0b", "\uff0d")):
        is_bullet = _WORD.search(text) and not _ACTION.search(text)
        return not (is_bullet or _NUMBER_OR_RULE.fullmatch(text))
    return text.startswith(("=", "@", "\uff1d", "\uff20"))
