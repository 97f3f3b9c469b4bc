"""What held a run back, as `warpline explain` finds it."""

from __future__ import annotations

import json
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .binary import find_binary
from .errors import ArtifactStorageError


@dataclass(frozen=True)
class Explanation:
    """The verdict on a dataset's latest run. `report` is the whole of `warpline explain --json`."""

    limited_by: str
    limit: str
    cause: str
    advice: str
    setting: str | None
    shares: dict[str, float]
    seconds: float
    warnings: list[str]
    report: dict[str, Any] = field(repr=False)

    def __str__(self) -> str:
        verdict = f"Limited by {self.limit}: {self.cause}."
        return f"{verdict} {self.advice}." if self.advice else verdict


def explain(dataset_path: Path) -> Explanation:
    ended = subprocess.run(
        [find_binary(), "explain", dataset_path.absolute(), "--json"],
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    if ended.returncode != 0:
        raise ArtifactStorageError(f"cannot explain {dataset_path}: {ended.stderr.strip()}")
    report = json.loads(ended.stdout)
    return Explanation(
        limited_by=report["limited_by"],
        limit=report["limit"],
        cause=report["cause"],
        advice=report["advice"],
        setting=report["setting"],
        shares=report["shares"],
        seconds=report["seconds"],
        warnings=report["warnings"],
        report=report,
    )
