"""What a model's `completion` returns."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any


class TokenCountSource(str, Enum):
    PROVIDER = "provider"
    ESTIMATED = "estimated"


@dataclass
class Usage:
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    reasoning_tokens: int | None = None
    reasoning_token_count_source: TokenCountSource | None = None
    generated_images: int | None = None


@dataclass
class ImagePayload:
    b64_data: str
    mime_type: str | None = None


@dataclass
class ToolCall:
    id: str
    name: str
    arguments_json: str


@dataclass
class AssistantMessage:
    content: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[ToolCall] = field(default_factory=list)
    images: list[ImagePayload] = field(default_factory=list)


@dataclass
class ChatCompletionChoice:
    message: AssistantMessage
    index: int | None = None
    finish_reason: str | None = None


@dataclass
class ChatCompletionResponse:
    """A reply, whose `message` is that of the first choice."""

    message: AssistantMessage
    usage: Usage | None = None
    raw: Any | None = None
    choices: list[ChatCompletionChoice] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.choices = self.choices or [ChatCompletionChoice(self.message)]

    @property
    def messages(self) -> list[AssistantMessage]:
        return [choice.message for choice in self.choices]
