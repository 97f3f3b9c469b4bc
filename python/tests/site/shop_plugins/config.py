from typing import Literal

from data_designer.config.base import ProcessorConfig, SingleColumnConfig
from data_designer.config.seed_source import FileSystemSeedSource, SeedSource


class _Column(SingleColumnConfig):
    source: str | None = None

    @property
    def required_columns(self):
        return [self.source] if self.source else []

    @property
    def side_effect_columns(self):
        return []


class SlugConfig(_Column):
    column_type: Literal["slug"] = "slug"

    @property
    def side_effect_columns(self):
        return [f"{self.name}_words"]


class ShareConfig(_Column):
    column_type: Literal["share"] = "share"


class PitchConfig(_Column):
    column_type: Literal["pitch"] = "pitch"
    model_alias: str


class SerialConfig(_Column):
    column_type: Literal["serial"] = "serial"


class LinesSource(FileSystemSeedSource):
    seed_type: Literal["lines"] = "lines"


class SquaresSource(SeedSource):
    seed_type: Literal["squares"] = "squares"
    count: int


class AuditConfig(ProcessorConfig):
    processor_type: Literal["audit"] = "audit"
    without: str
