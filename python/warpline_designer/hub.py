"""Uploads a dataset to the Hugging Face Hub."""

from __future__ import annotations

import json
import re
from pathlib import Path

from data_designer.errors import DataDesignerError

from . import hub_files
from .errors import ArtifactStorageError
from .hub_card import write_card
from .parquet_rows import METADATA, ParquetRows
from .storage import ArtifactStorage

_BATCH_FILE = re.compile(r"([^/]+)/batch_\d+\.parquet")
_FIXES = {
    401: "pass `token`, set HF_TOKEN, or run `hf auth login`",
    403: "use a token that may write there, or a repository of your own",
}


class HuggingFaceHubClientUploadError(DataDesignerError):
    """A dataset could not be uploaded."""


def push_to_hub(
    dataset_path: Path | str,
    repo_id: str,
    description: str,
    *,
    token: str | None = None,
    private: bool = False,
    tags: list[str] | None = None,
) -> str:
    """Uploads the dataset in this folder, and returns its address."""
    client = HuggingFaceHubClient(token)
    return client.upload_dataset(repo_id, dataset_path, description, private=private, tags=tags)


class HuggingFaceHubClient:
    """A client of the Hub at `HF_ENDPOINT`. Without a token it uses the one that you stored."""

    push_to_hub_from_folder = staticmethod(push_to_hub)

    def __init__(self, token: str | None = None) -> None:
        try:
            from huggingface_hub import HfApi
        except ImportError as error:
            raise HuggingFaceHubClientUploadError(
                "an upload needs the package `huggingface_hub`; run `pip install huggingface_hub`"
            ) from error
        self.has_token = token is not None
        self._api = HfApi(token=token)

    def upload_dataset(
        self,
        repo_id: str,
        base_dataset_path: Path | str,
        description: str,
        *,
        private: bool = False,
        tags: list[str] | None = None,
    ) -> str:
        """Uploads the rows, images, processors' files, job and a card, and returns the address.

        It is one commit, so that a failure leaves no mix of two versions.
        """
        folder = Path(base_dataset_path)
        try:
            if not re.fullmatch(r"[\w.-]+/[\w.-]+", repo_id):
                raise ValueError("that is no repository's name; write it as `OWNER/NAME`")
            files = _gather(folder, repo_id, description, tags or [])
            self._commit(repo_id, files, private)
        # `huggingface_hub` raises the errors of whichever HTTP library its release uses.
        except Exception as error:
            status = getattr(getattr(error, "response", None), "status_code", 0)
            fix = f"; {_FIXES[status]}" if status in _FIXES else ""
            raise HuggingFaceHubClientUploadError(
                f"cannot upload {folder} to {repo_id!r}: {error}{fix}"
            ) from error
        return f"{self._api.endpoint}/datasets/{repo_id}"

    def _commit(self, repo_id: str, files: dict[str, Path | bytes], private: bool) -> None:
        from huggingface_hub import CommitOperationAdd, CommitOperationDelete

        self._api.create_repo(repo_id, repo_type="dataset", private=private, exist_ok=True)
        if private and not self._api.dataset_info(repo_id).private:
            raise ValueError(
                "it exists and is public, and you asked for a private one; "
                "make it private on the Hub, or choose another name"
            )
        # The further batches of an earlier, longer upload would be read as rows of this one.
        folders = {name.partition("/")[0] for name in files}
        stale = [
            name
            for name in self._api.list_repo_files(repo_id, repo_type="dataset")
            if name not in files and (batch := _BATCH_FILE.fullmatch(name)) and batch[1] in folders
        ]
        self._api.create_commit(
            repo_id,
            [
                *(CommitOperationDelete(name) for name in stale),
                *(CommitOperationAdd(name, content) for name, content in files.items()),
            ],
            repo_type="dataset",
            commit_message="Upload the dataset with warpline",
        )


def _gather(
    folder: Path, repo_id: str, description: str, tags: list[str]
) -> dict[str, Path | bytes]:
    """All that is uploaded, by its path in the repository."""
    storage = ArtifactStorage(folder.parent, folder.name)
    rows = ParquetRows(storage.final_dataset_path)
    files = hub_files.list_files(storage, rows)
    metadata = hub_files.public_metadata(storage, rows, list(files))
    if metadata["actual_num_records"] == 0:
        raise ArtifactStorageError("it has no rows; resume its run, or loosen its steps")
    subsets = [name.partition("/")[0] for name in files if name.endswith(".parquet")]
    card = write_card(
        repo_id=repo_id,
        description=description,
        tags=tags,
        subsets=list(dict.fromkeys(subsets)),
        column_types={field.name: str(field.type) for field in rows.stored_fields(rows.names)},
        metadata=metadata,
    )
    documents = {METADATA: metadata, hub_files.JOB: hub_files.public_job(storage)}
    return {
        **files,
        **{name: json.dumps(it, indent=2).encode() for name, it in documents.items() if it},
        "README.md": card.encode(),
    }
