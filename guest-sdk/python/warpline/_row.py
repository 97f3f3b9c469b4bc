import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._calls import (
    ChatReply,
    ChatRequest,
    EmbeddingReply,
    HttpRequest,
    HttpResponse,
    Message,
    RowHost,
)
from ._schema import Schema, json_schema, to_json


class Failure(Exception):
    """Fails one row. Calls raise it too, with a `code` such as `truncated` or `invalid_reply`.

    A retryable row is generated again, with fresh answers from its models.
    """

    def __init__(self, message: str, *, retryable: bool = False, code: str = "plugin") -> None:
        super().__init__(message)
        self.retryable = retryable
        self.code = code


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
        self,
        alias: str,
        prompt: str | Sequence[Message],
        *,
        system: str | None = None,
        schema: Schema | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
        max_tokens: int | None = None,
    ) -> ChatReply:
        """Sends a prompt or a conversation. What is not set comes from the model's settings."""
        if not isinstance(prompt, Sequence):
            raise TypeError(f"expected text or a list of messages, found {prompt!r}")
        messages = [] if system is None else [Message(role="system", content=system)]
        messages += [Message(role="user", content=prompt)] if isinstance(prompt, str) else prompt
        wanted = None if schema is None else json_schema(schema)
        return self._host.chat(ChatRequest(alias, messages, wanted, temperature, top_p, max_tokens))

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
