import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypedDict


class Message(TypedDict):
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True)
class ChatRequest:
    alias: str
    messages: list[Message]
    schema: dict[str, Any] | None
    temperature: float | None
    top_p: float | None
    max_tokens: int | None


@dataclass(frozen=True)
class HttpRequest:
    method: str
    url: str
    headers: dict[str, str]
    body: bytes | None


class ChatReply(ABC):
    """A call in progress. Its methods wait for the answer, and raise `Failure` if none came."""

    @abstractmethod
    def text(self) -> str:
        """The trimmed answer, never empty or cut off."""

    @abstractmethod
    def reasoning(self) -> str | None:
        """The model's reasoning, where it sent any."""

    def json(self) -> Any:
        """The answer to a request with a `schema`, which the host has validated."""
        return json.loads(self.text())


class EmbeddingReply(ABC):
    """A call in progress, like `ChatReply`."""

    @abstractmethod
    def vectors(self) -> list[list[float]]:
        """One vector for each text, in order."""


class HttpResponse(ABC):
    """A request in progress, like `ChatReply`. Any status is a response, not a failure."""

    @abstractmethod
    def status(self) -> int: ...

    @abstractmethod
    def headers(self) -> list[tuple[str, str]]:
        """Names are in lower case."""

    @abstractmethod
    def body(self) -> bytes: ...

    def json(self) -> Any:
        return json.loads(self.body())


class RowHost(Protocol):
    """What serves one row: warpline, or a test's script."""

    def chat(self, request: ChatRequest) -> ChatReply: ...

    def embed(self, alias: str, texts: list[str]) -> EmbeddingReply: ...

    def http(self, request: HttpRequest) -> HttpResponse: ...

    def set_side_column(self, name: str, json_text: str) -> None: ...
