"""Runs a plugin natively, against scripted answers."""

import datetime
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from ._calls import ChatReply, ChatRequest, EmbeddingReply, HttpRequest, HttpResponse
from ._plugin import Column, Plugin, column_description, generate_json, plugin_description
from ._row import Failure, Row
from ._schema import to_json

__all__ = ["Outcome", "Response", "run"]

_T = TypeVar("_T")


@dataclass(frozen=True)
class Response:
    """A scripted answer to an HTTP request."""

    body: bytes = b""
    status: int = 200
    headers: list[tuple[str, str]] = field(default_factory=list)


@dataclass
class Outcome:
    """What the plugin wrote, and the calls that it made, in order."""

    value: Any = None
    side_columns: dict[str, Any] = field(default_factory=dict)
    chats: list[ChatRequest] = field(default_factory=list)
    embedded: list[list[str]] = field(default_factory=list)
    requests: list[HttpRequest] = field(default_factory=list)


def run(
    plugin: Plugin,
    row: Mapping[str, object] | None = None,
    *,
    chat: Iterable[object] = (),
    embed: Iterable[list[list[float]] | Failure] = (),
    http: Iterable[Response | Failure] = (),
    number: int = 0,
    seed: int = 0,
    date: datetime.date = datetime.date(2026, 1, 1),
) -> Outcome:
    """Generates one row, whose values are given by column name, and lets its `Failure` through.

    Each call takes the next answer of its kind. A chat answer is text, JSON data or a `Failure`.
    """
    column = plugin.describe()
    # A description that the host could not be given should fail here too.
    to_json([plugin_description(type(plugin)), column_description(column)])
    given = json.loads(to_json(dict(row or {})))
    for source in column.inputs.values():
        if source not in given:
            raise AssertionError(f"the row has no column `{source}`")
    values = {key: given[source] for key, source in column.inputs.items()}
    script = _Script(column, iter(chat), iter(embed), iter(http))
    seen = Row(values, number, seed, date, script)
    script.outcome.value = json.loads(generate_json(plugin, seen))
    return script.outcome


class _Answer(Generic[_T]):
    def __init__(self, script: Iterator[_T | Failure], kind: str) -> None:
        try:
            self._answer = next(script)
        except StopIteration:
            raise AssertionError(f"the script has no `{kind}` answer left") from None

    def _get(self) -> _T:
        if isinstance(self._answer, Failure):
            raise self._answer
        return self._answer


class _Chat(_Answer[object], ChatReply):
    def text(self) -> str:
        answer = self._get()
        return answer.strip() if isinstance(answer, str) else to_json(answer)

    def reasoning(self) -> None:
        self._get()


class _Embedding(_Answer[list[list[float]]], EmbeddingReply):
    def vectors(self) -> list[list[float]]:
        return self._get()


class _Http(_Answer[Response], HttpResponse):
    def status(self) -> int:
        return self._get().status

    def headers(self) -> list[tuple[str, str]]:
        return self._get().headers

    def body(self) -> bytes:
        return self._get().body


@dataclass
class _Script:
    column: Column
    chats: Iterator[object]
    embeddings: Iterator[list[list[float]] | Failure]
    responses: Iterator[Response | Failure]
    outcome: Outcome = field(default_factory=Outcome)

    def chat(self, request: ChatRequest) -> ChatReply:
        self._check_alias(request.alias)
        self.outcome.chats.append(request)
        return _Chat(self.chats, "chat")

    def embed(self, alias: str, texts: list[str]) -> EmbeddingReply:
        self._check_alias(alias)
        self.outcome.embedded.append(texts)
        return _Embedding(self.embeddings, "embed")

    def http(self, request: HttpRequest) -> HttpResponse:
        self.outcome.requests.append(request)
        return _Http(self.responses, "http")

    def set_side_column(self, name: str, json_text: str) -> None:
        if name not in self.column.side_columns:
            raise AssertionError(f"`describe` does not declare the side column `{name}`")
        self.outcome.side_columns[name] = json.loads(json_text)

    def _check_alias(self, alias: str) -> None:
        if alias not in self.column.model_aliases:
            raise AssertionError(f"`describe` does not declare the model alias `{alias}`")
