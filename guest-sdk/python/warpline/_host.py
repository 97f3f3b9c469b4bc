"""A row's calls, over the generated bindings. It loads only inside a component."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from componentize_py_types import Err
from wit_world.imports import http, models, rows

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
from ._row import Failure
from ._schema import to_json

_T = TypeVar("_T")


def _wait(answer: Callable[[], _T]) -> _T:
    try:
        return answer()
    except Err as error:
        failure: rows.Failure = error.value
    raise Failure(failure.message, retryable=failure.retryable, code=failure.code)


@dataclass
class _Chat(ChatReply):
    _reply: models.ChatReply

    def text(self) -> str:
        return _wait(self._reply.text)

    def reasoning(self) -> str | None:
        return _wait(self._reply.reasoning)

    def trace(self) -> Trace:
        trace: Trace = json.loads(_wait(self._reply.trace))
        return trace


@dataclass
class _Embedding(EmbeddingReply):
    _reply: models.EmbeddingReply

    def vectors(self) -> list[list[float]]:
        return _wait(self._reply.vectors)


@dataclass
class _Http(HttpResponse):
    _response: http.HttpResponse

    def status(self) -> int:
        return _wait(self._response.status)

    def headers(self) -> list[tuple[str, str]]:
        return _wait(self._response.headers)

    def body(self) -> bytes:
        return _wait(self._response.body)


@dataclass
class WitRow:
    row: rows.Row

    def chat(self, request: ChatRequest) -> ChatReply:
        with _draft(request) as call:
            reply = call.send(self.row)
        return _Chat(reply)

    def converse(self, request: ChatRequest, use: ToolUse) -> ChatReply:
        with _draft(request) as call:
            call.offer_tools()
            for tool in use.tools:
                schema = to_json(tool.definition()["parameters"])
                call.add_tool(_text(tool.name), _text(tool.description), schema)
            if use.max_turns is not None:
                call.set_max_tool_turns(unsigned("max_tool_turns", use.max_turns))
            while True:
                reply = call.send(self.row)
                asked = _wait(partial(call.take_turn, reply, self.row))
                if asked is None:
                    break
                for each in asked:
                    result = use.answer(ToolCall(each.name, json.loads(each.arguments)))
                    call.add_tool_result(each.id, result)
        return _Chat(reply)

    def embed(self, alias: str, texts: list[str]) -> EmbeddingReply:
        with models.EmbeddingRequest(_text(alias)) as call:
            for text in texts:
                call.add_text(_text(text))
            reply = call.send(self.row)
        return _Embedding(reply)

    def http(self, request: HttpRequest) -> HttpResponse:
        with http.HttpRequest(_text(request.method), _text(request.url)) as call:
            for name, value in request.headers.items():
                call.add_header(_text(name), _text(value))
            if request.body is not None:
                call.set_body(memoryview(request.body).tobytes())
            response = call.send(self.row)
        return _Http(response)

    def set_side_column(self, name: str, json_text: str) -> None:
        self.row.set_side_column(_text(name), json_text)


def _draft(request: ChatRequest) -> models.ChatRequest:
    """The bindings abort without a traceback on a value of another type, so each is checked."""
    call = models.ChatRequest(_text(request.alias))
    add: dict[str, Callable[[Any], None]] = {
        "system": lambda text: call.add_system(_text(text)),
        "user": lambda text: call.add_user(_text(text)),
        "assistant": lambda text: call.add_assistant(_text(text)),
        "history": lambda messages: call.add_history(to_json(messages)),
        "image": lambda image: call.add_image(_media(image)),
        "audio": lambda audio: call.add_audio(_media(audio)),
    }
    for kind, part in request.in_order():
        add[kind](part)
    if request.schema is not None:
        call.set_json_schema(to_json(request.schema))
    if request.temperature is not None:
        call.set_temperature(float(request.temperature))
    if request.top_p is not None:
        call.set_top_p(float(request.top_p))
    if request.max_tokens is not None:
        call.set_max_tokens(unsigned("max_tokens", request.max_tokens))
    if request.keep_reasoning:
        call.keep_reasoning()
    return call


def _media(value: object) -> models.Media:
    if isinstance(value, bytes):
        return models.Media_Bytes(value)
    return models.Media_Reference(_text(value))


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected text, found {value!r}")
    return value


def unsigned(name: str, value: object) -> int:
    if not isinstance(value, int) or not 0 <= value < 2**32:
        raise ValueError(f"`{name}` must be a whole number from 0 to {2**32 - 1}, not {value!r}")
    return value
