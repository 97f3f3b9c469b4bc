"""Runs a plugin natively, against scripted answers."""

import copy
import datetime
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from ._calls import (
    ChatReply,
    ChatRequest,
    EmbeddingReply,
    HttpRequest,
    HttpResponse,
    ToolCall,
    ToolUse,
    Trace,
)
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
    tool_results: list[str] = field(default_factory=list)
    embedded: list[list[str]] = field(default_factory=list)
    requests: list[HttpRequest] = field(default_factory=list)


def run(
    plugin: Plugin,
    row: Mapping[str, object] | None = None,
    *,
    chat: Iterable[object] = (),
    tool_results: Iterable[str | Failure] = (),
    embed: Iterable[list[list[float]] | Failure] = (),
    http: Iterable[Response | Failure] = (),
    number: int = 0,
    seed: int = 0,
    date: datetime.date = datetime.date(2026, 1, 1),
) -> Outcome:
    """Sets up and generates one row, given by column name, and lets its `Failure` through.

    Each call takes the next answer of its kind. A chat answer is text, JSON data, a `ToolCall` or a
    `Failure`. `tool_results` are those of the job's tools.
    """
    column = plugin.describe()
    # A description that the host could not be given should fail here too.
    to_json([plugin_description(type(plugin)), column_description(column)])
    given = json.loads(to_json(dict(row or {})))
    for source in column.inputs.values():
        if source not in given:
            raise AssertionError(f"the row has no column `{source}`")
    values = {key: given[source] for key, source in column.inputs.items()}
    # As in the sandbox, what a set-up keeps is not seen by the next run.
    if type(plugin).set_up is not Plugin.set_up:
        plugin = copy.copy(plugin)
        plugin.set_up()
    script = _Script(column, iter(chat), iter(tool_results), iter(embed), iter(http))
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


def _message(role: str, text: str) -> dict[str, Any]:
    return {"role": role, "content": [{"type": "text", "text": text}]}


def _as_trace(request: ChatRequest) -> Trace:
    """A script reads no file, so a reference stays as it is, and bytes are given as their count."""
    trace: Trace = []
    media: list[dict[str, Any]] = []
    for kind, part in request.in_order():
        if kind in ("image", "audio"):
            url = part if isinstance(part, str) else f"{len(part)} bytes"
            media.append({"type": f"{kind}_url", f"{kind}_url": {"url": url}})
        elif kind == "history":
            trace += part
        else:
            trace.append(_message(kind, part))
    if media and trace and trace[-1]["role"] == "user" and request.messages:
        trace[-1]["content"][:0] = media
    elif media:
        trace.append({"role": "user", "content": media})
    return trace


class _Chat(_Answer[object], ChatReply):
    def __init__(self, script: Iterator[object], asked: Trace) -> None:
        super().__init__(script, "chat")
        self._asked = asked

    def trace(self) -> Trace:
        return [*self._asked, _message("assistant", self.text())]

    def text(self) -> str:
        answer = self._get()
        if isinstance(answer, ToolCall):
            cause = "it calls a tool, and there is none to call"
            raise Failure(cause, retryable=True, code="invalid_reply")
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
    tool_results: Iterator[str | Failure]
    embeddings: Iterator[list[list[float]] | Failure]
    responses: Iterator[Response | Failure]
    outcome: Outcome = field(default_factory=Outcome)

    def chat(self, request: ChatRequest) -> ChatReply:
        self._check_alias(request.alias)
        self.outcome.chats.append(request)
        return _Chat(self.chats, _as_trace(request))

    def converse(self, request: ChatRequest, use: ToolUse) -> ChatReply:
        self._check_alias(request.alias)
        self.outcome.chats.append(request)
        own = [tool.name for tool in (*self.column.tools, *use.tools)]
        trace = _as_trace(request)
        while isinstance(call := (reply := _Chat(self.chats, trace))._get(), ToolCall):
            if call.name in own:
                result = use.answer(call)
            elif self.column.tool_alias is None:
                raise AssertionError(f"`describe` declares no tool `{call.name}` and no tool alias")
            else:
                result = _Answer(self.tool_results, "tool_results")._get()
            self.outcome.tool_results.append(result)
            function = {"name": call.name, "arguments": to_json(call.arguments)}
            asked = {"id": f"call{len(trace)}", "type": "function", "function": function}
            trace.append({**_message("assistant", ""), "tool_calls": [asked]})
            trace.append({**_message("tool", result), "tool_call_id": asked["id"]})
        return reply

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
