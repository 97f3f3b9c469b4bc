"""The messages of a conversation."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass
class ChatMessage:
    """One turn, whose content is text or a list of content blocks."""

    role: Literal["user", "assistant", "system", "tool"]
    content: str | list[dict[str, Any]] = ""
    reasoning_content: str | None = None
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    tool_call_id: str | None = None

    @classmethod
    def as_user(cls, content: str | list[dict[str, Any]]) -> ChatMessage:
        return cls("user", content)

    @classmethod
    def as_assistant(
        cls,
        content: str = "",
        reasoning_content: str | None = None,
        tool_calls: list[dict[str, Any]] | None = None,
    ) -> ChatMessage:
        return cls("assistant", content, reasoning_content, tool_calls or [])

    @classmethod
    def as_system(cls, content: str) -> ChatMessage:
        return cls("system", content)

    @classmethod
    def as_tool(cls, content: str | list[dict[str, Any]], tool_call_id: str) -> ChatMessage:
        return cls("tool", content, tool_call_id=tool_call_id)

    def to_dict(self) -> dict[str, Any]:
        """The message as a trace holds it: with content blocks, and without empty fields."""
        parts: list[Any] = self.content if isinstance(self.content, list) else [self.content]
        blocks = [] if self.content is None else [_block(part) for part in parts]
        optional = ("reasoning_content", "tool_calls", "tool_call_id")
        filled = {name: value for name in optional if (value := getattr(self, name))}
        return {"role": self.role, "content": blocks, **filled}


def prompt_to_messages(
    *,
    user_prompt: str,
    system_prompt: str | None = None,
    multi_modal_context: list[dict[str, Any]] | None = None,
) -> list[ChatMessage]:
    """The start of a conversation. Media come before the prompt's text."""
    system = [ChatMessage.as_system(system_prompt)] if system_prompt else []
    if multi_modal_context:
        return [*system, ChatMessage.as_user([*multi_modal_context, _block(user_prompt)])]
    return [*system, ChatMessage.as_user(user_prompt)]


def _block(part: Any) -> dict[str, Any]:
    if isinstance(part, dict):
        if "type" in part:
            return part
        part = part.get("text", part)
    return {"type": "text", "text": "" if part is None else str(part)}
