"""One stage of a workflow, as it was composed."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_designer.config.seed import IndexRange, PartitionBlock, SamplingStrategy
from data_designer.config.version import get_library_version

from .errors import DataDesignerWorkflowError
from .job_fingerprint import job_fingerprint

if TYPE_CHECKING:
    from data_designer.config.config_builder import DataDesignerConfigBuilder

OnSuccessCallback = Callable[[Path], Path | str]


def check_folder_name(name: str, what: str) -> None:
    if name in ("", ".", "..") or re.search(r'[<>:"/\\|?*\x00-\x1f]', name):
        raise DataDesignerWorkflowError(
            f"{name!r} cannot name {what}, since the name becomes a folder's; "
            'choose one without any of < > : " / \\ | ? *'
        )


@dataclass(frozen=True)
class Stage:
    index: int
    name: str
    upstream_name: str | None
    builder: DataDesignerConfigBuilder
    num_records: int | None
    on_success: OnSuccessCallback | None
    on_success_version: str | None
    # Data Designer types its builder without the processors of plugins.
    output_processors: list[Any]
    output: str
    allow_empty: bool
    sampling_strategy: SamplingStrategy
    selection_strategy: IndexRange | PartitionBlock | None

    def __post_init__(self) -> None:
        check_folder_name(self.name, "a stage")
        processors = [*self.builder.get_processor_configs(), *self.output_processors]
        names = [processor.name for processor in processors]
        outputs = ["final", *(f"processor:{name}" for name in names)]
        rules = {
            "`num_records` must be an integer of at least 1": self.num_records is None
            or (type(self.num_records) is int and self.num_records >= 1),
            "`on_success` must be a function": self.on_success is None or callable(self.on_success),
            "`on_success_version` must be a string": isinstance(
                self.on_success_version, str | None
            ),
            "`allow_empty` must be True or False": isinstance(self.allow_empty, bool),
            "`sampling_strategy` must be a SamplingStrategy": isinstance(
                self.sampling_strategy, SamplingStrategy
            ),
            "`selection_strategy` must be an IndexRange or a PartitionBlock": isinstance(
                self.selection_strategy, IndexRange | PartitionBlock | None
            ),
            f"its processors must have distinct names, not {names}": len(set(names)) == len(names),
            f"`output` must be one of {outputs}, not {self.output!r}": self.output in outputs,
        }
        for rule, holds in rules.items():
            if not holds:
                raise DataDesignerWorkflowError(f"cannot add stage {self.name!r}: {rule}")

    @property
    def folder_name(self) -> str:
        return f"stage-{self.index}-{self.name}"

    def describe(self) -> dict[str, Any]:
        """The keys of its metadata that do not depend on a run."""
        selection = self.selection_strategy
        return {
            "index": self.index,
            "name": self.name,
            "stage_dir": self.folder_name,
            "depends_on": [] if self.upstream_name is None else [self.upstream_name],
            "allow_empty": self.allow_empty,
            "on_success_version": self.on_success_version,
            "output_processors": [it.model_dump(mode="json") for it in self.output_processors],
            "output": self.output,
            "sampling_strategy": self.sampling_strategy.value,
            "selection_strategy": None if selection is None else selection.model_dump(mode="json"),
        }

    def fingerprint(self, num_records: int, upstream_fingerprint: str | None) -> str:
        """It leaves out where the upstream output is, so that a workflow's folder can be moved."""
        parts = [
            self.describe(),
            job_fingerprint(self.builder),
            self.on_success is None,
            num_records,
            get_library_version(),
            upstream_fingerprint,
        ]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
