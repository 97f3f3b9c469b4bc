"""What of a dataset's folder may be published. All else stays on this machine."""

from __future__ import annotations

from pathlib import Path, PurePath
from typing import Any

from .errors import ArtifactStorageError
from .parquet_rows import ParquetRows, read_json
from .storage import ArtifactStorage

DATA = "data"
IMAGES = "images"
JOB = "builder_config.json"

# Left out are `dropped_rows` and `stop_reason`, which quote errors, and any key of a later release.
_PUBLIC_KEYS = {
    "buffer_size",
    "config_hash",
    "date",
    "drop_reasons",
    "format_version",
    "funnel",
    "job_num_records",
    "num_lost_records",
    "seed",
    "shard",
    "status",
    "target_num_records",
}
_PUBLIC_RUN_KEYS = {"column_tokens", "model_usage"}


def list_files(storage: ArtifactStorage, rows: ParquetRows) -> dict[str, Path]:
    """The rows, images and processors' files, by their paths in the repository."""
    files = {f"{DATA}/{file.name}": file for file in rows.files}
    files |= _files_under(storage.base_dataset_path / IMAGES, IMAGES)
    for name in storage.list_processor_names():
        path = storage.get_processor_path(name)
        if name in (DATA, IMAGES):
            raise ArtifactStorageError(
                f"{path} would be mixed with the repository's own `{name}`; rename the processor"
            )
        files |= _files_under(path, name) if path.is_dir() else {f"{name}/{path.name}": path}
    return files


def _files_under(folder: Path, name_in_repo: str) -> dict[str, Path]:
    """Hidden files and links are not the run's, and a link could lead to any file."""
    found = {path.relative_to(folder): path for path in sorted(folder.rglob("*"))}
    return {
        f"{name_in_repo}/{relative.as_posix()}": path
        for relative, path in found.items()
        if path.is_file()
        and not path.is_symlink()
        and not any(part.startswith(".") for part in relative.parts)
    }


def public_metadata(
    storage: ArtifactStorage, rows: ParquetRows, files: list[str]
) -> dict[str, Any]:
    stored = storage.read_metadata()
    public = {key: value for key, value in stored.items() if key in _PUBLIC_KEYS}
    public["actual_num_records"] = rows.count()
    public["run"] = {
        key: it for key, it in stored.get("run", {}).items() if key in _PUBLIC_RUN_KEYS
    }
    # Statistics quote values, which a processor that rewrote the rows may have meant to remove.
    if rows.metadata is not None:
        public["columns"] = rows.metadata["columns"]
        public["column_statistics"] = [
            column for column in stored["column_statistics"] if column["column_name"] in rows.names
        ]
    by_folder: dict[str, list[str]] = {}
    for file in files:
        by_folder.setdefault(file.partition("/")[0], []).append(file)
    by_folder.pop(IMAGES, None)
    public["file_paths"] = {DATA: by_folder.pop(DATA)}
    if by_folder:
        public["file_paths"]["processor-files"] = by_folder
    return public


def public_job(storage: ArtifactStorage) -> dict[str, Any] | None:
    """The stored job, which has no secrets, with only the last name of each of its own paths."""
    path = storage.base_dataset_path / JOB
    if not path.exists():
        return None
    stored = read_json(path)
    job = stored.get("data_designer", {})
    for section in {"seed_config", "plugins"} & set(job):
        job[section] = _without_folders(job[section])
    return stored


def _without_folders(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_folders(item) for key, item in value.items() if key != "token"}
    if isinstance(value, list):
        return [_without_folders(item) for item in value]
    is_machine_path = isinstance(value, str) and value.startswith(("/", "~"))
    return PurePath(value).name if is_machine_path else value
