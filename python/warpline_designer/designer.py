"""`DataDesigner`, with warpline as its engine."""

from __future__ import annotations

import asyncio
import logging
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from data_designer.config import default_model_settings as defaults
from data_designer.config.config_builder import DataDesignerConfigBuilder
from data_designer.config.errors import InvalidConfigError
from data_designer.config.preview_results import PreviewResults
from data_designer.config.run_config import ResumeMode, RunConfig
from data_designer.config.utils.info import InterfaceInfo
from data_designer.logging import configure_logging, is_logging_configured

from .creation import RunOptions, create_dataset
from .engine import Engine, RefusalError
from .errors import DataDesignerGenerationError
from .facade import ModelFacade, model_error
from .job import Job
from .previews import preview_of
from .probes import answer_in, listing_tools, making_one_call
from .resources import ModelProviderRegistry, ModelRegistry
from .results import DatasetCreationResults
from .settings import Settings, home_providers, write_home_defaults
from .storage import ArtifactStorage

if TYPE_CHECKING:
    from data_designer.config.mcp import MCPProviderT
    from data_designer.config.models import ModelConfig, ModelProvider
    from typing_extensions import Unpack

    from .stand_ins.secret_resolver import SecretResolver
    from .workflow import CompositeWorkflow

logger = logging.getLogger("warpline")

_PASSING_FAILURES = {"connection", "provider_error", "timeout"}


class DataDesigner:
    """Makes datasets from builders. Each call starts the engine as a process of its own."""

    def __init__(
        self,
        artifact_path: Path | str | None = None,
        *,
        model_providers: Sequence[ModelProvider] | None = None,
        secret_resolver: SecretResolver | None = None,
        seed_readers: Sequence[Any] | None = None,
        managed_assets_path: Path | str | None = None,
        person_reader: Any = None,
        mcp_providers: Sequence[MCPProviderT] | None = None,
        auto_configure_logging: bool = True,
    ) -> None:
        if auto_configure_logging and not is_logging_configured():
            configure_logging()
        write_home_defaults()
        self._artifact_path = (
            Path.cwd() / "artifacts" if artifact_path is None else Path(artifact_path)
        )
        self._settings = Settings(
            model_providers=model_providers,
            mcp_providers=mcp_providers,
            run_config=RunConfig(),
            secret_resolver=secret_resolver,
            seed_readers=seed_readers,
            person_reader=person_reader,
            managed_assets_path=Path(managed_assets_path) if managed_assets_path else None,
        )

    @property
    def artifact_path(self) -> Path:
        return self._artifact_path

    @property
    def info(self) -> InterfaceInfo:
        return InterfaceInfo(model_providers=list(self.model_provider_registry.providers))

    @property
    def model_provider_registry(self) -> ModelProviderRegistry:
        return self._settings.known_providers()

    @property
    def run_config(self) -> RunConfig:
        return self._settings.run_config or RunConfig()

    @property
    def secret_resolver(self) -> SecretResolver:
        return self._settings.resolver()

    def set_run_config(self, run_config: RunConfig) -> None:
        self._settings.run_config = run_config

    def get_default_model_configs(self) -> list[ModelConfig]:
        return defaults.get_default_model_configs()

    def get_default_model_providers(self) -> list[ModelProvider]:
        return home_providers()

    def create(
        self,
        config_builder: DataDesignerConfigBuilder,
        *,
        num_records: int | Literal["all"] = 10,
        dataset_name: str = "dataset",
        resume: ResumeMode = ResumeMode.NEVER,
        artifact_path: Path | str | None = None,
        on_batch_complete: Callable[[Path], None] | None = None,
        **options: Unpack[RunOptions],
    ) -> DatasetCreationResults:
        """Makes a dataset on disk. An interrupt stops it cleanly, and `resume` goes on."""
        storage = ArtifactStorage(artifact_path or self._artifact_path, dataset_name)
        with self._generating(config_builder, storage, options) as job:
            return create_dataset(
                Engine(), job, num_records, ResumeMode(resume), options, on_batch_complete
            )

    async def acreate(
        self,
        config_builder: DataDesignerConfigBuilder,
        *,
        num_records: int | Literal["all"] = 10,
        dataset_name: str = "dataset",
        resume: ResumeMode = ResumeMode.NEVER,
        artifact_path: Path | str | None = None,
        **options: Unpack[RunOptions],
    ) -> DatasetCreationResults:
        """As `create`, on another thread. Cancelling it stops the run cleanly."""
        storage = ArtifactStorage(artifact_path or self._artifact_path, dataset_name)
        engine = Engine()

        def create() -> DatasetCreationResults:
            with self._generating(config_builder, storage, options) as job:
                return create_dataset(engine, job, num_records, ResumeMode(resume), options)

        creating = asyncio.ensure_future(asyncio.to_thread(create))
        try:
            return await asyncio.shield(creating)
        except asyncio.CancelledError:
            engine.interrupt()
            with suppress(DataDesignerGenerationError):
                await creating
            raise

    def preview(
        self,
        config_builder: DataDesignerConfigBuilder,
        *,
        num_records: int = 10,
        seed: int | None = None,
    ) -> PreviewResults:
        """Makes a few rows in memory, and keeps nothing on disk."""
        with self._temporary_dataset(config_builder, num_records, seed) as results:
            return preview_of(results, config_builder)

    def validate(self, config_builder: DataDesignerConfigBuilder) -> None:
        """Raises `InvalidConfigError` for whatever can be found without a model request."""
        self._inquire(config_builder, "validate")
        logger.info("The job is valid.")

    def check_models(
        self,
        config_builder: DataDesignerConfigBuilder,
        *,
        max_attempts: int = 1,
        retry_backoff_seconds: float = 0,
    ) -> None:
        """Sends one small request to each model in use, and raises the first one's failure."""
        if max_attempts < 1 or retry_backoff_seconds < 0:
            raise ValueError(
                "max_attempts must be at least 1, and retry_backoff_seconds at least 0"
            )
        for attempt in range(1, max_attempts + 1):
            failures = self._inquire(config_builder, "check_models")
            lasting = [it for it in failures if it["failure"] not in _PASSING_FAILURES]
            if not failures:
                return
            if lasting or attempt == max_attempts:
                first = (lasting or failures)[0]
                raise model_error(first["failure"], f"`{first['alias']}`: {first['message']}")
            time.sleep(attempt * retry_backoff_seconds)

    def list_mcp_tool_names(self, mcp_provider_name: str, *, timeout_sec: float = 10) -> list[str]:
        known = [server.name for server in self._settings.mcp_providers or []]
        if mcp_provider_name not in known:
            raise ValueError(f"there is no MCP provider {mcp_provider_name!r}; there are {known}")
        return list(self._inquire(listing_tools(mcp_provider_name, timeout_sec), "list_tools"))

    def get_models(self, model_aliases: Sequence[str]) -> dict[str, ModelFacade]:
        """The home folder's models, for trying a function alone. Each call is a run of one row."""
        configs = {model.alias: model for model in self.get_default_model_configs()}

        def call(request: Mapping[str, Any]) -> Future[dict[str, Any]]:
            answer: Future[dict[str, Any]] = Future()

            def run() -> None:
                try:
                    builder = making_one_call(configs[request["alias"]], request)
                    with self._temporary_dataset(builder, 1, None) as results:
                        answer.set_result(answer_in(results))
                except Exception as error:  # noqa: BLE001 (the caller gets it)
                    answer.set_exception(error)

            answer.set_running_or_notify_cancel()
            threading.Thread(target=run, daemon=True).start()
            return answer

        models = ModelRegistry(configs, self.model_provider_registry, call)
        return {alias: models.get_model(model_alias=alias) for alias in model_aliases}

    def compose_workflow(self, *, name: str) -> CompositeWorkflow:
        from .workflow import CompositeWorkflow

        return CompositeWorkflow(name=name, data_designer=self)

    @contextmanager
    def _job(
        self, builder: DataDesignerConfigBuilder, storage: ArtifactStorage | None
    ) -> Iterator[Job]:
        """Without a `storage`, whatever it writes is temporary."""
        with tempfile.TemporaryDirectory(prefix="warpline-") as scratch:
            folder = storage or ArtifactStorage(scratch, "preview")
            yield Job(builder, self._settings, folder, Path(scratch), is_preview=storage is None)

    @contextmanager
    def _generating(
        self,
        builder: DataDesignerConfigBuilder,
        storage: ArtifactStorage | None,
        options: RunOptions,
    ) -> Iterator[Job]:
        """Scripts expect every error of a run to be a `DataDesignerGenerationError`."""
        if unknown := options.keys() - RunOptions.__optional_keys__:
            raise TypeError(f"create() got an unexpected keyword argument {min(unknown)!r}")
        try:
            with self._job(builder, storage) as job:
                yield job
        except DataDesignerGenerationError:
            raise
        except Exception as error:
            raise DataDesignerGenerationError(f"{type(error).__name__}: {error}") from error

    @contextmanager
    def _temporary_dataset(
        self, builder: DataDesignerConfigBuilder, rows: int, seed: int | None
    ) -> Iterator[DatasetCreationResults]:
        with self._generating(builder, None, {}) as job:
            yield create_dataset(Engine(), job, rows, ResumeMode.NEVER, {"seed": seed})

    def _inquire(self, builder: DataDesignerConfigBuilder, request: str) -> Any:
        try:
            with self._job(builder, None) as job:
                return Engine().ask(job, request)
        except RefusalError as refusal:
            raise InvalidConfigError(str(refusal)) from None
