"""Makes room in a workflow stage's folder, and removes only what the workflow wrote there."""

from __future__ import annotations

import json
import logging
import os
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from .errors import ArtifactStorageError
from .parquet_rows import BATCHES, METADATA, UNPROCESSED_BATCHES, ParquetRows, read_json

logger = logging.getLogger(__name__)

OUTPUT_PROCESSORS = "output-processors"

_BATCH_FILE = re.compile(
    r"((dropped-columns-|unprocessed-)?parquet-files|processors-files/[^/]+)/batch_\d+\.parquet"
)
# The layout of docs/reference/artifacts.md. A file that is missing here is kept, never lost.
_ENGINE_FILE = re.compile(
    rf"({OUTPUT_PROCESSORS}/)?("
    r"(metadata|builder_config|telemetry|capacity_plan|profiles)\.json"
    r"|(dropped_rows|filtered_rows|events)\.jsonl"
    r"|(journal(\.damaged)?|outbox)\.sqlite(-wal|-shm|-journal)?"
    rf"|{_BATCH_FILE.pattern}"
    r"|(tmp-partial-parquet-files|images/[^/]+)/.+"
    r"|exports/(\.[^/]+\.receipt|[^/]+/(README\.md|\w+\.(parquet|jsonl|csv)))"
    r")"
)


def other_files(folder: Path) -> set[str]:
    """The files that the engine did not write, or that were changed since, by relative path."""
    return {
        name
        for name in _files(folder)
        if not _ENGINE_FILE.fullmatch(name) or _was_changed(folder / name)
    }


def _was_changed(file: Path) -> bool:
    """It tells for those that people edit in place: a dataset's rows, and an export."""
    parent = file.parent
    if parent.name == BATCHES and not parent.with_name(UNPROCESSED_BATCHES).exists():
        with suppress(ArtifactStorageError):
            return not ParquetRows(file).has_engine_footers
    receipt = parent.with_name(f".{parent.name}.receipt")
    return receipt.exists() and file.lstat().st_mtime_ns > receipt.stat().st_mtime_ns


def remove_files(folder: Path, names: Collection[str]) -> None:
    """Removes those of these files that are in the folder, and the subfolders that this empties."""
    for name in _files(folder).intersection(names):
        (folder / name).unlink()
        for parent in Path(name).parents[:-1]:
            with suppress(OSError):
                (folder / parent).rmdir()


def prepare(folder: Path, num_records: int, *, keep_answers: bool) -> None:
    """Leaves the folder such that `create(resume=IF_POSSIBLE)` writes these rows under its name."""
    if not os.path.lexists(folder):
        return
    metadata = _read_own_metadata(folder)
    if metadata is not None or (folder / "journal.sqlite").exists():
        if keep_answers:
            if metadata is not None and metadata["target_num_records"] > num_records:
                _give_up_rows(folder, metadata)
            return
        remove_files(folder, _files(folder) - other_files(folder))
        for subfolder, _, _ in list(os.walk(folder, topdown=False))[:-1]:
            with suppress(OSError):
                os.rmdir(subfolder)
    if not folder.is_dir() or any(folder.iterdir()):
        _set_aside(folder)


def _give_up_rows(folder: Path, metadata: dict[str, Any]) -> None:
    """Makes it a run that has answers and no rows yet, which the engine continues to any size."""
    draft = folder / f".{METADATA}.partial"
    draft.write_text(json.dumps(metadata | {"status": "running"}), encoding="utf-8")
    draft.replace(folder / METADATA)
    remove_files(folder, list(filter(_BATCH_FILE.fullmatch, _files(folder) - other_files(folder))))


def _files(folder: Path) -> set[str]:
    """It follows no link to a subfolder, so nothing outside is found."""
    return {
        Path(parent, name).relative_to(folder).as_posix()
        for parent, _, names in os.walk(folder)
        for name in names
    }


def _read_own_metadata(folder: Path) -> dict[str, Any] | None:
    """None unless the folder is a dataset of warpline's."""
    try:
        metadata = read_json(folder / METADATA)
    except ArtifactStorageError:
        return None
    return metadata if {"format_version", "target_num_records"} <= set(metadata) else None


def _set_aside(folder: Path) -> None:
    names = (folder.with_name(f"{folder.name}.old-{number}") for number in count(1))
    free = next(name for name in names if not os.path.lexists(name))
    folder.rename(free)
    logger.warning(
        "%s held files that the workflow did not write; they are now in %s", folder, free
    )
