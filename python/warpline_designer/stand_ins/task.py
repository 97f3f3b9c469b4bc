"""The base of column generators and processors."""

from abc import ABC
from pathlib import Path
from typing import Any, Generic, TypeVar, cast, get_args, get_origin

from data_designer.config.base import ConfigBase

DataT = TypeVar("DataT")
TaskConfigT = TypeVar("TaskConfigT", bound=ConfigBase)


class ConfigurableTask(ABC, Generic[TaskConfigT]):
    """A piece of work whose type argument is the class of its configuration."""

    def __init__(self, config: TaskConfigT, resource_provider: Any) -> None:
        self._config = self.get_config_type().model_validate(config)
        self._resource_provider = resource_provider
        self._validate()
        self._initialize()

    @classmethod
    def get_config_type(cls) -> type[TaskConfigT]:
        for base in getattr(cls, "__orig_bases__", ()):
            for argument in get_args(base):
                plain = get_origin(argument) or argument
                if isinstance(plain, type) and issubclass(plain, ConfigBase):
                    return cast("type[TaskConfigT]", argument)
        raise TypeError(
            f"`{cls.__name__}` does not name its config class; give it to the base class, as in "
            f"`class {cls.__name__}({cls.__bases__[0].__name__}[MyConfig])`"
        )

    @property
    def config(self) -> TaskConfigT:
        return self._config

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def resource_provider(self) -> Any:
        return self._resource_provider

    @property
    def artifact_storage(self) -> Any:
        return self.resource_provider.artifact_storage

    @property
    def artifact_path(self) -> Path:
        return Path(self.artifact_storage.artifact_path)

    @property
    def base_dataset_path(self) -> Path:
        return Path(self.artifact_storage.base_dataset_path)

    def _validate(self) -> None:
        """A subclass's checks, which the constructor runs first."""

    def _initialize(self) -> None:
        """A subclass's set-up, which the constructor runs last."""
