"""`models[alias]`: what a Python column asks a model with."""

from __future__ import annotations

import asyncio
import functools
import importlib
import logging
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from .values import to_json

if TYPE_CHECKING:
    from data_designer.config.models import ModelConfig, ModelProvider

    from .stand_ins.completions import ChatCompletionResponse
    from .stand_ins.messages import ChatMessage

logger = logging.getLogger("warpline")

_P = ParamSpec("_P")
_R = TypeVar("_R")

_ERRORS = {
    "authentication": "ModelAuthenticationError",
    "connection": "ModelAPIConnectionError",
    "provider_error": "ModelInternalServerError",
    "quota": "ModelQuotaExceededError",
    "timeout": "ModelTimeoutError",
    "unknown_model": "ModelNotFoundError",
    **dict.fromkeys(["input", "rejected"], "ModelBadRequestError"),
    **dict.fromkeys(
        ["empty_reply", "invalid_reply", "reasoning_only", "truncated"],
        "ModelGenerationValidationFailureError",
    ),
}
_OPENAI_ONLY = ["frequency_penalty", "presence_penalty", "response_format", "seed"]
_BODY_FIELDS = [*_OPENAI_ONLY, "max_tokens", "stop", "tool_choice"]
_WITHOUT_EFFECT = {"allow_multiple_choices", "purpose", "skip_usage_tracking", "timeout"}

_IS_BLOCKING = ContextVar("warpline_is_blocking", default=False)


@functools.cache
def from_engine(module: str, name: str) -> Any:
    """Data Designer's class where its engine is installed, since scripts import that, or ours."""
    return getattr(importlib.import_module(f"data_designer.engine.{module}"), name)


def model_error(reason: str, message: str) -> Exception:
    """The exception that Data Designer raises for a failure of this kind."""
    error: Exception = from_engine("models.errors", _ERRORS.get(reason, "ModelAPIError"))(message)
    return error


def _blocking(method: Callable[_P, Coroutine[Any, Any, _R]]) -> Callable[_P, _R]:
    """The twin of an `async` method that waits on its own thread, and so needs no event loop."""

    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        coroutine = method(*args, **kwargs)
        token = _IS_BLOCKING.set(True)
        try:
            coroutine.send(None)
        except StopIteration as end:
            result: _R = end.value
            return result
        finally:
            _IS_BLOCKING.reset(token)
        raise RuntimeError(f"{method.__name__} waited for an event loop")

    call.__doc__ = method.__doc__
    return call


class ModelFacade:
    """One model alias. Its calls are journalled, retried and paced like a model column's."""

    def __init__(
        self,
        config: ModelConfig,
        provider: ModelProvider | None,
        call: Callable[[Mapping[str, Any]], Future[dict[str, Any]]],
    ) -> None:
        self._config = config
        self._call = call
        self.model_provider = provider
        self.model_alias = config.alias
        self.model_name = config.model
        self.model_provider_name = config.provider
        self.model_generation_type = config.generation_type
        self.max_parallel_requests = config.inference_parameters.max_parallel_requests

    async def agenerate(
        self,
        prompt: str,
        *,
        parser: Callable[[str], Any] = str,
        system_prompt: str | None = None,
        multi_modal_context: list[dict[str, Any]] | None = None,
        tool_alias: str | None = None,
        max_correction_steps: int = 0,
        max_conversation_restarts: int = 0,
        **parameters: Any,
    ) -> tuple[Any, list[ChatMessage]]:
        """What `parser` makes of the answer, and the conversation that led to it."""
        if parameters.pop("tools", None):
            raise TypeError("`generate` takes its tools from `tool_alias`; or use `completion`")
        parameters.pop("n", None)
        settings = {**self._settings(parameters), "tool_alias": tool_alias}
        opening = _opening(prompt, system_prompt, multi_modal_context)
        messages, corrections, restarts = list(opening), 0, 0
        while True:
            answer = await self._ask("generate", _sent(messages), settings)
            messages += map(_received, answer["messages"])
            if len(answer["messages"]) > 1:
                # A restart keeps tool results, since calling a tool again may have effects.
                opening = messages[:-1]
            try:
                return parser(answer["text"]), messages
            except from_engine("models.parsers.errors", "ParserException") as fault:
                cause = _first_cause(fault)
                if corrections < max_correction_steps:
                    corrections += 1
                    messages.append(_message(role="user", content=cause or "That is not valid."))
                elif restarts < max_conversation_restarts:
                    messages, corrections, restarts = list(opening), 0, restarts + 1
                else:
                    refusal = f"the parser refused the answer of `{self.model_alias}`: {cause}"
                    raise model_error("invalid_reply", refusal) from fault

    async def acompletion(
        self, messages: Sequence[ChatMessage], skip_usage_tracking: bool = False, **parameters: Any
    ) -> ChatCompletionResponse:
        """One request and its reply, even an empty one or one that calls tools."""
        tools = [tool.get("function", tool) for tool in parameters.pop("tools", None) or []]
        settings = {**self._settings(parameters), "tools": tools}
        reply = await self._ask("completion", _sent(messages), settings)
        make = functools.partial(from_engine, "models.clients.types")
        message = make("AssistantMessage")(
            content=reply["content"],
            reasoning_content=reply["reasoning"],
            tool_calls=[
                make("ToolCall")(call["id"], call["name"], call["arguments"])
                for call in reply["tool_calls"]
            ],
        )
        finish = (
            "length" if reply["is_truncated"] else "tool_calls" if message.tool_calls else "stop"
        )
        tokens = reply["usage"] and [reply["usage"][f"{way}_tokens"] for way in ("input", "output")]
        response: ChatCompletionResponse = make("ChatCompletionResponse")(
            message=message,
            usage=tokens and make("Usage")(*tokens, sum(tokens)),
            choices=[make("ChatCompletionChoice")(message, 0, finish)],
        )
        return response

    async def agenerate_text_embeddings(
        self, input_texts: Sequence[str], skip_usage_tracking: bool = False, **parameters: Any
    ) -> list[list[float]]:
        """One vector for each text."""
        self._refuse(parameters.keys() - _WITHOUT_EFFECT)
        texts = [input_texts] if isinstance(input_texts, str) else to_json(input_texts)
        return list((await self._ask("embed", texts, {}))["embeddings"]) if texts else []

    async def agenerate_image(
        self,
        prompt: str,
        multi_modal_context: list[dict[str, Any]] | None = None,
        skip_usage_tracking: bool = False,
        **parameters: Any,
    ) -> list[str]:
        """The images, each in Base64."""
        from data_designer.config.utils import media_helpers

        self._refuse(parameters.keys() - _WITHOUT_EFFECT)
        reply = await self._ask("image", _sent(_opening(prompt, None, multi_modal_context)), {})
        if not reply["images"]:
            raise from_engine("models.errors", "ImageGenerationError")("the model sent no image")
        images = []
        for image in reply["images"]:
            if "base64" in image:
                images.append(image["base64"]["data"])
            elif _IS_BLOCKING.get():
                images.append(media_helpers.load_image_url_to_base64(image["url"]))
            else:
                images.append(await media_helpers.aload_image_url_to_base64(image["url"]))
        return images

    generate = _blocking(agenerate)
    completion = _blocking(acompletion)
    generate_text_embeddings = _blocking(agenerate_text_embeddings)
    generate_image = _blocking(agenerate_image)

    async def _ask(self, operation: str, sent: object, settings: object) -> dict[str, Any]:
        pending = self._call(
            {"alias": self.model_alias, "operation": operation, "input": sent, "settings": settings}
        )
        answer = pending.result() if _IS_BLOCKING.get() else await asyncio.wrap_future(pending)
        if "failure" in answer:
            error = model_error(answer["failure"], answer["message"])
            vars(error)["warpline_call"] = answer["call"]
            raise error
        return answer

    def _settings(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        given = {key: to_json(value) for key, value in parameters.items() if value is not None}
        if given.get("n") == 1:
            del given["n"]
        self._refuse(given.keys() & {"extra_headers", "n"})
        body = {key: given.pop(key) for key in _BODY_FIELDS if key in given}
        if self.model_provider and self.model_provider.provider_type == "anthropic":
            given.update({key: body.pop(key) for key in _OPENAI_ONLY if key in body})
            if stop := body.pop("stop", None):
                body["stop_sequences"] = [stop] if isinstance(stop, str) else stop
        settings = {key: given.pop(key, None) for key in ("temperature", "top_p")}
        settings["extra_body"] = {**body, **given.pop("extra_body", {})}
        for key in given.keys() - _WITHOUT_EFFECT:
            _warn_of_unsent(self.model_alias, key)
        return settings

    def _refuse(self, parameters: set[str]) -> None:
        if parameters:
            raise TypeError(
                f"warpline cannot set `{min(parameters)}` for one call; "
                f"set it on the model `{self.model_alias}` or its provider"
            )


@functools.cache
def _warn_of_unsent(alias: str, parameter: str) -> None:
    logger.warning("`%s` is not sent to `%s`; put it in `extra_body` to send it", parameter, alias)


def _first_cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return str(error).strip()


def _message(**fields: Any) -> ChatMessage:
    message: ChatMessage = from_engine("models.utils", "ChatMessage")(**fields)
    return message


def _opening(
    prompt: str, system_prompt: str | None, media: list[dict[str, Any]] | None
) -> list[ChatMessage]:
    content = [*media, {"type": "text", "text": prompt}] if media else prompt
    system = [_message(role="system", content=system_prompt)] if system_prompt else []
    return [*system, _message(role="user", content=content)]


def _sent(messages: Sequence[Any]) -> list[dict[str, Any]]:
    """The messages in the chat-completions form."""
    sent = [dict(item) if isinstance(item, Mapping) else item.to_dict() for item in messages]
    for message in sent:
        if isinstance(message.get("content"), list):
            message["content"] = [_sent_block(block) for block in message["content"]]
    return sent


def _sent_block(block: dict[str, Any]) -> dict[str, Any]:
    source = block.get("source")
    if source is None:
        return block
    url = source.get("url") or f"data:{source['media_type']};base64,{source['data']}"
    kind = f"{block['type']}_url"
    return {"type": kind, kind: {"url": url}}


def _received(message: dict[str, Any]) -> ChatMessage:
    return _message(**{**message, "content": message["content"][0]["text"]})
