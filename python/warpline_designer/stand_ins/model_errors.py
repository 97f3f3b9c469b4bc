"""The errors of a model call."""

from data_designer.errors import DataDesignerError


class ParserException(Exception):
    """A parser's refusal of the reply in `source`, which asks the model for a correction."""

    def __init__(self, msg: str | None = None, source: str | None = None) -> None:
        super().__init__((msg or "").strip())
        self.source = source


class GenerationValidationFailureError(Exception):
    """One conversation ended without a reply that the parser accepts."""

    def __init__(
        self,
        summary: str,
        *,
        detail: str | None = None,
        failure_kind: str = "validation_error",
        truncation_reason: str | None = None,
    ) -> None:
        self.summary = summary.strip()
        self.detail = _one_line(detail)
        self.failure_kind = failure_kind
        self.truncation_reason = truncation_reason
        super().__init__(f"{self.summary} {self.detail or ''}".strip())


class ModelGenerationValidationFailureError(DataDesignerError):
    """No correction and no restart gave a reply that the parser accepts."""

    def __init__(
        self,
        message: object | None = None,
        *,
        detail: str | None = None,
        failure_kind: str | None = None,
    ) -> None:
        super().__init__(*([] if message is None else [message]))
        self.detail = _one_line(detail)
        self.failure_kind = failure_kind


class ImageGenerationError(DataDesignerError): ...


class ModelAPIConnectionError(DataDesignerError): ...


class ModelAPIError(DataDesignerError): ...


class ModelAuthenticationError(DataDesignerError): ...


class ModelBadRequestError(DataDesignerError): ...


class ModelContextWindowExceededError(DataDesignerError): ...


class ModelInternalServerError(DataDesignerError): ...


class ModelNotFoundError(DataDesignerError): ...


class ModelPermissionDeniedError(DataDesignerError): ...


class ModelQuotaExceededError(DataDesignerError): ...


class ModelRateLimitError(DataDesignerError): ...


class ModelRequestRejectedError(DataDesignerError): ...


class ModelStructuredOutputError(DataDesignerError): ...


class ModelTimeoutError(DataDesignerError): ...


class ModelUnprocessableEntityError(DataDesignerError): ...


class ModelUnsupportedCapabilityError(DataDesignerError): ...


class ModelUnsupportedParamsError(DataDesignerError): ...


class ModelRequestAdmissionTimeoutError(ModelTimeoutError): ...


RETRYABLE_MODEL_ERRORS: tuple[type[Exception], ...] = (
    ModelRateLimitError,
    ModelTimeoutError,
    ModelInternalServerError,
    ModelAPIConnectionError,
)


def _one_line(detail: str | None) -> str | None:
    return " ".join((detail or "").split()) or None
