import datetime
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

from ._calls import (
    ChatReply,
    ChatRequest,
    EmbeddingReply,
    HttpRequest,
    HttpResponse,
    Media,
    Message,
    RowHost,
    Tool,
    ToolCall,
    ToolUse,
)
from ._schema import Schema, json_schema, to_json

# `warpline.designer` also runs on Python 3.10.
if sys.version_info >= (3, 11):
    from typing import Unpack
else:
    from typing_extensions import Unpack


class Failure(Exception):
    """Fails one row. Calls raise it too, with a `code` such as `truncated` or `invalid_reply`.

    A retryable row is generated again, with fresh answers from its models.
    """

    def __init__(self, message: str, *, retryable: bool = False, code: str = "plugin") -> None:
        super().__init__(message)
        self.retryable = retryable
        self.code = code


class ChatOptions(TypedDict, total=False):
    system: str | None
    schema: Schema | None
    """Asks for JSON that meets it. The host validates the reply."""
    temperature: float | None
    top_p: float | None
    max_tokens: int | None
    """The model's own `max_tokens` in the job is a ceiling on this."""
    history: Sequence[Mapping[str, Any]] | str | None
    """Earlier messages, such as a reply's `trace()`, or their JSON text."""
    images: Media | Sequence[Media]
    audio: Media | Sequence[Media]
    keep_reasoning: bool
    """Asks a model that hides its reasoning to send it."""


def _request(
    alias: str,
    prompt: str | Sequence[Message],
    *,
    system: str | None = None,
    schema: Schema | None = None,
    temperature: float | None = None,
    top_p: float | None = None,
    max_tokens: int | None = None,
    history: Sequence[Mapping[str, Any]] | str | None = None,
    images: Media | Sequence[Media] = (),
    audio: Media | Sequence[Media] = (),
    keep_reasoning: bool = False,
) -> ChatRequest:
    if not isinstance(prompt, Sequence):
        raise TypeError(f"expected text or a list of messages, found {prompt!r}")
    messages = [] if system is None else [Message(role="system", content=system)]
    messages += [Message(role="user", content=prompt)] if isinstance(prompt, str) else prompt
    wanted = None if schema is None else json_schema(schema)
    if isinstance(history, str):
        history = json.loads(history or "[]")
    earlier = (history or (), _listed(images), _listed(audio))
    return ChatRequest(
        alias, messages, wanted, temperature, top_p, max_tokens, *earlier, keep_reasoning
    )


def _listed(media: Media | Sequence[Media]) -> tuple[Media, ...]:
    each = [media] if isinstance(media, bytes | str | os.PathLike) else media
    return tuple(os.fspath(item) if isinstance(item, os.PathLike) else item for item in each)


@dataclass
class Row:
    """The row being generated.

    A call returns as soon as it is sent. For several at once, make them all, then read the replies.
    """

    input: Mapping[str, Any]
    """One value for each key of `Column.inputs`."""
    number: int
    """The row's place in the dataset, from 0."""
    seed: int
    """Depends only on the run's seed, the column's name and the row."""
    date: datetime.date
    """The date that the run recorded. Use it for "today"."""
    _host: RowHost = field(repr=False)

    def chat(
        self, alias: str, prompt: str | Sequence[Message], **options: Unpack[ChatOptions]
    ) -> ChatReply:
        """Sends a prompt or a conversation. What is not set comes from the model's settings."""
        return self._host.chat(_request(alias, prompt, **options))

    def converse(
        self,
        alias: str,
        prompt: str | Sequence[Message],
        *,
        answer: Callable[[ToolCall], object] | None = None,
        tools: Sequence[Tool] = (),
        max_tool_turns: int | None = None,
        **options: Unpack[ChatOptions],
    ) -> ChatReply:
        """As `chat`, but it offers the column's tools and these, and waits until the model answers.

        The host answers the calls of the job's tools. `answer` gives the result of each other
        call, as text or as JSON data.
        """

        def as_text(call: ToolCall) -> str:
            if answer is None:
                raise TypeError(f"the model called `{call.name}`, and `converse` has no `answer`")
            result = answer(call)
            return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)

        use = ToolUse(as_text, tools, max_tool_turns)
        return self._host.converse(_request(alias, prompt, **options), use)

    def embed(self, alias: str, texts: str | Sequence[str]) -> EmbeddingReply:
        return self._host.embed(alias, [texts] if isinstance(texts, str) else list(texts))

    def http(
        self,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        body: bytes | str | None = None,
    ) -> HttpResponse:
        """Sends a request to a host that the job file grants."""
        sent = body.encode() if isinstance(body, str) else body
        return self._host.http(HttpRequest(method, url, dict(headers or {}), sent))

    def set_side_column(self, name: str, value: object) -> None:
        self._host.set_side_column(name, to_json(value))
