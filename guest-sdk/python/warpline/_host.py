"""A row's calls, over the generated bindings. It loads only inside a component."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from componentize_py_types import Err
from wit_world.imports import http, models, rows

from ._calls import ChatReply, ChatRequest, EmbeddingReply, HttpRequest, HttpResponse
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
        # The bindings abort without a traceback on a value of another type, so check first.
        with models.ChatRequest(_text(request.alias)) as call:
            add = {
                "system": call.add_system,
                "user": call.add_user,
                "assistant": call.add_assistant,
            }
            for message in request.messages:
                add[message["role"]](_text(message["content"]))
            if request.schema is not None:
                call.set_json_schema(to_json(request.schema))
            if request.temperature is not None:
                call.set_temperature(float(request.temperature))
            if request.top_p is not None:
                call.set_top_p(float(request.top_p))
            if request.max_tokens is not None:
                call.set_max_tokens(unsigned("max_tokens", request.max_tokens))
            reply = call.send(self.row)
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


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected text, found {value!r}")
    return value


def unsigned(name: str, value: object) -> int:
    if not isinstance(value, int) or not 0 <= value < 2**32:
        raise ValueError(f"`{name}` must be a whole number from 0 to {2**32 - 1}, not {value!r}")
    return value
