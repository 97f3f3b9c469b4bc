"""What a `DataDesigner` is given, and what it takes from the home folder."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_designer.config.default_model_settings import resolve_seed_default_model_settings
from data_designer.config.utils.constants import MODEL_PROVIDERS_FILE_PATH
from data_designer.config.utils.io_helpers import load_config_file
from pydantic import ValidationError

from . import features
from .facade import from_engine
from .resources import ModelProviderRegistry

if TYPE_CHECKING:
    from data_designer.config.mcp import MCPProviderT
    from data_designer.config.models import ModelProvider
    from data_designer.config.run_config import RunConfig

    from .stand_ins.secret_resolver import SecretResolver


@dataclass
class Settings:
    """What a `DataDesigner` was given. Where it has None, the engine reads the home folder."""

    model_providers: Sequence[ModelProvider] | None = None
    mcp_providers: Sequence[MCPProviderT] | None = None
    run_config: RunConfig | None = None
    secret_resolver: SecretResolver | None = None
    seed_readers: Sequence[Any] | None = None
    person_reader: Any = None
    managed_assets_path: Path | None = None

    def resolver(self) -> SecretResolver:
        """The user's, or one that does as the engine does: a variable's value, or else the text."""
        make = functools.partial(from_engine, "secret_resolver")
        return self.secret_resolver or make("CompositeResolver")(
            [make("EnvironmentResolver")(), make("PlaintextResolver")()]
        )

    def known_providers(self) -> ModelProviderRegistry:
        if self.model_providers is not None:
            return ModelProviderRegistry(self.model_providers)
        try:
            return ModelProviderRegistry(home_providers())
        except ValidationError:
            # The engine reads the same file, and names the fault and its fix.
            return ModelProviderRegistry([])


def home_providers() -> list[ModelProvider]:
    """Data Designer's own reader would refuse the keys that only warpline has."""
    file = MODEL_PROVIDERS_FILE_PATH
    entries = load_config_file(file).get("providers", []) if file.exists() else []
    providers = [features.ModelProvider.model_validate(entry) for entry in entries]
    for provider in providers:
        if provider.endpoints_file:
            provider.endpoints_file = str(file.parent / provider.endpoints_file)
    return list(providers)


def write_home_defaults() -> None:
    """A builder without models reads the home folder's. A folder that is read-only has none."""
    with contextlib.suppress(OSError):
        resolve_seed_default_model_settings()
