"""The errors of `data_designer.engine.errors`."""

from data_designer.errors import DataDesignerError
from pydantic import BaseModel


class DataDesignerRuntimeError(DataDesignerError): ...


class LocalCallableValidationError(DataDesignerError): ...


class NoModelProvidersError(DataDesignerError): ...


class RemoteValidationSchemaError(DataDesignerError): ...


class SecretResolutionError(DataDesignerError): ...


class UnknownProviderError(DataDesignerError): ...


class ErrorTrap(BaseModel):
    """Counts errors by the name of their class. Foreign ones count as `DataDesignerError`."""

    error_count: int = 0
    task_errors: dict[str, int] = {}

    def handle_error(self, error: Exception) -> None:
        kind = (type(error) if isinstance(error, DataDesignerError) else DataDesignerError).__name__
        self.error_count += 1
        self.task_errors[kind] = self.task_errors.get(kind, 0) + 1
