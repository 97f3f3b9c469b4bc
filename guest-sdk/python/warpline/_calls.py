import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Protocol, TypeAlias, TypedDict

from ._schema import Schema, json_schema

Media: TypeAlias = bytes | str
"""A file's content, or a text as a cell gives it: base64, a `data:` URI, an address on a granted
host, or the path of a file in a granted folder or in the dataset's folder."""

Trace: TypeAlias = Annotated[list[dict[str, Any]], {"$ref": "warpline:trace"}]
"""A conversation's messages. As an output or a side column it is stored like a built-in trace."""


class Message(TypedDict):
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True)
class Tool:
    """A tool that the plugin answers itself."""

    name: str
    description: str
    parameters: Schema
    """A `TypedDict`, or a JSON Schema of the type `object`."""

    def definition(self) -> dict[str, Any]:
        schema = json_schema(self.parameters)
        return {"name": self.name, "description": self.description, "parameters": schema}


@dataclass(frozen=True)
class ToolCall:
    """A model's call of one of the plugin's own tools. The host has checked its arguments."""

    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class ToolUse:
    """What a conversation with tools adds to its request."""

    answer: Callable[[ToolCall], str]
    tools: Sequence[Tool]
    max_turns: int | None


@dataclass(frozen=True)
class ChatRequest:
    alias: str
    messages: list[Message]
    schema: dict[str, Any] | None
    temperature: float | None
    top_p: float | None
    max_tokens: int | None
    history: Sequence[Mapping[str, Any]] = ()
    """It goes after the system message, and before the others."""
    images: Sequence[Media] = ()
    """They and the `audio` go before the text of the last message, which is the user's."""
    audio: Sequence[Media] = ()
    keep_reasoning: bool = False

    def in_order(self) -> list[tuple[str, Any]]:
        """Each part with its kind: a message's role, `history`, `image` or `audio`."""
        parts: list[tuple[str, Any]] = [(each["role"], each["content"]) for each in self.messages]
        media = [("image", each) for each in self.images] + [("audio", each) for each in self.audio]
        ends_with_user = bool(parts) and parts[-1][0] == "user"
        place = len(parts) - ends_with_user
        parts[place:place] = media
        if self.history:
            parts.insert(bool(parts) and parts[0][0] == "system", ("history", list(self.history)))
        return parts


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

    @abstractmethod
    def trace(self) -> Trace:
        """The whole conversation, with its tool calls and this answer."""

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

    def converse(self, request: ChatRequest, use: ToolUse) -> ChatReply: ...

    def embed(self, alias: str, texts: list[str]) -> EmbeddingReply: ...

    def http(self, request: HttpRequest) -> HttpResponse: ...

    def set_side_column(self, name: str, json_text: str) -> None: ...
