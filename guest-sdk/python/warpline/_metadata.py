from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Local:
    """The column computes on this machine."""

    name: str = "default"
    weight: int = 1


@dataclass(frozen=True)
class Models:
    """The column's work is calls to these of its declared aliases."""

    aliases: list[str]


@dataclass(frozen=True)
class CustomModel:
    """The column uses a model that the plugin reaches or runs by itself."""

    namespace: str
    name: str
    version: str
    weight: int = 1


Metadata: TypeAlias = Local | Models | CustomModel


class MetadataError(Exception):
    """The plugin cannot tell what the column uses. Without a fallback, the run does not start."""

    def __init__(
        self,
        code: str,
        message: str,
        *,
        diagnostics: Sequence[str] = (),
        fallback: Metadata | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.diagnostics = list(diagnostics)
        self.fallback = fallback
